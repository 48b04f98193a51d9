"""Generate one file of the training pool."""

from pathlib import Path

from hzlib.campaign.jobs import Job
from hzlib.store.pool import write_shard


def run(job: Job, output: Path) -> None:
    write_shard(output.parent, job.plan.generator, job.part, job.plan.shards[job.part])
