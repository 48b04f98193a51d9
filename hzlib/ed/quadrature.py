"""Gauss quadrature from a Lanczos recurrence: ⟨v|f(H)|v⟩ ≈ Σ_n weights[n] f(energies[n])."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import eigh_tridiagonal

from hzlib.clock import Clock

Coefficients = Float[np.ndarray, "vectors sectors 2 steps"]
"""β_k and α_k, where β_0 is the norm of the start."""
MOST_STEPS = 3000
FEWEST_STEPS = 6


class Poles(NamedTuple):
    energies: Float[np.ndarray, "vectors sectors steps"]
    weights: Float[np.ndarray, "vectors sectors steps"]


def poles(coefficients: Coefficients) -> Poles:
    """A recurrence that has run out of states has poles of no weight at its first α."""
    energies = np.repeat(coefficients[:, :, 1, :1], coefficients.shape[-1], axis=2)
    weights = np.zeros_like(energies)
    for at in np.ndindex(coefficients.shape[:2]):
        beta, alpha = coefficients[at]
        ended = np.append(beta[1:] < 1e-7 * np.abs(coefficients[at][:, 1:]).max(initial=1), True)
        steps = ended.argmax() + 1
        levels, vectors = eigh_tridiagonal(alpha[:steps], beta[1:steps], check_finite=False)
        energies[at][:steps], weights[at][:steps] = levels, (beta[0] * vectors[0]) ** 2
    return Poles(energies, weights)


def shortened(coefficients: Coefficients) -> Coefficients:
    """The recurrence some steps earlier. What has changed since bounds the error."""
    steps = coefficients.shape[-1]
    return coefficients[..., : max(steps - max(2, steps // 8), 1)]


def run_until(
    steps: Iterator[Float[np.ndarray, "2 sectors vectors"]],
    has_converged: Callable[[Coefficients], bool],
    clock: Clock,
) -> tuple[Coefficients, bool]:
    """The steps until they have converged or the time has ended, and whether it was the first."""
    taken: list[np.ndarray] = []
    due = FEWEST_STEPS
    while True:
        taken.append(next(steps))
        is_last = len(taken) == MOST_STEPS or (clock.expired() and len(taken) > 2)
        if is_last or len(taken) == due:
            due += max(2, due // 8)
            converged = has_converged(coefficients := np.transpose(taken))
            if converged or is_last:
                return coefficients, converged
