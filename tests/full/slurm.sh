#!/usr/bin/env bash
# slurm.sh FOLDER: serves a two-node Slurm cluster until standard input closes. Run it as root in
# network and host-name namespaces of its own, so that it can reach nothing and nothing can reach it.
set -euo pipefail
home=$1
hostname localhost
ip link set lo up
ip address add 127.0.0.9/8 dev lo  # getaddrinfo ignores an interface that has only 127.0.0.1
# Open MPI ignores the loopback interface. This pair leads nowhere but to itself.
ip link add left type veth peer name right && ip address add 192.0.2.1/24 dev left
ip link set left up && ip link set right up

mkdir "$home/controller" "$home/a" "$home/b"
(umask 077 && head -c 128 /dev/urandom >"$home/munge.key")
printf '%s\n' >"$home/slurm.conf" \
  ClusterName=distlogcfg 'SlurmctldHost=localhost(127.0.0.1)' SlurmUser=root \
  "AuthInfo=socket=$home/munge,cred_expire=5" "StateSaveLocation=$home/controller" "SlurmdSpoolDir=$home/%n" \
  "SlurmctldPidFile=$home/controller.pid" "SlurmdPidFile=$home/%n.pid" \
  ProctrackType=proctrack/linuxproc SelectType=select/cons_tres SlurmdParameters=config_overrides \
  SchedulerParameters=batch_sched_delay=0 \
  'NodeName=a NodeHostname=localhost NodeAddr=127.0.0.1 Port=6821 CPUs=8' \
  'NodeName=b NodeHostname=localhost NodeAddr=127.0.0.1 Port=6822 CPUs=8' \
  'PartitionName=all Nodes=a,b Default=YES'
export SLURM_CONF=$home/slurm.conf

daemons=()
trap 'kill "${daemons[@]}"; wait' EXIT
serve() { "$@" >>"$home/daemons.log" 2>&1 </dev/null & daemons+=($!); }
await() { timeout 60 sh -c "until $1; do sleep 0.1; done" 2>/dev/null; }

serve munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge" \
  --pid-file "$home/munge.pid" --seed-file "$home/munge.seed"
await "test -S $home/munge"
serve slurmctld -D
serve slurmd -D -N a
serve slurmd -D -N b
await "sinfo --noheader --format '%T %D' | grep -qx 'idle 2'"
echo ready
cat >/dev/null
