"""Spectra of a ground state |0⟩ from the Lanczos recurrence of A|0⟩, where A = Σ_j w_j S_j^a.

The poles of its quadrature stand for the levels E_n and their weights |⟨n|A|0⟩|².
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Inexact

from hzlib.clock import Clock
from hzlib.ed.basis import Space
from hzlib.ed.operators import operator_of
from hzlib.ed.quadrature import Coefficients, poles, run_until, shortened
from hzlib.ed.tables import origins, tables_of
from hzlib.systems.hamiltonian import Hamiltonian

_SINGLE_PRECISION_UP_TO = 2000  # ‖H‖ / σ


def excited(
    system: Hamiltonian,
    vector: Inexact[np.ndarray, " states"],
    weights: Inexact[np.ndarray, "operators sites"],
    axis: int,
) -> Inexact[np.ndarray, "operators states"]:
    """A|vector⟩ for each row of weights, but for a phase."""
    matrices = [site.operators[axis] * (1j if axis == 1 else 1) for site in system.sites]
    states = np.zeros((len(weights), len(vector)), np.result_type(vector, weights))
    before = 1
    for matrix, column in zip(matrices, weights.T, strict=True):
        moved = (matrix.real @ vector.reshape(before, len(matrix), -1)).ravel()
        for state, weight in zip(states, column, strict=True):
            state += weight * moved
        before *= len(matrix)
    return states


class Recurrences:
    """Runs a normalised system's recurrences in the sectors that their starts touch."""

    def __init__(self, system: Hamiltonian, conserves_sz: bool, devices: Sequence[Any]) -> None:
        self.dimensions, self.devices = [site.dimension for site in system.sites], devices
        self.modulus = round(2 * system.spins.sum()) + 1 if conserves_sz else 1
        self.operator = operator_of(system).conserving(self.modulus)
        self._charges = np.zeros(1, np.int16)
        for size in self.dimensions:
            self._charges = np.add.outer(self._charges, np.arange(size, dtype=np.int16)).ravel()
        self._charges %= self.modulus

    def run(
        self,
        starts: Inexact[np.ndarray, "vectors states"],
        broadening: float,
        tolerance: float,
        clock: Clock,
    ) -> tuple[Coefficients, bool]:
        """Until each broadened spectrum changes by less than `tolerance` × its own peak."""
        from hzlib.ed.matrix_free import chunk_for, recurrence

        shares = np.bincount(self._charges, sum(np.abs(start) ** 2 for start in starts))
        charges = np.flatnonzero(shares >= 1e-20 * shares.max())
        order = range(len(self.dimensions))
        spaces = [Space(self.dimensions, order, self.modulus, int(charge)) for charge in charges]
        places = origins(spaces)
        tables = tables_of(self.operator, spaces, chunk_for(self.devices, len(places)))
        devices = self.devices[: len(starts)]
        padded = np.zeros(
            (*tables.row.shape, len(starts) - len(starts) % -len(devices)), starts.dtype
        )
        padded[tables.is_state, : len(starts)] = starts.T[places]
        double = tolerance < 1e-5 or self.operator.bound > _SINGLE_PRECISION_UP_TO * broadening
        steps = (
            one[..., : len(starts)] for one in recurrence(tables, padded, devices, double=double)
        )
        del padded

        def has_converged(coefficients: Coefficients) -> bool:
            for vector in coefficients[:, None]:
                now, before = poles(vector), poles(shortened(vector))
                at = np.append(now.energies, before.energies)
                one, other = (broadened(*found, at, broadening) for found in (now, before))
                if np.abs(one - other).max() > tolerance * one.max() + 1e-20:
                    return False
            return True

        return run_until(steps, has_converged, clock)


def broadened(
    energies: Float[np.ndarray, "vectors ..."],
    weights: Float[np.ndarray, "vectors ..."],
    omega: Float[np.ndarray, " omega"],
    broadening: float,
) -> Float[np.ndarray, "vectors omega"]:
    """Σ_n weights[n] g(ω − energies[n]), for the normalised Gaussian g."""
    rows = (
        own[own != 0] @ np.exp(-0.5 * ((omega - levels[own != 0, None]) / broadening) ** 2)
        for levels, own in zip(energies, weights, strict=True)
    )
    return np.array(list(rows)) / (broadening * np.sqrt(2 * np.pi))
