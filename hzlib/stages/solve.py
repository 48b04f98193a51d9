"""finetune and evaluate in one go, without a campaign."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.refine.solver import check_request
from hzlib.stages import runtime
from hzlib.stages.evaluate import check_sites, evaluate
from hzlib.stages.finetune import finetune
from hzlib.stages.workers import Failure, in_workers
from hzlib.store.digests import digest, file_digest
from hzlib.store.results import Result, failure
from hzlib.store.states import RefinedState
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tree.state import Tree

# Systems with fewer amplitudes than this in all are solved before a worker has started.
_WORTH_WORKERS = 2**17
log = logging.getLogger(__name__)


def solve(
    system: Hamiltonian,
    refinement: FinetuneSettings,
    evaluation: EvaluateSettings,
    *,
    seed: int = 0,
    model: Path | None = None,
    checkpoint: Path | None = None,
    start: Tree | None = None,
) -> tuple[RefinedState, Result]:
    """The refined state of one system, and what is measured on it."""
    check_sites(system, evaluation)
    state = finetune(system, refinement, seed=seed, model=model, checkpoint=checkpoint, start=start)
    return state, evaluate(system, state, evaluation, seed=seed)


@dataclasses.dataclass(frozen=True)
class Request:
    """How to solve each of many systems. Their states are kept in the folder `states`."""

    refinement: FinetuneSettings
    evaluation: EvaluateSettings
    seed: int = 0
    model: Path | None = None
    states: Path | None = None

    def __call__(self, system: Hamiltonian) -> Result:
        checkpoint = None
        if self.states is not None:
            model = file_digest(self.model) if self.model else None
            key = digest(system.fingerprint, self.refinement.method, self.seed, model)
            checkpoint = self.states / f"{key}.h5"
        options = {"seed": self.seed, "model": self.model, "checkpoint": checkpoint}
        return solve(system, self.refinement, self.evaluation, **options)[1]  # type: ignore[arg-type]


def solve_all(systems: Sequence[Hamiltonian], request: Request) -> Iterator[Result]:
    """The results in the order of `systems`, found on all cores.

    Among several systems, one that cannot be solved gets a row with `error`.
    """
    for system in systems:
        check_request(system.in_sector(request.refinement.sz), request.refinement)
        check_sites(system, request.evaluation)
    if len(systems) == 1:
        yield request(systems[0])
        return
    finished: dict[int, Result] = {}
    printed = 0
    for index, outcome in _outcomes(systems, request):
        failed = isinstance(outcome, Failure)
        finished[index] = failure(systems[index], outcome.reason) if failed else outcome
        while printed in finished:
            yield finished.pop(printed)
            printed += 1


def _outcomes(
    systems: Sequence[Hamiltonian], request: Request
) -> Iterator[tuple[int, Result | Failure]]:
    cores = runtime.available_cores()
    amplitudes = sum(2 ** min(max(system.n_sites, 12), 20) for system in systems)
    if cores > 1 and amplitudes > _WORTH_WORKERS:
        prepare = partial(runtime.start_logging, None) if log.isEnabledFor(logging.INFO) else bool
        yield from in_workers(request, systems, workers=cores, cores=cores, prepare=prepare)
        return
    for index, system in enumerate(systems):
        try:
            yield index, request(system)
        except HzlibError as error:
            yield index, Failure(str(error))
