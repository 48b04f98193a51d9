"""finetune with `symmetry`: a plain tree for the bound, then the projected state if it is lower."""

import dataclasses
from collections.abc import Callable

import numpy as np

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.outcomes import BUDGETS
from hzlib.dmrg.result import RefinedState
from hzlib.levels.classical import is_classical
from hzlib.levels.exact import Diagonalisation, cheap_diagonalisation, diagonalisation
from hzlib.levels.sectors import in_lowest_sector
from hzlib.solver.resuming import Checkpoints, earlier_state
from hzlib.store.states import AnyState
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.group import Symmetries, symmetries_of
from hzlib.vmc.prospects import check_projection, gain_to_come, plain_share, unsuited
from hzlib.vmc.state import ProjectedState

# Sweeps with less than this to gain, for each site and in H's scale, are left to finish.
_SMALL_GAIN = 1e-6
# Of the energy. A larger forecast comes from sweeps that have hardly begun, and means nothing.
_LARGEST_GAIN = 0.005
_BOUND_SHARE = 0.08  # of the time, for the plain tree beside an exact state

Sweeps = Callable[[float, RefinedState | None], RefinedState]
"""The plain refinement until so many seconds in all, going on from a state of its own."""


def projected(
    system: Hamiltonian,
    settings: FinetuneSettings,
    plain: Sweeps,
    seed: int,
    checkpoints: Checkpoints | None,
) -> AnyState:
    """The projected state, or the plain one with a sentence on why."""
    clock = Clock.start(settings.seconds)
    symmetries = check_projection(system, settings)
    if exact := _by_diagonalisation(system, settings):
        return _diagonalised(exact, symmetries, plain)
    if symmetries is None:
        if reason := unsuited(system, settings):
            return _noted(plain(settings.seconds, None), reason)
        symmetries = symmetries_of(system)
        if len(symmetries.permutations) == 1:
            reason = "no permutation of the sites leaves the couplings unchanged"
            return _noted(plain(settings.seconds, None), reason)

    share, earlier = plain_share(symmetries, settings), earlier_state(checkpoints, settings)
    if earlier and _is_over(earlier, settings):
        return earlier
    if isinstance(earlier, ProjectedState):
        bound, begun = earlier.record, earlier.projection
        clock = Clock.start(settings.seconds, earlier.seconds)
    else:
        bound, begun = plain(share * settings.seconds, None), None
    bound = dataclasses.replace(bound, site_permutations=len(symmetries.permutations))
    if bound.converged and not (settings.fixes_sector or begun):
        return _noted(bound, "the plain tree has converged")

    cut_short = any(BUDGETS["time"] in warning for warning in bound.warnings)
    growing = cut_short and bound.bond_dimension < (settings.max_bond or np.inf)
    gain = gain_to_come(bound.stages, share) if growing else 0.0
    gain = min(gain, _LARGEST_GAIN * abs(bound.energy - system.offset))

    def save(state: AnyState) -> None:
        if checkpoints is not None:
            checkpoints.save(settings, state)

    state: AnyState | None = None
    reason = "the plain tree was close to converging"
    if settings.fixes_sector or not 0 < gain < _SMALL_GAIN * system.n_sites * system.scale:
        from hzlib.vmc.attempt import attempt

        given = system, settings, symmetries, bound
        state = attempt(*given, begun=begun, gain=gain, clock=clock, seed=seed, save=save)
        reason = "the projected state did not get below the plain tree"
    if state is None:
        bound = dataclasses.replace(bound, seconds=clock.elapsed)
        if cut_short:
            bound = dataclasses.replace(
                plain(settings.seconds, bound), site_permutations=bound.site_permutations
            )
        state = _noted(bound, reason)
    save(state)
    return state


def _by_diagonalisation(system: Hamiltonian, settings: FinetuneSettings) -> Diagonalisation | None:
    if settings.fixes_sector and not system.is_quadratic_spin_half:
        return diagonalisation(system, settings)
    wanted = settings.fixes_sector or not is_classical(system)
    return cheap_diagonalisation(system, settings) if wanted else None


def _diagonalised(exact: Diagonalisation, symmetries: Symmetries | None, plain: Sweeps) -> AnyState:
    system, settings = exact.system, exact.settings
    if symmetries is None and system.is_quadratic_spin_half and len(exact.parts) == 1:
        symmetries = symmetries_of(system)
    bound = plain(min(_BOUND_SHARE * settings.seconds, 1 + exact.seconds), None)
    found = in_lowest_sector(exact, symmetries, settings)
    columns, seconds = found.columns | {"tree_energy": bound.energy}, found.seconds + bound.seconds
    return dataclasses.replace(found, plain=bound, columns=columns, seconds=seconds)


def _noted(state: RefinedState, reason: str) -> RefinedState:
    note = f"Symmetry was not used, since {reason}. This is the plain refinement."
    return dataclasses.replace(state, warnings=(*state.warnings, note))


def _is_over(state: AnyState, settings: FinetuneSettings) -> bool:
    measured = not isinstance(state, ProjectedState) or state.projection.estimate is not None
    return measured and (state.converged or state.seconds >= 0.95 * settings.seconds)
