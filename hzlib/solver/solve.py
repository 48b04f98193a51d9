"""finetune and evaluate in one go, without a campaign."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from hzlib import devices
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.model.emit import batches
from hzlib.network.block_state import BlockTree
from hzlib.progress import counted, heartbeat, start_logging
from hzlib.solver.evaluate import check_sites, evaluate
from hzlib.solver.family import Model, check_points, is_family
from hzlib.solver.finetune import finetune
from hzlib.solver.following import follow
from hzlib.solver.levels import check_levels
from hzlib.solver.projection import check_projection
from hzlib.solver.resuming import Checkpoints
from hzlib.solver.zero_shot import check_zero_shot, zero_shot
from hzlib.store.results import Result, failure
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.lines import check_along, lines
from hzlib.workers import Failure, in_workers

# Systems with fewer amplitudes than this in all are solved before a worker has started.
_WORTH_WORKERS = 2**17
log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    """How to solve each of many systems.

    `checkpoints` takes a system and the first one solved of its line, and gives its saved states.
    """

    refinement: FinetuneSettings
    evaluation: EvaluateSettings
    seed: int = 0
    model: "Model | None" = None
    checkpoints: Callable[[Hamiltonian, Hamiltonian], Checkpoints] | None = None

    def __call__(self, line: Sequence[Hamiltonian]) -> list[Result]:
        """The results of one system, of a sweep's points that follow each other, or of a batch."""
        results: dict[int, Result] = {}
        settings, emitted = self.refinement, None
        if settings.max_sweeps == 0 and not is_family(self.model):
            emitted = zero_shot(line, settings, self.model)

        def solved(row: int, start: BlockTree | None) -> BlockTree | None:
            system, first = line[row], line[next(iter(results), row)]
            saved = self.checkpoints(system, first) if self.checkpoints else None
            with heartbeat(system.tag):
                state = (
                    emitted[row]
                    if emitted
                    else finetune(
                        system,
                        settings,
                        seed=self.seed,
                        model=self.model,
                        checkpoints=saved,
                        start=start,
                    )
                )
                if saved is not None:
                    saved.save(settings, state)
                results[row] = evaluate(system, state, self.evaluation, seed=self.seed)
            return state.state if settings.along else None

        columns = follow(line, self.refinement.along, solved)
        return [results[row].with_columns(added) for row, added in enumerate(columns)]


def solve_all(systems: Sequence[Hamiltonian], request: Request) -> Iterator[Result]:
    """The results in the order of `systems`, found on all cores.

    Among several systems, one that cannot be solved gets a row with `error`.
    """
    for system in systems:
        check_levels(system.in_sector(request.refinement.sz), request.refinement)
        check_projection(system.in_sector(request.refinement.sz), request.refinement)
        if is_family(request.model):
            check_points([system], request.refinement, request.model)
        else:
            check_zero_shot(system.in_sector(request.refinement.sz), request.refinement)
        check_sites(system, request.evaluation)
    check_along(systems, request.refinement.along)
    if len(systems) == 1:
        yield from request(systems)
        return
    groups = [sorted(line) for line in lines(systems, request.refinement.along)]
    emits = request.refinement.max_sweeps == 0 and not is_family(request.model)
    if emits and request.refinement.along is None:
        groups = list(batches(systems))
    outcomes = _outcomes([[systems[row] for row in group] for group in groups], request)
    finished: dict[int, Result] = {}
    printed = 0
    for index, outcome in counted(outcomes, "solve", len(groups)):
        if isinstance(outcome, Failure):
            outcome = [failure(systems[row], outcome.reason) for row in groups[index]]
        finished.update(zip(groups[index], outcome, strict=True))
        while printed in finished:
            yield finished.pop(printed)
            printed += 1


def _prepare_worker(shows_progress: bool) -> None:
    if shows_progress:
        start_logging(None)


def _outcomes(
    groups: Sequence[Sequence[Hamiltonian]], request: Request
) -> Iterator[tuple[int, list[Result] | Failure]]:
    cores = devices.available_cores()
    amplitudes = sum(2 ** min(max(system.n_sites, 12), 20) for group in groups for system in group)
    if min(cores, len(groups)) > 1 and amplitudes > _WORTH_WORKERS:
        prepare = partial(_prepare_worker, log.isEnabledFor(logging.INFO))
        yield from in_workers(request, groups, cores=cores, prepare=prepare)
        return
    for index, group in enumerate(groups):
        try:
            yield index, request(group)
        except HzlibError as error:
            yield index, Failure(str(error))
