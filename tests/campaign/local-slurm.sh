#!/bin/bash
# A real two-node Slurm for tests (Debian 12, Slurm 22.05). Needs root.
#   apt-get install -y --no-install-recommends slurmctld slurmd slurm-client munge iproute2
# usage: SLURM_DIR=dir local-slurm.sh start | run CMD... | stop
# Daemons, clients and jobs live in a private network namespace that has only
# loopback, so every client has to go through `run`. All state is in SLURM_DIR.
set -euo pipefail
D=$(realpath -m "${SLURM_DIR:?set SLURM_DIR to a scratch folder with a short path}")
export SLURM_CONF=$D/slurm.conf
born() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}'; }
alive() { local p t; [ -f "$D/pids/$1" ] && read -r p t <"$D/pids/$1" && [ "$(born "$p")" = "$t" ]; }
pid() { cut -d' ' -f1 "$D/pids/$1"; }
spawn() { local n=$1; shift; setsid "$@" </dev/null >"$D/log/$n.out" 2>&1 & echo "$! $(born $!)" >"$D/pids/$n"; }
await() { for _ in $(seq 300); do eval "$1" >/dev/null 2>&1 && return; sleep .1; done; echo "timed out: $1 (see $D/log)" >&2; return 1; }
enter() { NS=(nsenter -t "$(pid netns)" -n); }

start() {
  if alive netns; then echo "already running in $D" >&2; exit 1; fi
  mkdir -p "$D"/{pids,log,ctld,n1,n2,dev}; trap stop EXIT
  spawn netns unshare -n sleep infinity
  await '[ "$(cat /proc/$(pid netns)/comm)" = sleep ]'; enter
  "${NS[@]}" ip link set lo up
  # Slurm resolves with AI_ADDRCONFIG, which needs an IPv4 address besides 127.0.0.1.
  "${NS[@]}" ip addr add 127.0.0.2/8 dev lo
  (umask 077; head -c 128 /dev/urandom >"$D/munge.key")
  spawn munged munged -F --force --key-file="$D/munge.key" --socket="$D/munge.sock" \
    --pid-file="$D/munged.pid" --seed-file="$D/munge.seed" --log-file="$D/log/munged.log"
  await '[ -S "$D/munge.sock" ]'
  : >"$D/gres.conf"
  for n in n1 n2; do  # fake GPUs: copies of /dev/null
    for i in 0 1; do [ -e "$D/dev/${n}gpu$i" ] || mknod "$D/dev/${n}gpu$i" c 1 3; done
    echo "NodeName=$n Name=gpu Type=fake File=$D/dev/${n}gpu[0-1]" >>"$D/gres.conf"
  done
  cat >"$SLURM_CONF" <<E
ClusterName=local
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$D/ctld
SlurmdSpoolDir=$D/%n
SlurmctldPidFile=$D/slurmctld.pid
SlurmdPidFile=$D/slurmd-%n.pid
SlurmctldLogFile=$D/log/slurmctld.log
SlurmdLogFile=$D/log/slurmd-%n.log
# As with cgroups on a real cluster, what a task leaves behind is killed when it ends.
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=500
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=10
MinJobAge=600
# A requeued job waits cred_expire+1 seconds (default 120).
AuthInfo=socket=$D/munge.sock,cred_expire=10
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=n1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=17001 CPUs=4 RealMemory=8000 Gres=gpu:fake:2
NodeName=n2 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=17002 CPUs=4 RealMemory=8000 Gres=gpu:fake:2
PartitionName=main Nodes=n1,n2 Default=YES MaxTime=INFINITE State=UP PriorityTier=1
PartitionName=cancelling Nodes=n1,n2 MaxTime=INFINITE State=UP PriorityTier=1 PreemptMode=CANCEL
PartitionName=urgent Nodes=n1,n2 MaxTime=INFINITE State=UP PriorityTier=2
E
  spawn slurmctld "${NS[@]}" slurmctld -D
  await '"${NS[@]}" ss -ltn | grep -q :6817'
  for n in n1 n2; do spawn $n "${NS[@]}" slurmd -D -N $n; done
  await '[ "$("${NS[@]}" sinfo -h -p main -t idle -o %D)" = 2 ]'
  trap - EXIT; echo "Slurm is up; use: $0 run CMD..."
}

stop() {
  if alive slurmctld && alive netns; then
    enter; timeout 10 "${NS[@]}" scancel -u root || true
    await '[ -z "$("${NS[@]}" squeue -h)" ]' || true
  fi
  for n in n1 n2 slurmctld munged netns; do
    if alive $n; then kill "$(pid $n)" || true; await "! alive $n" || kill -9 "$(pid $n)" || true; fi
    rm -f "$D/pids/$n"
  done
}

case ${1:-} in
  start) start ;;
  stop) stop ;;
  run) shift; alive netns || { echo "not running" >&2; exit 1; }; enter; exec "${NS[@]}" "$@" ;;
  *) sed -n 2,6p "$0" >&2; exit 2 ;;
esac
