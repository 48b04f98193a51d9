"""Refine the states of a batch of systems."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from hzlib.campaign.batches import Task, largest_first, spread, work, write_batch
from hzlib.campaign.jobs import Job
from hzlib.config.refinement import FinetuneSettings
from hzlib.model.emit import batches
from hzlib.model.weights import read_weights
from hzlib.solver.finetune import finetune
from hzlib.solver.following import solving_order
from hzlib.solver.zero_shot import zero_shot
from hzlib.store.code import code_digest
from hzlib.store.digests import digest, file_digest
from hzlib.store.refinements import Lineages, SavedStates
from hzlib.store.states import load_state, save_state
from hzlib.store.systems import read_systems
from hzlib.systems.hamiltonian import Hamiltonian

_weights = cache(read_weights)


def run(job: Job, systems: Path, model: Path, output: Path) -> None:
    files, campaign, table = job.plan.files, job.plan.campaign, list(read_systems(systems))
    settings, seed = campaign.finetune, campaign.seed
    lineages = Lineages.opened(files.stages, file_digest(model), seed, settings)
    tasks = []
    for line in largest_first(table, settings.along)[int(job.part) :: campaign.batches]:
        order, neighbour = solving_order(table, line), None
        for row in order:
            saved = lineages(table[row], table[order[0]])
            path = files.states / f"{digest(saved.lineage, settings, code_digest(__name__))}.h5"
            make = partial(_refine, settings, seed, model, saved, neighbour)
            tasks.append(Task(row, table[row], path, make, neighbour))
            neighbour = path
    if settings.max_sweeps == 0:
        # A group that fails is left to `work`, which tries its systems one by one and says why.
        pending = list({task.output: task for task in tasks if not task.output.exists()}.values())
        groups = [[pending[k] for k in rows] for rows in batches([task.system for task in pending])]
        list(spread(job, "zero-shot", partial(_emit, settings, model), groups))
    write_batch(output, work(job, "finetune", tasks))


def _refine(
    settings: FinetuneSettings,
    seed: int,
    model: Path,
    saved: SavedStates,
    neighbour: Path | None,
    system: Hamiltonian,
    output: Path,
) -> None:
    # After a point that failed, the next starts afresh.
    start = load_state(neighbour).tree if neighbour and neighbour.exists() else None
    state = finetune(
        system, settings, seed=seed, model=_weights(model), checkpoints=saved, start=start
    )
    save_state(output, state, system.in_sector(settings.sz))


def _emit(settings: FinetuneSettings, model: Path, tasks: Sequence[Task]) -> None:
    states = zero_shot([task.system for task in tasks], settings, _weights(model))
    for task, state in zip(tasks, states, strict=True):
        save_state(task.output, state, task.system)
