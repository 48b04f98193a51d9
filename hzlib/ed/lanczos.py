"""The Lanczos recurrence from a random vector: its lowest level, and proof that none is lower."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh_tridiagonal, get_blas_funcs

from hzlib.ed.sectors import Vector

Map = Callable[[Vector], Vector]

# A random vector has less than this / n of its weight on a given state once in 10⁶ times.
_UNLUCKY = 1e-12
_KEPT_BYTES = 2**28


class TooManySteps(Exception):
    """The levels lie too close together, for the width of the spectrum."""


class Lanczos:
    """One run sees a single copy of a degenerate level. It keeps its vectors while they are few."""

    def __init__(self, size: int, dtype: np.dtype, seed: int) -> None:
        self.size, self.dtype, self.seed = size, dtype, seed
        self.alphas: list[float] = []
        self.betas: list[float] = []
        self.vectors: list[Vector] = []
        self.level = math.inf  # the lowest Ritz value, an upper bound

    def run(self, apply: Map, residual: float, ceiling: float, most_steps: int) -> "Lanczos":
        """Until the lowest level has this residual, or none can lie below `ceiling`."""
        due = 1
        for vector, alpha, beta in krylov(apply, self._start()):
            self.alphas.append(alpha)
            self.betas.append(beta)
            steps = len(self.alphas)
            if steps * vector.nbytes <= _KEPT_BYTES:
                self.vectors.append(vector)
            else:
                self.vectors.clear()
            if steps >= due or beta <= residual:
                due = steps + 1 + min(steps // 4, 2 + steps // 64)
                self.level, self._weights = self._ritz(0)
                if beta * abs(self._weights[-1]) <= residual or self.rules_out(ceiling):
                    break
                if steps > most_steps:
                    raise TooManySteps
        return self

    def rules_out(self, ceiling: float) -> bool:
        """Whether no level lies at or below `ceiling`.

        The start has a weight of at most 1 / Σ_k p_k(ceiling)² there, where p_k are the
        recurrence's polynomials (the Chebyshev–Markov–Stieltjes inequality).
        """
        if self.level <= ceiling:
            return False
        before, value, last, total = 0.0, 1.0, 0.0, 1.0
        for alpha, beta in zip(self.alphas, self.betas, strict=True):
            before, value = value, ((ceiling - alpha) * value - last * before) / max(beta, 1e-100)
            last, total = beta, total + value * value
            if total * _UNLUCKY > self.size:
                return True
        return False

    @property
    def highest(self) -> float:
        return self._ritz(len(self.alphas) - 1)[0]

    def state(self, apply: Map, error: float = 0.0) -> Vector:
        """That of `level`. If the vectors were not kept, the run is repeated as `error` needs."""
        tails = np.sqrt(np.cumsum(self._weights[::-1] ** 2))[::-1]
        weights = self._weights if self.vectors else self._weights[tails >= error]
        vectors = self.vectors or (vector for vector, _, _ in krylov(apply, self._start()))
        state = np.zeros(self.size, self.dtype)
        add_multiple = get_blas_funcs("axpy", (state,))
        for weight, vector in zip(weights, vectors, strict=False):
            state = add_multiple(vector, state, a=weight)
        return state / np.linalg.norm(state)

    def _start(self) -> Vector:
        parts = 2 if self.dtype.kind == "c" else 1
        start = np.random.default_rng(self.seed).standard_normal(parts * self.size).view(self.dtype)
        return start / np.linalg.norm(start)

    def _ritz(self, index: int) -> tuple[float, np.ndarray]:
        levels, weights = eigh_tridiagonal(
            self.alphas, self.betas[:-1], select="i", select_range=(index, index)
        )
        return float(levels[0]), weights[:, 0]


def krylov(apply: Map, vector: Vector) -> Iterator[tuple[Vector, float, float]]:
    """(v_k, α_k, β_k) of the recurrence β_k v_{k+1} = H v_k − α_k v_k − β_{k−1} v_{k−1}."""
    add_multiple = get_blas_funcs("axpy", (vector,))
    previous, beta = vector, 0.0
    while True:
        out = add_multiple(previous, apply(vector), a=-beta)
        alpha = float(np.vdot(vector, out).real)
        out = add_multiple(vector, out, a=-alpha)
        beta = float(np.vdot(out, out).real) ** 0.5
        yield vector, alpha, beta
        out *= 1 / beta
        previous, vector = vector, out
