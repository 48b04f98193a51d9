"""Means over weighted, independent samples."""

import numpy as np
from jaxtyping import Float, Inexact

from hzlib.store.projections import Estimate


def ratio(
    sums: Float[np.ndarray, "samples *shape"], weights: Float[np.ndarray, " samples"]
) -> tuple[Float[np.ndarray, "*shape"], Float[np.ndarray, "*shape"]]:
    """Σ sums / Σ weights, and its standard error to first order."""
    mean, count = sums.sum(axis=0) / weights.sum(), len(weights)
    scatter = ((sums - np.multiply.outer(weights, mean)) ** 2).sum(axis=0)
    return mean, np.sqrt(scatter * count / (count - 1)) / weights.sum()


def estimate(
    amplitude: Inexact[np.ndarray, " samples"], applied: Inexact[np.ndarray, " samples"]
) -> Estimate:
    """From Ψ(s) and HΨ(s), each over the root of the density that s was drawn with."""
    amplitude, applied = amplitude.astype(complex), applied.astype(complex)
    weights = np.abs(amplitude) ** 2
    energy, error = ratio((amplitude.conj() * applied).real, weights)
    variance, spread = ratio(np.abs(applied - energy * amplitude) ** 2, weights)
    effective = float(weights.sum() ** 2 / (weights**2).sum())
    numbers = map(float, (energy, error, variance, spread))
    return Estimate._make([*numbers, len(weights), effective])


def is_settled(variance: float, n_sites: int) -> bool:
    """Whether a state is an eigenstate to about nine digits of its energy, in H's own scale."""
    return variance < 1e-9 * n_sites
