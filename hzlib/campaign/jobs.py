"""One function for each rule. Those that need JAX import it only when they run."""

import dataclasses
import logging
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hzlib.campaign import batches, slurm
from hzlib.campaign.plan import Plan, note_code_of_training_run
from hzlib.config.systems import SystemEntry
from hzlib.progress import start_logging
from hzlib.store.atomic import written_aside
from hzlib.store.digests import digest
from hzlib.store.manifest import read_manifest
from hzlib.store.pool import write_pool, write_shard
from hzlib.store.records import write_record
from hzlib.store.systems import read_systems, save_systems
from hzlib.systems import load
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.workers import in_workers

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Job:
    plan: Plan
    part: str
    cores: int
    log: Path | None


def read_entries(plan: Plan, entries: tuple[SystemEntry, ...]) -> list[Hamiltonian]:
    return load.load_systems(list(entries), plan.campaign.read_options()) if entries else []


def load_systems(job: Job) -> None:
    systems = read_entries(job.plan, job.plan.campaign.systems)
    for system in systems:
        for warning in system.warnings:
            log.warning("%s: %s", system.tag, warning)
    if not systems:
        log.warning("`systems` is empty, so the report will have no rows.")
    save_systems(job.plan.files.systems, systems)
    log.info("Read %d systems", len(systems))


def pool_shard(job: Job) -> None:
    plan = job.plan
    write_shard(plan.files.pool, plan.generator, job.part, plan.shards[job.part])
    log.info("Generated %d systems", plan.shards[job.part])


def pool(job: Job) -> None:
    campaign = job.plan.campaign
    included = read_entries(job.plan, campaign.pool.include)
    write_pool(job.plan.files.pool, campaign.pool, seed=campaign.seed, included=included)
    log.info("The pool stores %d generated and %d included", campaign.pool.stored, len(included))


def burn_in(job: Job) -> None:
    """Equilibrate the walkers of this batch's shards, but for those that are done already."""
    plan, files, campaign = job.plan, job.plan.files, job.plan.campaign
    manifest = read_manifest(files.pool)
    shards = [shard for shard in (manifest.included, *manifest.shards) if shard]
    keys, pending = {}, []
    for shard in shards[int(job.part) :: len(plan.parts("burn_in"))]:
        key = keys[shard.file] = digest(shard.digest, plan.keys["burn_in"], plan.code["burn_in"])
        output, note = files.burn_in / shard.file, files.burnt_in / f"{shard.file}.key"
        if not (output.exists() and note.exists() and note.read_text() == key):
            # In this order, a file that is there is the one that its note describes.
            output.unlink(missing_ok=True)
            with written_aside(note) as aside:
                aside.write_text(key)
            pending.append(shard.file)
    log.info("burn_in: %d shards to do, %d done before", len(pending), len(keys) - len(pending))
    if pending:
        from hzlib.campaign import burn_in as stage

        stage.burn_in(
            [files.pool / name for name in pending],
            [files.burn_in / name for name in pending],
            init=campaign.train.init,
            bond_dimension=campaign.train.bond_dimension,
            **_sections(plan, "seed", "model", "router", "sampler", "burn_in"),
        )
    write_record(files.batch("burn_in", job.part), "burn-in batch", 1, {"shards": keys})


def train(job: Job) -> None:
    plan = job.plan
    note_code_of_training_run(plan)
    if plan.nodes > 1:
        task = [sys.executable, "-P", "-m", "hzlib.campaign", *sys.argv[1:], "--task"]
        if status := slurm.run_on_each_node(task, plan.nodes, plan.campaign.cluster.train.cpus):
            raise SystemExit(status)
    else:
        # Snakemake itself may have been started by `srun --ntasks`; those tasks are not ours.
        os.environ.pop("SLURM_STEP_NUM_TASKS", None)
        train_task(job)


def train_task(job: Job) -> None:
    """This process's share of the training."""
    from hzlib.campaign import train as stage

    plan, files = job.plan, job.plan.files
    stage.train(
        files.pool,
        files.burn_in if plan.burns_in else None,
        files.training_state(plan.trajectory),
        files.model,
        files.metrics,
        **_sections(plan, "seed", "model", "router", "sampler", "train"),
    )


def initial_model(job: Job) -> None:
    from hzlib.campaign import train as stage

    files, init = job.plan.files, job.plan.campaign.train.init
    sections = _sections(job.plan, "seed", "model")
    stage.initial_model(files.model, files.metrics, init=init, **sections)


def finetune(job: Job) -> None:
    batches.finetune_batch(job.plan, job.part, _spread(job))


def evaluate(job: Job) -> None:
    batches.evaluate_batch(job.plan, job.part, _spread(job))


def report(job: Job) -> None:
    from hzlib.report.write import write_report

    files, campaign = job.plan.files, job.plan.campaign
    write_report(
        files.report,
        batches.collected_results(job.plan),
        systems=read_systems(files.systems),
        settings=campaign.model_dump(mode="json"),
        seed=campaign.seed,
        metrics=files.metrics if files.metrics.exists() else None,
    )
    log.info("The report is in %s", files.report)


def _sections(plan: Plan, *names: str) -> dict[str, Any]:
    return {name: getattr(plan.campaign, name) for name in names}


def _spread(job: Job) -> batches.Spread:
    prepare = partial(start_logging, job.log)
    return partial(in_workers, cores=job.cores, prepare=prepare)


JOBS: dict[str, Callable[[Job], None]] = {
    job.__name__: job
    for job in (
        *(load_systems, pool_shard, pool, burn_in, train, initial_model),
        *(finetune, evaluate, report),
    )
}
