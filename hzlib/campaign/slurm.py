"""What each rule asks of Slurm, and the calls to Slurm's own commands."""

import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, get_args

from hzlib.config.cluster import ClusterSettings, GpuRule, JobSize

GPU_RULES: tuple[str, ...] = get_args(GpuRule)
GROWTH = 1.5  # of memory and time, with each retry


def job_size(cluster: ClusterSettings, rule: str) -> JobSize:
    return getattr(cluster, rule) if rule in GPU_RULES else cluster.other


def gpu_count(cluster: ClusterSettings, rule: str) -> int:
    """The GPUs that a job asks for on each of its nodes."""
    if rule not in GPU_RULES or rule in cluster.cpu_only:
        return 0
    return cluster.gpus if rule == "train" else min(cluster.gpus, 1)


def resources(cluster: ClusterSettings, rule: str) -> dict[str, Any]:
    """The resources of a rule, in the words of Snakemake's Slurm plugin."""
    size = job_size(cluster, rule)
    gpus = gpu_count(cluster, rule)
    partition = (cluster.gpu_partition if gpus else None) or cluster.partition
    asked: dict[str, Any] = {
        "cpus_per_task": size.cpus,
        "mem_mb": _growing(size.memory_mb, lambda: cluster.max_memory_mb or _limits(partition)[0]),
        "runtime": _growing(size.minutes, lambda: cluster.max_minutes or _limits(partition)[1]),
        "slurm_account": cluster.account,
        "slurm_partition": partition,
    }
    if gpus:
        # One task a node, however many GPUs it has.
        gres = ":".join(filter(None, ["gpu", cluster.gpu_model, str(gpus)]))
        asked |= {"gres": gres, "tasks_per_gpu": 0}
    if rule == "train" and cluster.nodes > 1:
        # With `mpi`, the plugin leaves it to the job to call srun.
        asked |= {"mpi": "srun", "nodes": cluster.nodes, "tasks": cluster.nodes}
    return {name: value for name, value in asked.items() if value is not None}


def _growing(first: int, limit: Callable[[], float]) -> Callable[[Any, int], int]:
    def amount(wildcards: Any, attempt: int) -> int:
        if attempt == 1:
            return first
        # Slurm would refuse a job past its limits, or keep it waiting for ever.
        return int(max(first, min(math.ceil(first * GROWTH ** (attempt - 1)), limit())))

    return amount


@cache
def _limits(partition: str | None) -> tuple[float, float]:
    """The memory of a partition's largest node in MB, and its time limit in minutes."""
    return partition_limits(_ask("sinfo", "--noheader", "--exact", "--format=%P %m %l"), partition)


def partition_limits(listing: str, partition: str | None) -> tuple[float, float]:
    """Read lines such as `main* 8000 2-00:00:00`, where a star marks the default partition."""
    names = partition.split(",") if partition else []
    rows = [
        (int(memory), _minutes(span))
        for name, star, memory, span in re.findall(r"^(\S+?)(\*?) (\d+)\+? (\S+)$", listing, re.M)
        if name in names or (star and not names)
    ]
    memories, times = zip(*rows, strict=True) if rows else ([math.inf], [math.inf])
    return max(memories), min(times)


def _minutes(span: str) -> float:
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", span)
    if not match:
        return math.inf
    days, hours, minutes = (int(part or 0) for part in match.groups())
    return (days * 24 + hours) * 60 + minutes


def jobs_named(prefix: str, *filters: str) -> list[str]:
    """The ids of this user's jobs whose names start with `prefix`; by default, those not ended."""
    listing = _ask("squeue", "--noheader", f"--user={os.getuid()}", "--format=%i %j", *filters)
    return re.findall(rf"^(\S+) {re.escape(prefix)}", listing, re.MULTILINE)


def cancel(jobs: Sequence[str]) -> None:
    """Cancel the jobs, and wait until their last process has ended."""
    _ask("scancel", *jobs)
    while _ask("squeue", "--noheader", f"--jobs={','.join(jobs)}").strip():
        time.sleep(1)


def requeue_preempted(prefix: str) -> list[str]:
    """Some clusters cancel a preempted job, and the plugin would wait for it for ever."""
    jobs = jobs_named(prefix, "--states=PREEMPTED")
    for job in jobs:
        _ask("scontrol", "requeue", job)
    return jobs


def _ask(*command: str) -> str:
    """What one of Slurm's commands prints; nothing if it is absent or does not answer."""
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def run_on_each_node(command: Sequence[str], nodes: int, cores: int) -> int:
    """Run a command once on each node of this job. Returns its exit status."""
    # Slurm signals the tasks itself; staying alive keeps the job's lock until they have saved.
    signal.signal(signal.SIGTERM, lambda *_: None)
    shape = [f"--nodes={nodes}", f"--ntasks={nodes}", f"--cpus-per-task={cores}"]
    return subprocess.call(["srun", *shape, "--kill-on-bad-exit", "--export=ALL", *command])
