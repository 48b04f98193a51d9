"""The levels of a Hermitian map, from the lowest up, each as often as it occurs."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh_tridiagonal, get_blas_funcs

from hzlib.ed.sectors import Vector
from hzlib.errors import HzlibError

# Bounds the error of a level; its typical error is this squared, over the gap.
_RESIDUAL = 1e-9
_MAX_STEPS = 50_000


def ascending_levels(
    apply: Callable[[Vector], Vector], size: int, dtype: np.dtype, width: float
) -> Iterator[float]:
    """Lazily, for a map with levels of order 1 that span less than `width`.

    One Lanczos run sees a single copy of a degenerate level. So each level gets a run of its own,
    from a fresh vector, with the states found before it shifted out of the way. A run keeps three
    vectors, and is repeated to build its state only if the next level is asked for.
    """
    rng = np.random.default_rng(0)
    found = np.zeros((0, size), dtype)

    def shifted(vector: Vector) -> Vector:
        out = apply(vector)
        if len(found):
            out += width * (found @ vector.conj()).conj() @ found
        return out

    for _ in range(size):
        start = rng.standard_normal(size).astype(dtype)
        start /= np.linalg.norm(start)
        level, weights = _lowest_ritz_pair(_krylov(shifted, start))
        yield level
        state = np.zeros_like(start)
        for weight, (vector, _, _) in zip(weights, _krylov(shifted, start), strict=False):
            state += weight * vector
        found = np.vstack([found, state / np.linalg.norm(state)])


def _krylov(
    apply: Callable[[Vector], Vector], vector: Vector
) -> Iterator[tuple[Vector, float, float]]:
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


def _lowest_ritz_pair(steps: Iterator[tuple[Vector, float, float]]) -> tuple[float, np.ndarray]:
    alphas: list[float] = []
    betas: list[float] = []
    for _, alpha, beta in itertools.islice(steps, _MAX_STEPS):
        alphas.append(alpha)
        if beta < _RESIDUAL or len(alphas) % 4 == 0:
            levels, weights = eigh_tridiagonal(alphas, betas, select="i", select_range=(0, 0))
            if beta * abs(weights[-1, 0]) < _RESIDUAL:
                return float(levels[0]), weights[:, 0]
        betas.append(beta)
    raise HzlibError(
        f"exact diagonalisation did not converge in {_MAX_STEPS:,} steps, as can happen when the "
        "couplings span many orders of magnitude. Use `hzlib solve`."
    )
