"""finetune with `symmetry`: a plain tree for the bound, then the projected state if it is lower."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import blas_threads
from hzlib.dmrg.outcomes import BUDGETS
from hzlib.dmrg.product import classical_axes
from hzlib.errors import HzlibError
from hzlib.solver.resuming import Checkpoints, earlier_state
from hzlib.store.projections import Projection
from hzlib.store.states import RefinedState, Stage
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.course import compile_seconds, course_for
from hzlib.vmc.estimates import is_settled
from hzlib.vmc.group import Symmetries, symmetries_of

MOST_SITES = 256
# After the plain tree's share of the time and this one, the projection must be ahead of the sweeps.
_PROBATION = 0.27
# Sweeps with less than this to gain, for each site and in H's scale, are left to finish.
_SMALL_GAIN = 1e-6
# Of the energy. A larger forecast comes from sweeps that have hardly begun, and means nothing.
_LARGEST_GAIN = 0.005
_SECONDS_BETWEEN_SAVES = 10.0
log = logging.getLogger(__name__)

Plain = Callable[[float, RefinedState | None], RefinedState]
"""The plain refinement until so many seconds in all, going on from a state of its own."""


def check_projection(system: Hamiltonian, settings: FinetuneSettings) -> Symmetries | None:
    """Refuse a sector that the system lacks. Returns the symmetries, if they had to be found."""
    if not settings.fixes_sector:
        return None
    if not 2 <= system.n_sites <= MOST_SITES:
        raise HzlibError(
            f"{system.tag}: a sector can be chosen for 2 to {MOST_SITES} sites, not for "
            f"{system.n_sites}. Leave out `sector` and `momentum`."
        )
    symmetries, downs = symmetries_of(system, settings.momentum), _downs(system)
    counts = {1: [0], 2: [0, 1]}.get(symmetries.modulus, [system.n_sites // 2])
    last = symmetries.sectors(counts[-1] if downs is None else downs)[-1].number
    if (settings.sector or 0) > last:
        raise HzlibError(
            f"{system.tag}: there is no sector {settings.sector}. Its "
            f"{len(symmetries.permutations)} site permutations and its π rotations have the "
            f"one-dimensional sectors 0 to {last}; choose one of them."
        )
    return symmetries


def projected(
    system: Hamiltonian,
    settings: FinetuneSettings,
    plain: Plain,
    seed: int,
    checkpoints: Checkpoints | None,
) -> RefinedState:
    """The projected state, or the plain one with a sentence on why."""
    clock = Clock.start(settings.seconds)
    symmetries = check_projection(system, settings)
    if symmetries is None:
        if reason := _unsuited(system, settings):
            return _noted(plain(settings.seconds, None), reason)
        symmetries = symmetries_of(system)
        if len(symmetries.permutations) == 1:
            reason = "no permutation of the sites leaves the couplings unchanged"
            return _noted(plain(settings.seconds, None), reason)

    share, earlier = _plain_share(symmetries, settings), earlier_state(checkpoints, settings)
    if earlier and _is_over(earlier, settings):
        return earlier
    if earlier is None or earlier.projection is None:
        earlier, bound = None, plain(share * settings.seconds, None)
    else:
        bound, clock = earlier, Clock.start(settings.seconds, earlier.seconds)
    bound = dataclasses.replace(bound, site_permutations=len(symmetries.permutations))
    if bound.converged and not (settings.fixes_sector or earlier):
        return _noted(bound, "the plain tree has converged")

    cut_short = any(BUDGETS["time"] in warning for warning in bound.warnings)
    growing = cut_short and bound.bond_dimension < (settings.max_bond or np.inf)
    gain = _gain_to_come(bound.stages, share) if growing else 0.0
    gain = min(gain, _LARGEST_GAIN * abs(bound.energy - system.offset))
    state, reason = None, "the plain tree was close to converging"
    if settings.fixes_sector or not 0 < gain < _SMALL_GAIN * system.n_sites * system.scale:
        state = _searched(system, settings, symmetries, bound, gain, clock, seed, checkpoints)
        reason = "the projected state did not get below the plain tree"
    if state is None:
        bound = dataclasses.replace(bound, projection=None, seconds=clock.elapsed)
        if cut_short:
            bound = dataclasses.replace(
                plain(settings.seconds, bound), site_permutations=bound.site_permutations
            )
        state = _noted(bound, reason)
    if checkpoints is not None:
        checkpoints.save(settings, state)
    return state


def _searched(
    system: Hamiltonian,
    settings: FinetuneSettings,
    symmetries: Symmetries,
    bound: RefinedState,
    gain: float,
    clock: Clock,
    seed: int,
    checkpoints: Checkpoints | None,
) -> RefinedState | None:
    """None if the plain tree wins. It always loses to a sector that the user has chosen."""
    from hzlib.vmc.solver import Search
    from hzlib.vmc.walkers import local_mesh, on_cpu

    mesh = local_mesh(blas_threads())
    course = course_for(symmetries, settings, mesh.size, not on_cpu(mesh))
    search = Search(symmetries, settings, _downs(system), clock, mesh, course, seed)
    to_beat = np.inf if settings.fixes_sector else (bound.energy - system.offset) / system.scale
    due = time.monotonic() + _SECONDS_BETWEEN_SAVES
    probation = _plain_share(symmetries, settings) + _PROBATION

    def holding(projection: Projection) -> RefinedState:
        done = bool(
            projection.estimate and is_settled(projection.estimate.variance, system.n_sites)
        )
        reason = "time" if len(projection.history) < search.steps else "sweeps"
        warnings = () if done else (f"Not converged: {BUDGETS[reason]}.",)
        return dataclasses.replace(
            bound, projection=projection, seconds=clock.elapsed, converged=done, warnings=warnings
        )

    def report(projection: Projection, gone: float) -> bool:
        nonlocal due
        energies = projection.history[-max(4, len(projection.history) // 8) :, 1]
        energies = energies[np.isfinite(energies)]
        recent = float(energies.mean()) if len(energies) else math.nan
        if time.monotonic() > due:
            numbers = len(projection.history), system.offset + system.scale * recent, clock.elapsed
            log.info("%s: projected, step %d, energy about %.8g, %.0f s", system.tag, *numbers)
            if checkpoints is not None:
                checkpoints.save(settings, holding(projection))
            due = time.monotonic() + _SECONDS_BETWEEN_SAVES
        # Later on, too little time would be left for the sweeps to do better.
        if not probation <= gone < probation + 0.1 or len(energies) < 4:
            return True
        return recent - 2 * energies.std() / len(energies) ** 0.5 < to_beat - gain / system.scale

    try:
        found = search.optimised(bound.projection or search.begin(), report)
    except HzlibError as error:
        raise HzlibError(f"{system.tag}: {error}") from None
    if found is None or found.estimate is None:
        return None
    return holding(found) if found.estimate.energy + found.estimate.error < to_beat else None


def _plain_share(symmetries: Symmetries, settings: FinetuneSettings) -> float:
    """A small group, as open edges leave, gains little, and the sweeps may well win."""
    small = 2 * len(symmetries.permutations) < symmetries.system.n_sites
    return 0.4 if small and not settings.fixes_sector else 0.08


def _gain_to_come(stages: Sequence[Stage], share: float) -> float:
    """What sweeps that had `share` of the time would gain in all of it, by geometric steps."""
    if len(stages) < 3:
        return 0.0
    _, energies, seconds = np.array(stages).T
    early, middle, late = np.interp(
        np.log(seconds[-1] * share ** np.array([1, 0.5, 0])), np.log(seconds + 1e-9), energies
    )
    # The first sweeps gain much, and say little. So the error is taken to fall at least as 1 / t.
    ratio = min((middle - late) / max(early - middle, 1e-300), share**0.5)
    return float((middle - late) * (ratio + ratio**2))


def _downs(system: Hamiltonian) -> int | None:
    return None if system.sz is None else round(system.n_sites / 2 - system.sz)


def _unsuited(system: Hamiltonian, settings: FinetuneSettings) -> str | None:
    if system.n_sites > MOST_SITES:
        return f"projection gains too little above {MOST_SITES} sites"
    if classical_axes(system) is not None:
        return "the Hamiltonian is classical"
    if settings.seconds < (least := compile_seconds(system.n_sites) + 3):
        return f"it needs `seconds` of at least {math.ceil(least)} at this size"
    return None


def _noted(state: RefinedState, reason: str) -> RefinedState:
    note = f"Symmetry was not used, since {reason}. This is the plain refinement."
    return dataclasses.replace(state, warnings=(*state.warnings, note))


def _is_over(state: RefinedState, settings: FinetuneSettings) -> bool:
    measured = state.projection is None or state.projection.estimate is not None
    return measured and (state.converged or state.seconds >= 0.95 * settings.seconds)
