"""finetune and evaluate over a batch of systems.

Each system's outcome is kept under a digest of all that it depends on. So a batch that runs again,
or that is dealt other systems, works only on those that are new, changed or failed.
"""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hzlib.campaign.plan import Plan
from hzlib.config.campaign import Campaign
from hzlib.progress import heartbeat, with_bar
from hzlib.solver import following
from hzlib.store.digests import digest, file_digest
from hzlib.store.models import load_model
from hzlib.store.records import read_record, write_record
from hzlib.store.refinements import Lineages, SavedStates
from hzlib.store.results import Result, failure, load_results, save_results
from hzlib.store.states import load_state, save_state
from hzlib.store.systems import read_systems, record_of
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.workers import Failure

VERSION = 1
KNOWN_AFTER_FINETUNE = ("energy", "model_energy", "bond_dimension", "seconds")
log = logging.getLogger(__name__)

Entry = dict[str, Any]  # row, tag, either file and digest or error, and in evaluate, state
Spread = Callable[..., Iterator[tuple[int, Any]]]  # `in_workers`, given its workers and cores


@dataclasses.dataclass(frozen=True)
class Task:
    """One system's work: what a worker process needs, and where the outcome goes."""

    row: int
    system: Hamiltonian
    campaign: Campaign
    source: Path  # the model, or the refined state
    output: Path
    checkpoints: SavedStates | None = None
    neighbour: tuple[Hamiltonian, Path] | None = None  # with `finetune.along`; its state's file


def finetune_batch(plan: Plan, part: str, spread: Spread) -> None:
    files, campaign = plan.files, plan.campaign
    systems = read_systems(files.systems)
    model = file_digest(files.model)
    lineages = Lineages(files.stages, model, campaign.seed, campaign.finetune)
    tasks = []
    for line in _dealt(systems, campaign, int(part)):
        neighbour, order = None, following.solving_order(systems, line)
        for row in order:
            system = systems[row]
            saved = lineages(system, systems[order[0]])
            output = files.states / f"{digest(saved.lineage, campaign.finetune, saved.code)}.h5"
            tasks.append(Task(row, system, campaign, files.model, output, saved, neighbour))
            neighbour = system, output
    if campaign.finetune.max_sweeps == 0:
        _emit_in_batches(tasks, spread)
    _write_batch(files.batch("finetune", part), _work("finetune", _finetune, tasks, spread))


def evaluate_batch(plan: Plan, part: str, spread: Spread) -> None:
    files = plan.files
    systems = read_systems(files.systems)
    refined = read_batch(files.batch("finetune", part))
    solved = {entry["row"]: entry for entry in refined if "error" not in entry}
    below = following.neighbours(following.lines(systems, plan.campaign.finetune.along))
    tasks = []
    for row, entry in solved.items():
        system, neighbour = systems[row], None
        sources = [entry["digest"], record_of(system)]
        if other := solved.get(below.get(row)):
            neighbour = systems[other["row"]], files.states / other["file"]
            sources += [other["digest"], record_of(neighbour[0])]
        key = digest(*sources, plan.keys["evaluate"], plan.code["evaluate"])
        paths = files.states / entry["file"], files.results / f"{key}.h5"
        tasks.append(Task(row, system, plan.campaign, *paths, neighbour=neighbour))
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


def _dealt(systems: Sequence[Hamiltonian], campaign: Campaign, batch: int) -> list[list[int]]:
    """This batch's lines of rows. The largest go first, so that the batches end together."""
    lines = following.lines(systems, campaign.finetune.along)
    lines.sort(key=lambda line: -len(line) * systems[line[0]].n_sites)
    return lines[batch :: campaign.batches]


def _work(
    rule: str, function: Callable[[Task], None], tasks: list[Task], spread: Spread
) -> list[Entry]:
    pending = [task for task in tasks if not task.output.exists()]
    log.info("%s: %d systems to do, %d done before", rule, len(pending), len(tasks) - len(pending))
    errors = {}
    writers = {task.output: index for index, task in enumerate(pending)}
    after = {
        index: writers[task.neighbour[1]]
        for index, task in enumerate(pending)
        if task.neighbour and task.neighbour[1] in writers
    }
    outcomes = with_bar(spread(function, pending, after=after), rule, len(pending))
    for count, (index, outcome) in enumerate(outcomes, 1):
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


def _emit_in_batches(tasks: list[Task], spread: Spread) -> None:
    """A batch that fails is left to `_work`, which tries its systems one by one and says why."""
    from hzlib.model.emit import batches

    pending = list({task.output: task for task in tasks if not task.output.exists()}.values())
    groups = [[pending[row] for row in rows] for rows in batches([task.system for task in pending])]
    for _ in with_bar(spread(_emit, groups), "zero-shot", len(groups)):
        pass


def _emit(tasks: list[Task]) -> None:
    from hzlib.solver.zero_shot import zero_shot

    states = zero_shot(
        [task.system for task in tasks], tasks[0].campaign.finetune, load_model(tasks[0].source)
    )
    for task, state in zip(tasks, states, strict=True):
        save_state(task.output, state)


def _finetune(task: Task) -> None:
    from hzlib.solver.finetune import finetune

    settings, seed = task.campaign.finetune, task.campaign.seed
    # After a point that failed, the next starts afresh.
    begun = task.neighbour[1] if task.neighbour and task.neighbour[1].exists() else None
    start = load_state(begun).tree if begun else None
    with heartbeat(f"finetune: {task.system.tag}"):
        state = finetune(
            task.system,
            settings,
            seed=seed,
            model=load_model(task.source),
            checkpoints=task.checkpoints,
            start=start,
        )
    save_state(task.output, state)


def _evaluate(task: Task) -> None:
    from hzlib.solver.evaluate import evaluate

    settings, seed = task.campaign.evaluate, task.campaign.seed
    state = load_state(task.source)
    with heartbeat(f"evaluate: {task.system.tag}"):
        result = evaluate(task.system, state, settings, seed=seed)
    if task.neighbour and (along := task.campaign.finetune.along):
        before = task.neighbour[0], load_state(task.neighbour[1]).tree
        columns = following.fidelity_columns(along, before, (task.system, state.tree))
        result = following.with_columns(result, columns)
    save_results(task.output, [result])
