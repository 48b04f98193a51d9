"""The static structure factor S^a(q) = (1/N) Σ_ij cos(q·(r_i − r_j)) ⟨S_i^a S_j^a⟩."""

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from hzlib.network.correlations import Densities, collective_squares
from hzlib.network.state import Tree

# Steps in 2π/a, by the number of axes along which the sites extend.
_FINE = {1: 120, 2: 24, 3: 6}
_COARSE = {1: 24, 2: 6, 3: 2}


def wavevectors(
    positions: Float[np.ndarray, "sites space"], *, fine: bool
) -> Float[np.ndarray, "q space"]:
    """A fine grid from −2π/a to 2π/a, or a coarse one from 0; the last axis runs fastest.

    a is the median distance between nearest neighbours. The grid is empty unless the sites extend
    along one to three axes.
    """
    extended = np.ptp(positions, axis=0) > 0
    steps = (_FINE if fine else _COARSE).get(int(extended.sum()))
    if steps is None:
        return np.zeros((0, positions.shape[1]))
    distinct = np.unique(positions, axis=0)
    spacing = np.median(KDTree(distinct).query(distinct, [2])[0])
    line = 2 * np.pi / spacing * np.arange(-steps if fine else 0, steps + 1) / steps
    grid = np.zeros((len(line) ** extended.sum(), positions.shape[1]))
    axes = np.meshgrid(*[line] * extended.sum(), indexing="ij")
    grid[:, extended] = np.stack(axes, -1).reshape(len(grid), -1)
    return grid


def from_correlations(
    correlations: Float[np.ndarray, "sites sites 3 3"], phases: Float[np.ndarray, "q sites"]
) -> Float[np.ndarray, "q 3"]:
    """S^a(q), given the phases q·r_i."""
    diagonal = np.ascontiguousarray(np.einsum("ijaa->aij", correlations))
    even, odd = (np.vecdot(wave @ diagonal, wave) for wave in (np.cos(phases), np.sin(phases)))
    return (even + odd).T / len(correlations)


def contracted(
    tree: Tree, densities: Densities, phases: Float[np.ndarray, "q sites"]
) -> Float[np.ndarray, "q 3"]:
    """The same with no N × N array: each wave Σ_i cos(q·r_i) S_i^a is one operator."""
    squares = collective_squares(tree, densities, np.concatenate([np.cos(phases), np.sin(phases)]))
    return squares.reshape(2, -1, 3).sum(0) / tree.n_sites
