"""The ground states of a magnetisation curve: by diagonalisation, or else by the solver."""

import dataclasses

import numpy as np
from jaxtyping import Float

from hzlib.ed.exact import feasible
from hzlib.ed.levels import Search
from hzlib.experiments.common import Run
from hzlib.systems.hamiltonian import Hamiltonian

# Of the couplings: a field that picks among ground states, and moves ⟨S⟩ by about as much.
_NUDGE = 1e-9


@dataclasses.dataclass
class GroundStates:
    """Each request has a `share` of the time that is left, and is NaN if there is none."""

    max_bond: int | None
    run: Run
    method: str = "exact"

    def energy(self, system: Hamiltonian, share: float) -> Float[np.ndarray, " 2"]:
        """The lowest energy in the system's sector, and its error."""
        if (found := self.run.notes.get(key := f"energy {system.fingerprint}")) is None:
            if self.run.clock.expired() and abs(system.sz or 0) < system.spins.sum():
                return np.full(2, np.nan)
            found = self.run.notes[key] = np.array([self._search(system).lowest_energy(), 0])
        return found

    def spins(
        self, system: Hamiltonian, probe: Float[np.ndarray, "sites 3"], share: float
    ) -> Float[np.ndarray, "2 sites 3"]:
        """⟨S_i⟩ and its error, in the ground state that a little more of `probe` picks."""
        system = dataclasses.replace(system, field=system.field + _NUDGE * system.scale * probe)
        if (found := self.run.notes.get(key := f"spins {system.fingerprint}")) is None:
            if self.run.clock.expired():
                return np.full((2, system.n_sites, 3), np.nan)
            spectrum = self._search(system).spectrum()
            ground = spectrum.levels[: spectrum.degeneracy]
            spins = np.mean([level.state().spin() for level in ground], axis=0)
            found = self.run.notes[key] = np.array([spins, 0 * spins])
        return found

    def _search(self, system: Hamiltonian) -> Search:
        return feasible(system, 1, labelled=False)
