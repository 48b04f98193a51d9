"""finetune and evaluate over a batch of systems.

Each system's outcome is kept under a digest of all that it depends on. So a batch that runs again,
or that is dealt other systems, works only on those that are new, changed or failed.
"""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hzlib.config.campaign import Campaign
from hzlib.stages.plan import Plan
from hzlib.stages.workers import Failure
from hzlib.store.digests import digest, file_digest
from hzlib.store.records import read_record, write_record
from hzlib.store.results import Result, failure, load_results, save_results
from hzlib.store.states import load_state, save_state
from hzlib.store.systems import read_systems, record_of
from hzlib.systems.hamiltonian import Hamiltonian

VERSION = 1
BUDGETS = {"seconds", "max_bond", "max_sweeps"}
KNOWN_AFTER_FINETUNE = ("energy", "model_energy", "bond_dimension", "seconds")
log = logging.getLogger(__name__)

Entry = dict[str, Any]  # row, tag, either file and digest or error, and in evaluate, state
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[tuple[int, Any]]]


@dataclasses.dataclass(frozen=True)
class Task:
    """One system's work: what a worker process needs, and where the outcome goes."""

    row: int
    system: Hamiltonian
    campaign: Campaign
    source: Path  # the model, or the refined state
    output: Path
    checkpoint: Path | None = None


def finetune_batch(plan: Plan, part: str, spread: Spread) -> None:
    files, campaign = plan.files, plan.campaign
    systems = read_systems(files.systems)
    model = file_digest(files.model)
    # A run with another budget may go on from the stages of this one.
    course = campaign.finetune.model_dump(exclude=BUDGETS)
    tasks = []
    for row in _dealt(systems, campaign.batches, int(part)):
        system = systems[row]
        start = digest(system.fingerprint, model, campaign.seed, course, plan.code["finetune"])
        output = files.states / f"{digest(start, campaign.finetune)}.h5"
        tasks.append(Task(row, system, campaign, files.model, output, files.stages / f"{start}.h5"))
    _write_batch(files.batch("finetune", part), _work("finetune", _finetune, tasks, spread))


def evaluate_batch(plan: Plan, part: str, spread: Spread) -> None:
    files = plan.files
    systems = read_systems(files.systems)
    refined = read_batch(files.batch("finetune", part))
    tasks = []
    for entry in refined:
        if "error" not in entry:
            system = systems[entry["row"]]
            key = digest(
                entry["digest"], record_of(system), plan.keys["evaluate"], plan.code["evaluate"]
            )
            paths = files.states / entry["file"], files.results / f"{key}.h5"
            tasks.append(Task(entry["row"], system, plan.campaign, *paths))
    failed = [entry for entry in refined if "error" in entry]
    measured = _work("evaluate", _evaluate, tasks, spread)
    for entry, task in zip(measured, tasks, strict=True):
        entry["state"] = task.source.name
    _write_batch(files.batch("evaluate", part), failed + measured)


def collected_results(plan: Plan) -> Iterator[Result]:
    """Every system's result, in the order of the input."""
    files = plan.files
    systems = read_systems(files.systems)
    batches = [read_batch(files.batch("evaluate", part)) for part in plan.parts("evaluate")]
    entries = {entry["row"]: entry for batch in batches for entry in batch}
    for row, system in enumerate(systems):
        entry = entries[row]
        if "error" not in entry:
            yield from load_results(files.results / entry["file"])
            continue
        result = failure(system, entry["error"])
        if "state" in entry:  # only the measurement failed
            state = load_state(files.states / entry["state"])
            result.row.update({name: getattr(state, name) for name in KNOWN_AFTER_FINETUNE})
        yield result


def read_batch(path: Path) -> list[Entry]:
    return read_record(path, "batch", VERSION)["systems"]


def _write_batch(path: Path, entries: list[Entry]) -> None:
    write_record(path, "batch", VERSION, {"systems": entries})


def _dealt(systems: Sequence[Hamiltonian], batches: int, batch: int) -> list[int]:
    """This batch's rows. The largest systems go first, so that the batches end together."""
    sizes = [system.n_sites for system in systems]
    return sorted(range(len(sizes)), key=lambda row: -sizes[row])[batch::batches]


def _work(
    rule: str, function: Callable[[Task], None], tasks: list[Task], spread: Spread
) -> list[Entry]:
    pending = [task for task in tasks if not task.output.exists()]
    log.info("%s: %d systems to do, %d done before", rule, len(pending), len(tasks) - len(pending))
    errors = {}
    for count, (index, outcome) in enumerate(spread(function, pending), 1):
        task = pending[index]
        if isinstance(outcome, Failure):
            errors[task.row] = f"{rule} failed: {outcome.reason}"
            log.warning("%s: %s", task.system.tag, errors[task.row])
        else:
            log.info("%s: %s is done (%d of %d)", rule, task.system.tag, count, len(pending))
    return [
        {"row": task.row, "tag": task.system.tag}
        | (
            {"error": errors[task.row]}
            if task.row in errors
            else {"file": task.output.name, "digest": file_digest(task.output)}
        )
        for task in tasks
    ]


def _finetune(task: Task) -> None:
    from hzlib.stages.finetune import finetune

    settings, seed = task.campaign.finetune, task.campaign.seed
    state = finetune(
        task.system, settings, seed=seed, model=task.source, checkpoint=task.checkpoint
    )
    save_state(task.output, state)


def _evaluate(task: Task) -> None:
    from hzlib.stages.evaluate import evaluate

    settings, seed = task.campaign.evaluate, task.campaign.seed
    save_results(task.output, [evaluate(task.system, load_state(task.source), settings, seed=seed)])
