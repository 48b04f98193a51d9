"""Levels beyond the reach of diagonalisation."""

import dataclasses

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.result import RefinedState
from hzlib.levels.state import Levels, as_levels
from hzlib.systems.hamiltonian import Hamiltonian


def swept_levels(
    system: Hamiltonian, ground: RefinedState, settings: FinetuneSettings, seed: int
) -> Levels:
    """Only the lowest one."""
    levels = dataclasses.replace(as_levels(system, ground), chosen=settings.total_spin is not None)
    if settings.states == 1:
        return levels
    note = "Not converged: the excited states were not found."
    return dataclasses.replace(levels, converged=False, warnings=(*levels.warnings, note))
