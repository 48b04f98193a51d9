"""A site's spin and its operators. Index 0 is m = +s, and m falls from there."""

import dataclasses
from functools import cache

import numpy as np
from jaxtyping import Complex


@dataclasses.dataclass(frozen=True)
class Site:
    """A spin s with its 2s + 1 states."""

    spin: float = 0.5

    @property
    def dimension(self) -> int:
        return round(2 * self.spin) + 1

    @property
    def operators(self) -> Complex[np.ndarray, "3 states states"]:
        """Sx, Sy and Sz, read-only, with ⟨m + 1|S⁺|m⟩ = √(s(s + 1) − m(m + 1))."""
        return _operators(self.dimension)

    def multipoles(self, rank: int) -> Complex[np.ndarray, "operators states states"]:
        """Hermitian, orthogonal operators that span the polynomials in S up to degree `rank`.

        They are 1, Sx, Sy, Sz, then 2k + 1 of each rank k ≤ 2s. All but the first have the norm
        of Sx, so a rotation mixes those of one rank by an orthogonal matrix.
        """
        return _multipoles(self.dimension, min(rank, self.dimension - 1))


@cache
def _operators(dimension: int) -> Complex[np.ndarray, "3 states states"]:
    spin = (dimension - 1) / 2
    m = spin - np.arange(dimension)
    up = np.diag(np.sqrt(spin * (spin + 1) - m[1:] * (m[1:] + 1)), 1)
    operators = np.array([(up + up.T) / 2, 1j * (up.T - up) / 2, np.diag(m)]) + 0.0
    operators.setflags(write=False)
    return operators


@cache
def _multipoles(dimension: int, rank: int) -> Complex[np.ndarray, "operators states states"]:
    x, y, z = _operators(dimension)
    up, basis = (x + 1j * y).real, [np.eye(dimension), x, y, z]
    for k in range(2, rank + 1):
        tensor = np.linalg.matrix_power(up, k)  # T_kk, and T_k,q−1 ∝ [S⁻, T_kq]
        parts = []
        for _ in range(k):
            parts += [tensor + tensor.T, 1j * (tensor.T - tensor)]
            tensor = up.T @ tensor - tensor @ up.T
        basis += [part * np.linalg.norm(x) / np.linalg.norm(part) for part in (*parts, tensor)]
    multipoles = np.array(basis)
    multipoles.setflags(write=False)
    return multipoles


SPIN: Complex[np.ndarray, "3 2 2"] = Site().operators
"""The operators of a spin ½: index 0 is up and index 1 is down."""
