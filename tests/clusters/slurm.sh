#!/usr/bin/env bash
# Start a one-node Slurm, run a sweep through it and hold that against a local run. `make slurm` calls it as root,
# in new network and process namespaces: the daemons can reach only loopback, and end with this script.
set -euo pipefail
bin=$(realpath "$1") here=$(dirname "$(realpath "$0")")
work=$(mktemp -d) && chmod 755 "$work" && cd "$work"
trap 'rm -rf "$work"' EXIT
ip link set lo up
# Slurm resolves with AI_ADDRCONFIG, which gives no IPv4 answer on a machine whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

mungekey --create --keyfile="$work/munge.key"
munged --force --key-file="$work/munge.key" --socket="$work/munge.socket" --pid-file="$work/munge.pid" \
    --log-file="$work/munge.log" --seed-file="$work/munge.seed"

export SLURM_CONF=$work/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=mlbench
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
ReturnToService=2
$(slurmd -C | head -1) NodeAddr=127.0.0.1
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF
mkdir state spool
slurmctld
slurmd
for _ in $(seq 60); do
    [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ] && break
    sleep 1
done
sinfo --noheader --format=%t | grep -qx idle || { tail ./*.log; exit 1; }

"$bin/python" "$here/spread.py" hydra/launcher=submitit_slurm hydra.launcher.cpus_per_task=1
echo "Slurm $(sinfo --version | cut -d' ' -f2) completed $(grep -c '_job_complete: .* done' slurmctld.log) jobs."
