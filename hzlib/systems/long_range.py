"""Couplings between all pairs of sites, from their positions."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.systems.bonds import Pairs


class Separations(NamedTuple):
    """For each pair i < j, the distance r and the matrix r̂ r̂ᵀ."""

    pairs: Pairs
    distance: Float[np.ndarray, " pairs"]
    direction: Float[np.ndarray, "pairs 3 3"]

    def dipolar(self) -> Float[np.ndarray, "pairs 3 3"]:
        """[S_i·S_j − 3 (S_i·r̂)(S_j·r̂)] / r³."""
        return (np.eye(3) - 3 * self.direction) / self.distance[:, None, None] ** 3


def separations(
    positions: Float[np.ndarray, "sites space"],
    torus: Float[np.ndarray, "periods space"] | None,
    cutoff: float = np.inf,
) -> Separations:
    """On a torus the nearest image counts, and images that are equally near share the bond."""
    pairs = np.stack(np.triu_indices(len(positions), 1), axis=1)
    padding = (0, 0), (0, 3 - positions.shape[1])
    steps = np.pad(positions[pairs[:, 1]] - positions[pairs[:, 0]], padding)
    periods = np.zeros((0, 3)) if torus is None else _shortened(np.pad(torus, padding))
    if len(periods):
        steps -= np.round(steps @ np.linalg.pinv(periods)) @ periods
    images = [np.array(k) @ periods for k in itertools.product((0, -1, 1), repeat=len(periods))]
    distance = np.full(len(pairs), np.inf)
    for image in images:
        distance = np.minimum(distance, np.linalg.norm(steps + image, axis=1))
    near = distance <= cutoff * (1 + 1e-9)
    pairs, steps, distance = pairs[near], steps[near], distance[near]
    direction = np.zeros((len(pairs), 3, 3))
    for image in images:
        unit = (steps + image) / distance[:, None]
        unit[np.linalg.norm(unit, axis=1) > 1 + 1e-9] = 0
        direction += unit[:, :, None] * unit[:, None]
    return Separations(pairs, distance, direction / direction.trace(0, 1, 2)[:, None, None])


def _shortened(periods: Float[np.ndarray, "periods 3"]) -> Float[np.ndarray, "periods 3"]:
    """The same torus from short vectors, so that the nearest image is at most one period away."""
    periods, changed = periods.copy(), True
    while changed:
        changed = False
        for a, b in itertools.permutations(range(len(periods)), 2):
            overlap = periods[a] @ periods[b] / (periods[b] @ periods[b])
            if abs(overlap) > 0.5 + 1e-9:
                periods[a] -= round(overlap) * periods[b]
                changed = True
    return periods
