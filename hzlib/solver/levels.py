"""Which method finds a system's lowest levels."""

import dataclasses
from collections.abc import Callable

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.result import RefinedState
from hzlib.ed.exact import check_count
from hzlib.levels.classical import Ising, is_classical
from hzlib.levels.exact import cheap_diagonalisation
from hzlib.levels.state import Levels, as_levels
from hzlib.levels.sweeps import swept_levels
from hzlib.systems.conserved import conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import within
from hzlib.systems.spectrum import check_total_spin


def check_levels(system: Hamiltonian, settings: FinetuneSettings) -> None:
    """Refuse more levels than there are, and a total spin that no state has."""
    check_count(system, settings.states)
    if settings.total_spin is not None:
        with within(system.tag):
            check_total_spin(system, conserved(system), settings.total_spin)


def lowest_levels(
    system: Hamiltonian,
    settings: FinetuneSettings,
    plain: Callable[[float], RefinedState],
    seed: int,
) -> Levels:
    """`plain` sweeps for the lowest state, for at most so many seconds."""
    ising = Ising(system) if settings.total_spin is None and is_classical(system) else None
    narrow = ising is not None and ising.order is not None
    # Sweeps find one multiplet sooner than all but the smallest diagonalisation does.
    seconds = 1.0 if settings.states == 1 else None
    exact = None if narrow else cheap_diagonalisation(system, settings, seconds)
    if found := exact and exact.unless_stalled():
        return found
    if ising is not None:
        return ising.levels(plain(settings.seconds), settings.states)
    ground = plain(settings.seconds * min(1, 1.5 / settings.states))
    if settings.states == 1:
        return dataclasses.replace(as_levels(system, ground), chosen=True)
    return swept_levels(system, ground, settings, seed)
