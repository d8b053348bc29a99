#!/usr/bin/env bash
# Installs what it can of the programs that tests/full runs. A test whose program is missing skips.
set -uo pipefail

declare -A packages=(
  [srun]=slurm-client [slurmd]=slurmd [slurmctld]=slurmctld [munged]=munge [ip]=iproute2
  [mpiexec.mpich]=mpich [mpirun.openmpi]=openmpi-bin [jq]=jq [lnav]=lnav [chromium]=chromium
)
missing=()
for program in "${!packages[@]}"; do
  command -v "$program" >/dev/null || missing+=("${packages[$program]}")
done
ldconfig -p | grep -q 'libfuse\.so\.2' || missing+=(libfuse2)
if ((${#missing[@]})); then
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null ||
      echo "could not install: ${missing[*]}"
  else
    echo "not installed (that needs root and apt): ${missing[*]}"
  fi
fi

# The oldest and the newest Python that we support.
for version in 3.10 3.15; do
  prefix=.venv/pythons/$version
  [ -x "$prefix/bin/python" ] && continue
  if "python$version" -c "" 2>/dev/null; then
    "python$version" -m venv "$prefix"
  elif command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/$prefix" --channel conda-forge "python=$version" pip >/dev/null
  else
    false
  fi || echo "not installed (that needs python$version or micromamba): Python $version"
done

# The oldest torch that we support, and the newest that conda-forge has.
declare -A torches=([oldest]="pytorch=2.1.0=cpu* python=3.10 numpy<2 setuptools" [newest]="pytorch>=2.14=cpu* numpy")
set -f
for build in "${!torches[@]}"; do
  prefix=$PWD/.venv/torches/$build
  [ -x "$prefix/bin/python" ] ||
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge ${torches[$build]} pip >/dev/null ||
    echo "not installed (that needs micromamba): the $build torch"
done

# Debian's two syslog daemons exclude each other, so they are unpacked and not installed.
prefix=$PWD/.venv/syslog
if [ ! -x "$prefix/usr/sbin/syslog-ng" ] && command -v apt-get >/dev/null; then
  debs=$(mktemp -d)
  [ "$(id -u)" = 0 ] && apt-get update -qq
  (cd "$debs" && set +f &&
    apt-get download -qq rsyslog syslog-ng-core $(apt-get install --simulate --no-install-recommends rsyslog |
      awk '/^Inst lib/ {print $2}') $(apt-get install --simulate --no-install-recommends syslog-ng-core |
      awk '/^Inst lib/ {print $2}') 2>/dev/null &&
    for deb in *.deb; do dpkg --extract "$deb" "$prefix"; done) || echo "not installed: rsyslog and syslog-ng"
  rm -rf "$debs"
fi
