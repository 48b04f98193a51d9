"""Optimise a projection for as long as it promises to get below the plain tree."""

import logging
import math
import time
from collections.abc import Callable

import numpy as np

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import blas_threads
from hzlib.dmrg.outcomes import BUDGETS
from hzlib.errors import HzlibError
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.group import Symmetries
from hzlib.vmc.prospects import down_spins, plain_share
from hzlib.vmc.sampler import local_mesh, on_cpu
from hzlib.vmc.schedule import schedule_for
from hzlib.vmc.solver import Search
from hzlib.vmc.state import Plain, ProjectedState, Projection
from hzlib.vmc.statistics import is_settled

# After the plain tree's share of the time and this one, the projection must be ahead of the sweeps.
_PROBATION = 0.27
_SECONDS_BETWEEN_SAVES = 10.0
_NOT_ALL_RACED = (
    "Not converged: the time ran out before the race of sectors was decided, so another may hold "
    "a lower state; raise `seconds`."
)
log = logging.getLogger(__name__)


def attempt(
    system: Hamiltonian,
    settings: FinetuneSettings,
    symmetries: Symmetries,
    plain: Plain,
    *,
    begun: Projection | None,
    gain: float,
    clock: Clock,
    seed: int,
    save: Callable[[ProjectedState[Plain]], None],
) -> ProjectedState[Plain] | None:
    """None if the plain tree wins, given the `gain` that more sweeps would bring it.

    It always loses to a sector that the user has chosen. `save` is called now and then.
    """
    mesh = local_mesh(blas_threads())
    schedule = schedule_for(symmetries, settings, mesh.size, not on_cpu(mesh))
    search = Search(symmetries, settings, down_spins(system), clock, mesh, schedule, seed)
    to_beat = np.inf if settings.fixes_sector else (plain.energy - system.offset) / system.scale
    due = time.monotonic() + _SECONDS_BETWEEN_SAVES
    probation = plain_share(symmetries, settings) + _PROBATION

    def holding(projection: Projection) -> ProjectedState[Plain]:
        done = bool(
            projection.estimate and is_settled(projection.estimate.variance, system.n_sites)
        )
        reason = "time" if len(projection.history) < search.steps else "sweeps"
        warnings: tuple[str, ...] = () if done else (f"Not converged: {BUDGETS[reason]}.",)
        # An eigenstate's zero variance does not show that it is the lowest.
        if not projection.raced_all and (done or settings.fixes_sector):
            done, warnings = False, (*warnings, _NOT_ALL_RACED)
        return ProjectedState(plain, projection, clock.elapsed, done, warnings)

    def report(projection: Projection, gone: float) -> bool:
        nonlocal due
        energies = projection.history[-max(4, len(projection.history) // 8) :, 1]
        energies = energies[np.isfinite(energies)]
        recent = float(energies.mean()) if len(energies) else math.nan
        if time.monotonic() > due:
            numbers = len(projection.history), system.offset + system.scale * recent, clock.elapsed
            log.info("%s: projected, step %d, energy about %.8g, %.0f s", system.tag, *numbers)
            save(holding(projection))
            due = time.monotonic() + _SECONDS_BETWEEN_SAVES
        # Later on, too little time would be left for the sweeps to do better.
        if not probation <= gone < probation + 0.1 or len(energies) < 4:
            return True
        return recent - 2 * energies.std() / len(energies) ** 0.5 < to_beat - gain / system.scale

    try:
        found = search.optimised(begun or search.begin(), report)
    except HzlibError as error:
        raise HzlibError(f"{system.tag}: {error}") from None
    if found is None or found.estimate is None:
        return None
    return holding(found) if found.estimate.mean + found.estimate.error < to_beat else None
