"""Sampled means with their errors, from Markov chains or from weighted, independent samples."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Inexact

from hzlib.systems.hamiltonian import Hamiltonian

_LARGEST_R_HAT = 1.1
# The halves of a run may differ by this many standard errors.
_LARGEST_TREND = 4.0
# Energies that differ by less than this, for each site and in the system's scale, are equal.
_ROUNDING = 1e-10
# In the system's scale: about one coupling, by which a rare string's local energy may be off.
_UNSEEN_ENERGY = 0.4


class Stats(NamedTuple):
    """Of a sampled quantity x. For local energies, they are ⟨H⟩ and ⟨H²⟩ − ⟨H⟩²."""

    mean: float  # of Re x
    error: float
    variance: float  # the mean of |x − ⟨x⟩|²
    variance_error: float
    samples: int
    effective_samples: float
    tau: float = 1.0  # 1 + 2 Σ_t ρ(t), the number of steps for each independent sample
    r_hat: float = 1.0
    drifting: bool = False  # the chains disagree, or their second half does with their first


def chain_stats(values: Inexact[np.ndarray, "steps chains"]) -> Stats:
    """Of independent chains of at least 4 steps, with errors that allow for autocorrelation."""
    values = np.asarray(values, np.result_type(values, np.float64))
    if values.ndim != 2 or len(values) < 4:
        raise ValueError(f"Expected at least 4 steps of each chain, got the shape {values.shape}.")
    squares, values, count = np.abs(values - values.mean()) ** 2, values.real, values.size
    spread = float(squares.mean()), _error(squares)[0]
    if np.ptp(values) == 0:
        return Stats(float(values[0, 0]), 0.0, *spread, count, count)
    error, tau = _error(values)
    early, late = values[: len(values) // 2], values[-(len(values) // 2) :]
    r_hat = _r_hat(np.hstack([early, late]))
    noise = np.hypot(_error(early)[0], _error(late)[0])
    steady = r_hat <= _LARGEST_R_HAT and abs(late.mean() - early.mean()) <= _LARGEST_TREND * noise
    return Stats(float(values.mean()), error, *spread, count, count / tau, tau, r_hat, not steady)


def weighted_stats(
    amplitude: Inexact[np.ndarray, " samples"], applied: Inexact[np.ndarray, " samples"]
) -> Stats:
    """From Ψ(s) and HΨ(s), each over the root of the density that s was drawn with."""
    amplitude, applied = amplitude.astype(complex), applied.astype(complex)
    weights = np.abs(amplitude) ** 2
    energy, error = ratio((amplitude.conj() * applied).real, weights)
    variance, spread = ratio(np.abs(applied - energy * amplitude) ** 2, weights)
    effective = float(weights.sum() ** 2 / (weights**2).sum())
    return Stats(
        float(energy), float(error), float(variance), float(spread), len(weights), effective
    )


def unseen_error(stats: Stats) -> float:
    """What strings too rare to have been drawn may add to the mean of H / scale.

    Near an eigenstate, nearly all of the variance lies in such strings, so the scatter of the
    others understates the error. This allows for one of them, unless the scatter itself vanishes.
    """
    return min(_UNSEEN_ENERGY / stats.effective_samples, 2 * stats.variance**0.5)


def ratio(
    sums: Float[np.ndarray, "samples *shape"], weights: Float[np.ndarray, " samples"]
) -> tuple[Float[np.ndarray, "*shape"], Float[np.ndarray, "*shape"]]:
    """Σ sums / Σ weights, and its standard error to first order."""
    mean, count = sums.sum(axis=0) / weights.sum(), len(weights)
    scatter = ((sums - np.multiply.outer(weights, mean)) ** 2).sum(axis=0)
    return mean, np.sqrt(scatter * count / (count - 1)) / weights.sum()


def variance_columns(system: Hamiltonian, stats: Stats, energy: float) -> dict[str, float]:
    """Var H in the input's units, and the V-score N Var H / (E − offset)² (arXiv:2302.04919).

    `stats` are those of (H − offset) / scale, and `energy` is in the input's units.
    """
    scale, spreads = system.scale, {"": stats.variance, "_error": stats.variance_error}
    columns = {f"variance{end}": scale * (scale * value) for end, value in spreads.items()}
    if abs(energy - system.offset) > rounding(system):
        factor = system.n_sites / ((energy - system.offset) / scale) ** 2
        columns |= {f"v_score{end}": factor * value for end, value in spreads.items()}
    return columns


def rounding(system: Hamiltonian) -> float:
    """Energies of this system that differ by less are equal."""
    return _ROUNDING * system.n_sites * system.scale + 4 * float(np.spacing(abs(system.offset)))


def is_settled(variance: float, n_sites: int) -> bool:
    """Whether a state is an eigenstate to about nine digits of its energy, in H's own scale."""
    return variance < 1e-9 * n_sites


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
