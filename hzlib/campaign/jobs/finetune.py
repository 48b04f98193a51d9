"""Refine the states of a batch of systems."""

import dataclasses
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from hzlib.campaign.batches import Task, largest_first, spread, work, write_batch
from hzlib.campaign.families import identity
from hzlib.campaign.jobs import Job
from hzlib.config.refinement import FinetuneSettings
from hzlib.model.emit import batches
from hzlib.model.weights import read_weights
from hzlib.solver.family import is_family
from hzlib.solver.finetune import finetune
from hzlib.solver.zero_shot import zero_shot
from hzlib.store.code import code_digest
from hzlib.store.digests import digest, file_digest
from hzlib.store.families import load_family
from hzlib.store.refinements import Lineages, SavedStates
from hzlib.store.states import load_state, save_state
from hzlib.store.systems import read_systems
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.lines import solving_order

_weights, _family = cache(read_weights), cache(load_family)
_digest = cache(file_digest)


def run(job: Job, systems: Path, model: Path, output: Path) -> None:
    files, campaign, table = job.plan.files, job.plan.campaign, list(read_systems(systems))
    settings, seed = campaign.finetune, campaign.seed
    lineages = Lineages.opened(files.stages, file_digest(model), seed, settings)
    tasks, trained = [], []
    for line in largest_first(table, settings.along)[int(job.part) :: campaign.batches]:
        order, neighbour = solving_order(table, line), None
        for row in order:
            tag = job.plan.family_of(table[row])
            family = _family(files.family_model(tag)) if tag else None
            if tag and is_family(family):
                trained.append(_of_family(job, tag, row, table[row]))
                continue
            notes = (str(family),) if family else ()
            saved = lineages(table[row], table[order[0]])
            key = digest(saved.lineage, settings, code_digest(__name__), *notes)
            path = files.states / f"{key}.h5"
            make = partial(_refine, settings, seed, model, saved, neighbour, notes)
            tasks.append(Task(row, table[row], path, make, neighbour))
            neighbour = path
    if settings.max_sweeps == 0:
        # A group that fails is left to `work`, which tries its systems one by one and says why.
        pending = list({task.output: task for task in tasks if not task.output.exists()}.values())
        groups = [[pending[k] for k in rows] for rows in batches([task.system for task in pending])]
        list(spread(job, "zero-shot", partial(_emit, settings, model), groups))
    write_batch(output, work(job, "finetune", trained + tasks))


def _of_family(job: Job, tag: str, row: int, system: Hamiltonian) -> Task:
    """The model's own state, unless the point is one of those to refine."""
    files, seed, model = job.plan.files, job.plan.campaign.seed, job.plan.files.family_model(tag)
    settings = job.plan.campaign.finetune.model_copy(update={"along": None})
    if identity(system) not in job.plan.families[tag].refined:
        settings = settings.model_copy(update={"max_sweeps": 0})
    saved = Lineages(files.stages, _digest(model), seed, settings)(system, system)
    path = files.states / f"{digest(saved.lineage, settings, code_digest(__name__))}.h5"
    return Task(row, system, path, partial(_from_family, settings, seed, model, saved))


def _from_family(
    settings: FinetuneSettings,
    seed: int,
    model: Path,
    saved: SavedStates,
    system: Hamiltonian,
    output: Path,
) -> None:
    family = _family(model)
    assert is_family(family)
    state = finetune(system, settings, seed=seed, model=family, checkpoints=saved)
    save_state(output, state, system.in_sector(settings.sz))


def _refine(
    settings: FinetuneSettings,
    seed: int,
    model: Path,
    saved: SavedStates,
    neighbour: Path | None,
    notes: tuple[str, ...],
    system: Hamiltonian,
    output: Path,
) -> None:
    # After a point that failed, the next starts afresh.
    start = load_state(neighbour).state if neighbour and neighbour.exists() else None
    state = finetune(
        system, settings, seed=seed, model=_weights(model), checkpoints=saved, start=start
    )
    if notes:
        state = dataclasses.replace(state, warnings=(*state.warnings, *notes))
    save_state(output, state, system.in_sector(settings.sz))


def _emit(settings: FinetuneSettings, model: Path, tasks: Sequence[Task]) -> None:
    states = zero_shot([task.system for task in tasks], settings, _weights(model))
    for task, state in zip(tasks, states, strict=True):
        save_state(task.output, state, task.system)
