"""What each job asks of Slurm."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

from hzlib.campaign import slurm
from hzlib.campaign.plan import Plan
from hzlib.config.cluster import ClusterSettings, GpuRule, JobSize

GPU_RULES: tuple[str, ...] = get_args(GpuRule)
_GROWTH = 1.5  # of memory and time, with each retry


def job_size(cluster: ClusterSettings, rule: str) -> JobSize:
    return getattr(cluster, rule, cluster.other)


def gpu_count(cluster: ClusterSettings, rule: str) -> int:
    """The GPUs that a job may ask for on each of its nodes."""
    if rule not in GPU_RULES or rule in cluster.cpu_only:
        return 0
    return cluster.gpus if rule == "train" else min(cluster.gpus, 1)


def computes_on_a_gpu(plan: Plan, rule: str, batch: str | None) -> bool:
    """Whether a job would use a GPU. Until its systems have been read, they count as large."""
    if rule in ("thermal", "dynamics") and (path := plan.files.systems).exists():
        from hzlib.experiments.chains import runs_on_a_gpu

        settings = getattr(plan.campaign, rule)
        method = "lanczos" if getattr(settings, "samples", None) else settings.method
        return any(
            runs_on_a_gpu(one, method) for one in _lines(path, path.stat().st_mtime_ns, None)[0]
        )
    if rule not in ("finetune", "evaluate"):
        return True
    from hzlib.solver import placement

    campaign, path = plan.campaign, plan.files.systems
    uses = placement.refines_on_a_gpu if rule == "finetune" else placement.evaluates_on_a_gpu

    def wanted(system: Any) -> bool:
        in_family = plan.families if system is None else plan.family_of(system)
        own = campaign.finetune.model_copy(update={"symmetry": True} if in_family else {})
        return uses(system, own, campaign.evaluate)

    if batch is None or not path.exists():
        return wanted(None)
    systems, lines = _lines(path, path.stat().st_mtime_ns, campaign.finetune.along)
    rows = (row for line in lines[int(batch) :: campaign.batches] for row in line)
    return any(wanted(systems[row]) for row in rows)


@lru_cache(1)
def _lines(path: Path, written: int, along: str | None) -> tuple[Sequence[Any], list[list[int]]]:
    from hzlib.campaign.batches import largest_first
    from hzlib.store.systems import read_systems

    systems = list(read_systems(path))
    return systems, largest_first(systems, along)


def requests(
    cluster: ClusterSettings, rule: str, uses_a_gpu: Callable[[Any], bool]
) -> dict[str, Any]:
    """The resources of a rule, in the words of Snakemake's Slurm plugin. None asks for nothing."""
    size, gpus = job_size(cluster, rule), gpu_count(cluster, rule)

    def with_a_gpu(value: Any, otherwise: Any = None) -> Callable[[Any], Any]:
        return lambda wildcards: value if gpus and uses_a_gpu(wildcards) else otherwise

    partition = with_a_gpu(cluster.gpu_partition or cluster.partition, cluster.partition)

    def growing(first: int, most: int | None, column: int) -> Callable[[Any, int], int]:
        def amount(wildcards: Any, attempt: int) -> int:
            if attempt == 1:
                return first
            # Slurm would refuse a job past its limits, or keep it waiting for ever.
            limit = most or slurm.limits(partition(wildcards))[column]
            return int(max(first, min(math.ceil(first * _GROWTH ** (attempt - 1)), limit)))

        return amount

    asked = {
        "cpus_per_task": size.cpus,
        "mem_mb": growing(size.memory_mb, cluster.max_memory_mb, 0),
        "runtime": growing(size.minutes, cluster.max_minutes, 1),
        "slurm_account": lambda wildcards: cluster.account,
        "slurm_partition": partition,
        "gres": with_a_gpu(":".join(filter(None, ["gpu", cluster.gpu_model, str(gpus)]))),
        "tasks_per_gpu": with_a_gpu(0),  # one task a node, however many GPUs it has
    }
    if rule == "train" and cluster.nodes > 1:
        # With `mpi`, the plugin leaves it to the job to call srun.
        asked |= {"mpi": "srun", "nodes": cluster.nodes, "tasks": cluster.nodes}
    return asked
