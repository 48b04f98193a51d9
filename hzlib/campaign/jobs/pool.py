"""Add the included systems to the pool, check its shards and write the manifest."""

from pathlib import Path

from hzlib.campaign.jobs import Job
from hzlib.store.pool import write_pool
from hzlib.systems.load import load_systems


def run(job: Job, output: Path) -> None:
    campaign, entries = job.plan.campaign, job.plan.campaign.pool.include
    included = load_systems(entries, campaign.read_options()) if entries else []
    write_pool(output.parent, campaign.pool, seed=campaign.seed, included=included)
