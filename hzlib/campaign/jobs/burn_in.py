"""Equilibrate the walkers of a batch of the pool's shards, but for those that are done already."""

import logging
from pathlib import Path

from hzlib.campaign.jobs import Job
from hzlib.progress import counted
from hzlib.store.atomic import written_aside
from hzlib.store.burn_in import write_burn_in
from hzlib.store.digests import digest
from hzlib.store.manifest import read_manifest
from hzlib.store.models import starting_model
from hzlib.store.pool import read_shard
from hzlib.store.records import write_record
from hzlib.train.burn_in import equilibration

log = logging.getLogger(__name__)


def run(job: Job, output: Path) -> None:
    plan, campaign, pool = job.plan, job.plan.campaign, read_manifest(job.plan.files.pool)
    shards = [shard for shard in (pool.included, *pool.shards) if shard]
    keys, pending = {}, []
    for shard in shards[int(job.part) :: len(plan.parts("burn_in"))]:
        key = keys[shard.file] = digest(shard.digest, plan.keys["burn_in"], plan.code["burn_in"])
        walkers, note = output.with_name(shard.file), plan.files.burnt_in / f"{shard.file}.key"
        if not (walkers.exists() and note.exists() and note.read_text() == key):
            # In this order, a file that is there is the one that its note describes.
            walkers.unlink(missing_ok=True)
            with written_aside(note) as aside:
                aside.write_text(key)
            pending.append(shard.file)
    log.info("burn_in: %d shards to do, %d done before", len(pending), len(keys) - len(pending))
    equilibrated = equilibration(
        starting_model(campaign.model, campaign.train.init, campaign.seed),
        campaign.router,
        campaign.sampler,
        steps=campaign.burn_in.steps,
        bond_dimension=campaign.train.bond_dimension,
        seed=campaign.seed,
    )
    for name in pending:
        systems = read_shard(plan.files.pool / name)
        burnt = ((system, equilibrated(system)) for system in systems)
        write_burn_in(output.with_name(name), counted(burnt, f"burn_in of {name}", len(systems)))
    write_record(output, "burn-in batch", 1, {"shards": keys})
