"""The finetune rule for one system: read the model and earlier stages, refine, save the stages."""

import dataclasses
import logging
import time
from collections.abc import Callable
from pathlib import Path

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.levels import check_request
from hzlib.dmrg.solver import refine
from hzlib.errors import HzlibError
from hzlib.network.state import Tree
from hzlib.solver.projection import projected
from hzlib.solver.resuming import saved_state
from hzlib.solver.zero_shot import contestant, zero_shot
from hzlib.store.states import RefinedState, Stage, save_state
from hzlib.systems.hamiltonian import Hamiltonian

# Runs shorter than this, in seconds, show no progress and save no stage before their end.
_QUIET = 2.0
log = logging.getLogger(__name__)


def finetune(
    system: Hamiltonian,
    settings: FinetuneSettings,
    *,
    seed: int = 0,
    model: Path | None = None,
    checkpoint: Path | None = None,
    start: Tree | None = None,
) -> RefinedState:
    """The best state that the budgets allow.

    The tree of `model`, by default the shipped one, is a contestant, or with `max_sweeps` = 0 the
    result. A run goes on from the state in `checkpoint` if there is one, and else from `start`, on
    that state's shape.
    """
    system = system.in_sector(settings.sz)
    if settings.symmetry:

        def plain(seconds: float, begun: RefinedState | None) -> RefinedState:
            own = settings.model_copy(update={"symmetry": False, "seconds": seconds})
            if begun is None:
                return finetune(
                    system, own, seed=seed, model=model, checkpoint=checkpoint, start=start
                )
            return _refined(system, own, seed, None, checkpoint, None, begun)

        return projected(system, settings, plain, seed, checkpoint)
    check_request(system, settings)
    if start is not None and start.n_sites != system.n_sites:
        raise HzlibError(
            f"{system.tag}: the start has {start.n_sites} sites and the system {system.n_sites}."
        )
    if settings.max_sweeps == 0 and (model or start is None):
        return zero_shot([system], settings, model)[0]
    earlier = _earlier_state(checkpoint, system, settings)
    return _refined(system, settings, seed, model, checkpoint, start, earlier)


def _refined(
    system: Hamiltonian,
    settings: FinetuneSettings,
    seed: int,
    model: Path | None,
    checkpoint: Path | None,
    start: Tree | None,
    earlier: RefinedState | None,
) -> RefinedState:
    entrants, model_energy = {}, earlier.model_energy if earlier else None
    began = time.monotonic()
    if model_energy is None and (emitted := contestant(system, settings, model)):
        entrants["model"], model_energy = emitted
    # A large system's model may take longer than a short budget, which must leave time to sweep.
    spent = min(time.monotonic() - began, 0.2 * settings.seconds)
    if earlier is not None:
        if earlier.converged or earlier.seconds >= settings.seconds:
            return dataclasses.replace(earlier, model_energy=model_energy)
        entrants = {earlier.shape: earlier.tree}
    elif start is not None:
        entrants = {"start": start}

    def completed(state: RefinedState) -> RefinedState:
        before = earlier.stages if earlier else ()
        kept = (one for one in before if one.bond_dimension < state.stages[0].bond_dimension)
        return dataclasses.replace(state, stages=(*kept, *state.stages), model_energy=model_energy)

    due = 0.0

    def report(build: Callable[[], RefinedState], stage: Stage) -> None:
        nonlocal due
        if stage.seconds < _QUIET:
            return
        log.info("%s: χ = %d, energy %.12g, %.0f s", system.tag, *stage)
        if checkpoint is not None and (now := time.monotonic()) > due:
            save_state(checkpoint, completed(build()))
            due = now + 20 * (
                time.monotonic() - now
            )  # saving takes a twentieth of the time at most

    state = refine(
        system,
        settings,
        seed=seed,
        entrants=entrants,
        keep_shape=earlier is not None or start is not None,
        spent=earlier.seconds if earlier else spent,
        report=report,
    )
    state = completed(state)
    if checkpoint is not None:
        save_state(checkpoint, state)
    return state


def _earlier_state(
    checkpoint: Path | None, system: Hamiltonian, settings: FinetuneSettings
) -> RefinedState | None:
    state = saved_state(checkpoint, system, settings)
    if state is not None and max(len(state.energies), 1) != settings.states:
        return dataclasses.replace(state, converged=False, seconds=0.0)
    return state
