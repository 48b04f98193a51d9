"""Gather every system's result."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from hzlib.campaign.batches import read_batches
from hzlib.campaign.jobs import Job
from hzlib.report.write import write_report
from hzlib.store.experiments import ExperimentFolder
from hzlib.store.results import Result, failure, load_results
from hzlib.store.states import load_state
from hzlib.store.systems import read_systems
from hzlib.systems.hamiltonian import Hamiltonian

_KNOWN_AFTER_FINETUNE = ("energy", "model_energy", "bond_dimension", "seconds")
log = logging.getLogger(__name__)


def run(job: Job, systems: Path, summary: Path) -> None:
    campaign, metrics, table = job.plan.campaign, job.plan.files.metrics, read_systems(systems)
    folders = [ExperimentFolder(job.plan.files.outdir, name) for name in job.plan.experiments]
    write_report(
        summary.parent,
        _results(job, table),
        systems=table,
        settings=campaign.model_dump(mode="json"),
        seed=campaign.seed,
        metrics=metrics if metrics.exists() else None,
        experiments=[result for folder in folders for result in load_results(folder.results)],
        files=[path for folder in folders for path in (folder.table, folder.results)],
    )
    log.info("The report is in %s", summary.parent)


def _results(job: Job, systems: Sequence[Hamiltonian]) -> Iterator[Result]:
    files, entries = job.plan.files, read_batches(job.plan.files, job.plan, "evaluate")
    for row, entry in sorted(entries.items()):
        if "error" not in entry:
            yield from load_results(files.results_of("evaluate") / entry["file"])
            continue
        result = failure(systems[row], entry["error"])
        if "state" in entry:  # only the measurement failed
            state = load_state(files.states / entry["state"])
            result.row.update({name: getattr(state, name) for name in _KNOWN_AFTER_FINETUNE})
        yield result
