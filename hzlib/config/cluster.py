"""What a campaign asks of Slurm. None of it changes a result, so none of it causes a rerun."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from hzlib.config.base import Section

GpuRule = Literal["burn_in", "train", "finetune", "evaluate", "thermal", "dynamics"]
Name = Annotated[str, Field(pattern=r"^[\w.,@+-]+$")]


class JobSize(Section):
    """The first attempt of one job, on each of its nodes."""

    cpus: int = Field(1, ge=1, description="cores")
    memory_mb: int = Field(2000, ge=1, description="memory in MB")
    minutes: int = Field(30, ge=1, description="time limit")


class ClusterSettings(Section):
    """Used only with `--profile slurm`."""

    # Accounts and GPU models are often numbers.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    account: Name | None = Field(None, description="the account to charge")
    partition: Name | None = Field(None, description="for jobs without a GPU; else Slurm's default")
    gpu_partition: Name | None = Field(None, description="for jobs with a GPU; else `partition`")
    gpus: int = Field(1, ge=0, description="GPUs on each training node; 0 for a CPU-only cluster")
    gpu_model: str | None = Field(None, pattern=r"^[\w.]+$", description="as in --gres=gpu:MODEL:1")
    cpu_only: tuple[GpuRule, ...] = Field((), description="rules that are to ask for no GPU")
    nodes: int = Field(1, ge=1, description="nodes that train together")
    unusable_gpu: Literal["warn", "stop"] = Field(
        "warn", description="what a job does when it is given a GPU that it cannot use"
    )
    max_minutes: int | None = Field(
        None, ge=1, description="retries ask for no more time; the partition's limit by default"
    )
    max_memory_mb: int | None = Field(
        None, ge=1, description="retries ask for no more memory; the largest node's by default"
    )
    burn_in: JobSize = JobSize()
    train: JobSize = JobSize()
    finetune: JobSize = JobSize()
    evaluate: JobSize = JobSize()
    magnetisation: JobSize = JobSize()
    thermal: JobSize = JobSize()
    dynamics: JobSize = JobSize()
    other: JobSize = Field(JobSize(), description="load_systems, pool_shard, pool and report")
