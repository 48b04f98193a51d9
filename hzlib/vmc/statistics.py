"""Means of Markov chains, with errors that allow for autocorrelation."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_LARGEST_R_HAT = 1.1
# The halves of a run may differ by this many standard errors.
_LARGEST_TREND = 4.0


class Stats(NamedTuple):
    """τ = 1 + 2 Σ_t ρ(t) is the number of steps for each independent sample."""

    mean: float
    error: float
    variance: float
    tau: float
    r_hat: float
    drifting: bool  # the chains disagree with each other, or their second half with their first


def statistics(values: Float[np.ndarray, "steps chains"]) -> Stats:
    """Statistics of independent chains of at least 4 steps."""
    values = np.asarray(values, np.float64)
    if values.ndim != 2 or len(values) < 4:
        raise ValueError(f"Expected at least 4 steps of each chain, got the shape {values.shape}.")
    if np.ptp(values) == 0:
        return Stats(float(values[0, 0]), 0.0, 0.0, 1.0, 1.0, False)
    error, tau = _error(values)
    early, late = values[: len(values) // 2], values[-(len(values) // 2) :]
    r_hat = _r_hat(np.hstack([early, late]))
    noise = np.hypot(_error(early)[0], _error(late)[0])
    steady = r_hat <= _LARGEST_R_HAT and abs(late.mean() - early.mean()) <= _LARGEST_TREND * noise
    return Stats(float(values.mean()), error, float(values.var(ddof=1)), tau, r_hat, not steady)


def _error(values: Float[np.ndarray, "steps chains"]) -> tuple[float, float]:
    """The mean's standard error, and τ from Geyer's initial positive sequence.

    Deviations are taken from the mean of all chains. For chains that never mix, the sum then runs
    over every lag, and the error becomes the scatter of the chains' own means, as it should.
    """
    steps = len(values)
    power = np.abs(np.fft.rfft(values - values.mean(), 2 * steps, axis=0)) ** 2
    covariance = np.fft.irfft(power.mean(1))[:steps] / steps
    if covariance[0] == 0:
        return 0.0, 1.0
    pairs = np.add.reduceat(covariance, np.arange(0, steps, 2))
    kept = pairs[np.logical_and.accumulate(pairs > 0)]
    tau = float(np.clip(2 * kept.sum() / covariance[0] - 1, 1, steps))
    return float(np.sqrt(covariance[0] * tau / max(values.size - tau, 1))), tau


def _r_hat(halves: Float[np.ndarray, "steps halves"]) -> float:
    """Gelman and Rubin's ratio of the pooled spread to the spread within a half-chain."""
    within, between = halves.var(0, ddof=1).mean(), halves.mean(0).var(ddof=1)
    return float(np.sqrt(1 - 1 / len(halves) + between / within)) if within else np.inf
