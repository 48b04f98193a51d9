"""Levels beyond the reach of diagonalisation."""

import numpy as np

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import available_memory, blas_threads, using_threads
from hzlib.dmrg.climb import Terms
from hzlib.dmrg.levels import with_excited_states
from hzlib.errors import HzlibError
from hzlib.levels.state import Levels, as_levels
from hzlib.store.states import RefinedState
from hzlib.systems.hamiltonian import Hamiltonian


def swept_levels(
    system: Hamiltonian, ground: RefinedState, settings: FinetuneSettings, seed: int
) -> Levels:
    """Each level minimises H + penalty × Σ |lower⟩⟨lower|."""
    if settings.total_spin is not None:
        raise HzlibError(f"{system.tag}: `total_spin` needs a system small enough to diagonalise.")
    clock, rng = Clock.start(settings.seconds, ground.seconds), np.random.default_rng(seed)
    terms = Terms(settings, clock, rng, 0.8 * available_memory(), blas_threads())
    with using_threads(1):
        return as_levels(system, with_excited_states(system, ground, terms))
