#!/usr/bin/env bash
# slurm.sh FOLDER: serves a one-node Slurm cluster until standard input closes. Run it as root in
# network and host-name namespaces of its own, so that it can reach nothing and nothing can reach it.
set -euo pipefail
home=$1
hostname localhost
ip link set lo up
ip address add 127.0.0.9/8 dev lo  # getaddrinfo ignores an interface that has only 127.0.0.1

mkdir "$home/controller" "$home/node"
(umask 077 && head -c 128 /dev/urandom >"$home/munge.key")
printf '%s\n' >"$home/slurm.conf" \
  ClusterName=distlogcfg 'SlurmctldHost=localhost(127.0.0.1)' SlurmUser=root \
  "AuthInfo=socket=$home/munge" "StateSaveLocation=$home/controller" "SlurmdSpoolDir=$home/node" \
  "SlurmctldPidFile=$home/controller.pid" "SlurmdPidFile=$home/node.pid" \
  ProctrackType=proctrack/linuxproc SelectType=select/cons_tres SlurmdParameters=config_overrides \
  SchedulerParameters=batch_sched_delay=0 \
  'NodeName=localhost NodeAddr=127.0.0.1 CPUs=8' 'PartitionName=all Nodes=localhost Default=YES'
export SLURM_CONF=$home/slurm.conf

daemons=()
trap 'kill "${daemons[@]}"; wait' EXIT
serve() { "$@" >>"$home/daemons.log" 2>&1 </dev/null & daemons+=($!); }
await() { timeout 60 sh -c "until $1; do sleep 0.1; done" 2>/dev/null; }

serve munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge" \
  --pid-file "$home/munge.pid" --seed-file "$home/munge.seed"
await "test -S $home/munge"
serve slurmctld -D
serve slurmd -D
await "sinfo --noheader --format %T | grep -qx idle"
echo ready
cat >/dev/null
