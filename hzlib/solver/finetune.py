"""One system's best state: from the model, a neighbour or a saved state, refined within budgets."""

import dataclasses
import logging
import time
from collections.abc import Callable

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.result import RefinedState, Stage
from hzlib.dmrg.solver import gains_from_an_entrant, refine, with_entrant
from hzlib.errors import HzlibError
from hzlib.levels.state import Levels
from hzlib.model.weights import Weights
from hzlib.network.block_state import BlockTree
from hzlib.network.block_state import plain as without_symmetry
from hzlib.solver.family import Model, from_family, is_family
from hzlib.solver.levels import check_levels, lowest_levels
from hzlib.solver.projection import projected
from hzlib.solver.resuming import Checkpoints, earlier_state
from hzlib.solver.zero_shot import check_zero_shot, contestant, zero_shot
from hzlib.store.states import AnyState
from hzlib.systems.hamiltonian import Hamiltonian

# Runs shorter than this, in seconds, show no progress and save no stage before their end.
_QUIET = 2.0
log = logging.getLogger(__name__)


def finetune(
    system: Hamiltonian,
    settings: FinetuneSettings,
    *,
    seed: int = 0,
    model: "Model | None" = None,
    checkpoints: Checkpoints | None = None,
    start: BlockTree | None = None,
) -> AnyState:
    """The best state that the budgets allow.

    The tree of `model`, by default the shipped one, is a contestant, or with `max_sweeps` = 0 the
    result. A run goes on from a state in `checkpoints` if one suits, and else from `start`, on
    that state's shape. A family's model gives the start, or the result, by itself.
    """
    system = system.in_sector(settings.sz)
    check_levels(system, settings)
    if is_family(model):
        return from_family(system, settings, model, seed, checkpoints, finetune)

    def plain(seconds: float, begun: RefinedState | None = None) -> RefinedState:
        own = settings.model_copy(update={"symmetry": False, "states": 1, "seconds": seconds})
        if begun is None:
            return _plain(system, own, seed, model, checkpoints, start)
        return _refined(system, own, seed, None, checkpoints, None, begun)

    if settings.symmetry:
        return projected(system, settings, plain, seed, checkpoints)
    if settings.states == 1 and settings.total_spin is None:
        return plain(settings.seconds)
    check_zero_shot(system, settings)
    earlier = earlier_state(checkpoints, settings)
    if isinstance(earlier, Levels) and (earlier.converged or earlier.seconds >= settings.seconds):
        return earlier
    return lowest_levels(system, settings, plain, seed)


def _plain(
    system: Hamiltonian,
    settings: FinetuneSettings,
    seed: int,
    model: Weights | None,
    checkpoints: Checkpoints | None,
    start: BlockTree | None,
) -> RefinedState:
    if start is not None and start.n_sites != system.n_sites:
        raise HzlibError(
            f"{system.tag}: the start has {start.n_sites} sites and the system {system.n_sites}."
        )
    if start and start.dimensions[: start.n_sites] != [site.dimension for site in system.sites]:
        raise HzlibError(f"{system.tag}: the start has other spins than the system.")
    if settings.max_sweeps == 0 and (model or start is None):
        return zero_shot([system], settings, model)[0]
    earlier = earlier_state(checkpoints, settings)
    assert earlier is None or isinstance(earlier, RefinedState)
    return _refined(system, settings, seed, model, checkpoints, start, earlier)


def _refined(
    system: Hamiltonian,
    settings: FinetuneSettings,
    seed: int,
    model: Weights | None,
    checkpoints: Checkpoints | None,
    start: BlockTree | None,
    earlier: RefinedState | None,
) -> RefinedState:
    entrants, model_energy = {}, earlier.model_energy if earlier else None
    began = time.monotonic()
    model_first = bool(model or earlier) or gains_from_an_entrant(system, settings)
    if model_first and model_energy is None and (emitted := contestant(system, settings, model)):
        entrants["model"], model_energy = without_symmetry(emitted.tree), emitted.energy
    # A large system's model may take longer than a short budget, which must leave time to sweep.
    spent = min(time.monotonic() - began, 0.2 * settings.seconds)
    if earlier is not None:
        if earlier.converged or earlier.seconds >= settings.seconds:
            return dataclasses.replace(earlier, model_energy=model_energy)
        entrants = {earlier.shape: earlier.state}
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
        log.info("%s: χ = %d, energy %.12g, %.0f s", system.tag, *stage[:3])
        if checkpoints is not None and (now := time.monotonic()) > due:
            checkpoints.save(settings, completed(build()))
            # Saving takes a twentieth of the time at most.
            due = now + 20 * (time.monotonic() - now)

    state = refine(
        system,
        settings,
        seed=seed,
        entrants=entrants,
        keep_shape=earlier is not None or start is not None,
        spent=earlier.seconds if earlier else spent,
        report=report,
    )
    if not model_first and (emitted := contestant(system, settings, None)):
        state, model_energy = with_entrant(state, "model", *emitted), emitted.energy
    state = completed(state)
    if checkpoints is not None:
        checkpoints.save(settings, state)
    return state
