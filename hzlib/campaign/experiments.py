"""What the jobs of the three experiments share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hzlib.campaign.batches import Task, work, write_batch
from hzlib.campaign.jobs import Job
from hzlib.store.code import code_digest
from hzlib.store.digests import digest
from hzlib.store.experiments import ExperimentFolder, SavedNotes
from hzlib.store.results import Result, failure, load_results, save_results
from hzlib.store.systems import read_systems, record_of
from hzlib.systems.hamiltonian import Hamiltonian


def run_experiment(
    job: Job, experiment: Callable[..., Result], systems: Path, output: Path, **inputs: Any
) -> None:
    """Each system's result is kept under a digest of all that it depends on."""
    name, plan, table = experiment.__name__, job.plan, list(read_systems(systems))
    settings, seed = getattr(plan.campaign, name), plan.campaign.seed
    code, kept = code_digest(experiment.__module__), plan.files.results_of(name)
    notes = SavedNotes(kept / "notes" / code)
    make = partial(_make, partial(experiment, settings=settings, seed=seed, notes=notes, **inputs))
    keys = (
        digest(record_of(system), settings, plan.keys.get(name), seed, code) for system in table
    )
    tasks = [Task(row, table[row], kept / f"{key}.h5", make) for row, key in enumerate(keys)]
    entries = work(job, name, tasks)
    results = [
        failure(task.system, entry["error"]) if "error" in entry else load_results(task.output)[0]
        for task, entry in zip(tasks, entries, strict=True)
    ]
    for result in results:
        result.row["experiment"] = name
    ExperimentFolder(plan.files.outdir, name).write(results, {name: settings.model_dump()})
    write_batch(output, entries)


def _make(experiment: Callable[[Hamiltonian], Result], system: Hamiltonian, output: Path) -> None:
    save_results(output, [experiment(system)])
