"""A job's work on a batch of systems, each of which has a file of its own."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hzlib.campaign.files import Files
from hzlib.campaign.jobs import Job
from hzlib.campaign.plan import Plan, load_plan
from hzlib.progress import heartbeat, start_logging, with_bar
from hzlib.store.digests import file_digest
from hzlib.store.records import read_record, write_record
from hzlib.store.systems import read_systems
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.lines import lines
from hzlib.workers import Failure, in_workers

_VERSION = 1
log = logging.getLogger(__name__)

Entry = dict[str, Any]  # row, tag, either file and digest or error, and in evaluate, state


@dataclasses.dataclass(frozen=True)
class Task:
    """One system's work. `make(system, output)` is called in a worker, so it must be picklable."""

    row: int
    system: Hamiltonian
    output: Path
    make: Callable[[Hamiltonian, Path], None]
    after: Path | None = None  # another task's output, which this one waits for


def largest_first(systems: Sequence[Hamiltonian], along: str | None) -> list[list[int]]:
    """The lines of rows. Dealt out in this order, they make the batches end together."""
    return sorted(lines(systems, along), key=lambda line: -len(line) * systems[line[0]].n_sites)


def work(job: Job, rule: str, tasks: Sequence[Task]) -> list[Entry]:
    """Do the tasks whose output is not there yet, on all the job's cores."""
    pending = [task for task in tasks if not task.output.exists()]
    log.info("%s: %d systems to do, %d done before", rule, len(pending), len(tasks) - len(pending))
    writers = {task.output: index for index, task in reversed(list(enumerate(pending)))}
    after = {k: writers[task.after] for k, task in enumerate(pending) if task.after in writers}
    errors = {}
    outcomes = spread(job, rule, partial(_made, rule), pending, after)
    for count, (index, outcome) in enumerate(outcomes, 1):
        task = pending[index]
        if isinstance(outcome, Failure):
            errors[task.row] = {"error": f"{rule} failed: {outcome.reason}"}
            log.warning("%s: %s", task.system.tag, errors[task.row]["error"])
        else:
            log.info("%s: %s is done (%d of %d)", rule, task.system.tag, count, len(pending))
    return [
        {"row": task.row, "tag": task.system.tag}
        | (errors.get(task.row) or {"file": task.output.name, "digest": file_digest(task.output)})
        for task in tasks
    ]


def spread(
    job: Job,
    name: str,
    function: Callable[[Any], None],
    items: Sequence[Any],
    after: Mapping[int, int] | None = None,
) -> Iterator[tuple[int, Any]]:
    prepare = partial(start_logging, job.log)
    outcomes = in_workers(function, items, cores=job.cores, prepare=prepare, after=after)
    return with_bar(outcomes, name, len(items))


def _made(rule: str, task: Task) -> None:
    with heartbeat(f"{rule}: {task.system.tag}"):
        task.make(task.system, task.output)


def read_batch(path: Path) -> list[Entry]:
    return read_record(path, "batch", _VERSION)["systems"]


def write_batch(path: Path, entries: list[Entry]) -> None:
    write_record(path, "batch", _VERSION, {"systems": entries})


def read_batches(files: Files, plan: Plan, rule: str) -> dict[int, Entry]:
    """The entries of all the jobs of a rule, by their row."""
    paths = (files.batch(rule, part) for part in plan.parts(rule))
    return {entry["row"]: entry for path in paths for entry in read_batch(path)}


def refined_states(outdir: Path) -> list[tuple[Hamiltonian, Path]]:
    """Each system of a campaign that has a state, and that state's file, in the summary's order."""
    plan, files = load_plan(outdir), Files(outdir)
    systems, entries = read_systems(files.systems), read_batches(files, plan, "finetune")
    solved = sorted((row, entry["file"]) for row, entry in entries.items() if "file" in entry)
    sz = plan.campaign.finetune.sz
    return [(systems[row].in_sector(sz), files.states / name) for row, name in solved]
