"""The static structure factor S^a(q) = (1/N) Σ_ij cos(q·(r_i − r_j)) ⟨S_i^a S_j^a⟩."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from hzlib.network.operators import pieces
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.translations import allowed_momenta, periods_of

# Steps in 2π/a, by the number of axes along which the sites extend.
_FINE = {1: 120, 2: 24, 3: 6}
_COARSE = {1: 24, 2: 6, 3: 2}
Wavevectors = Float[np.ndarray, "q space"]


def wavevectors(system: Hamiltonian, *, fine: bool) -> tuple[Wavevectors, Wavevectors]:
    """A grid, and the allowed momenta of a periodic cluster that it lacks.

    The fine grid is from −2π/a to 2π/a, and the coarse one from 0; the last axis runs fastest. a is
    the median distance between nearest neighbours. Both are empty unless the sites extend along
    one to three axes.
    """
    from scipy.spatial import KDTree  # takes a tenth of a second to import

    positions = np.zeros((1, 0)) if system.positions is None else system.positions
    extended, space = np.ptp(positions, axis=0) > 0, positions.shape[1]
    steps = (_FINE if fine else _COARSE).get(int(extended.sum()))
    if steps is None:
        return np.zeros((0, space)), np.zeros((0, space))
    distinct = np.unique(positions, axis=0)
    reach = 2 * np.pi / np.median(KDTree(distinct).query(distinct, [2])[0])
    line = reach * np.arange(-steps if fine else 0, steps + 1) / steps
    axes = np.eye(space)[extended]
    grid, periods = _spanned(line, axes), periods_of(system)
    if not len(periods):
        return grid, grid[:0]
    # Along a cylinder's axis every wavevector is allowed, and the grid's steps are taken.
    _, sizes, across = np.linalg.svd(axes - axes @ np.linalg.pinv(periods) @ periods)
    along = _spanned(line, across[: np.count_nonzero(sizes > 1e-6)])
    allowed = np.pi * allowed_momenta(periods, reach / np.pi)
    allowed = (allowed[:, None] + along).reshape(-1, space)
    if not fine:
        allowed = allowed[allowed[:, 0] > -1e-9 * reach]  # S(−q) = S(q)
    return grid, allowed[KDTree(grid).query(allowed)[0] > 1e-9 * reach]


def _spanned(line: np.ndarray, axes: Float[np.ndarray, "axes space"]) -> Wavevectors:
    steps = np.indices([len(line)] * len(axes)).reshape(len(axes), len(line) ** len(axes))
    return line[steps.T] @ axes


def from_correlations(
    correlations: Float[np.ndarray, "sites sites 3 3"],
    positions: Float[np.ndarray, "sites space"],
    wavevectors: Wavevectors,
) -> Float[np.ndarray, "q 3"]:
    diagonal = np.ascontiguousarray(np.einsum("ijaa->aij", correlations))
    phases = wavevectors @ (positions - positions[0]).T
    even, odd = (np.vecdot(wave @ diagonal, wave) for wave in (np.cos(phases), np.sin(phases)))
    return (even + odd).T / len(correlations)


def from_squares(
    squares: Callable[[Float[np.ndarray, "sums sites"]], Float[np.ndarray, "sums 3"]],
    positions: Float[np.ndarray, "sites space"],
    wavevectors: Wavevectors,
) -> Float[np.ndarray, "q 3"]:
    """With no N × N array, for a few q: each wave Σ_i cos(q·r_i) S_i^a is one operator."""
    phases = wavevectors @ (positions - positions[0]).T
    both = squares(np.concatenate([np.cos(phases), np.sin(phases)]))
    return both.reshape(2, -1, 3).sum(0) / len(positions)


def from_distances(
    correlations: Callable[[Int[np.ndarray, "pairs 2"]], Float[np.ndarray, "pairs 3 3"]],
    positions: Float[np.ndarray, "sites space"],
    wavevectors: Wavevectors,
) -> Float[np.ndarray, "q 3"]:
    """With no N × N array, for many q: a lattice's pairs share a few vectors r_i − r_j."""
    from scipy.sparse import coo_array

    n_sites, unit = len(positions), 1e-9 * np.ptp(positions, axis=0).max()
    keys, vectors, sums = np.zeros(0), positions[:0], np.zeros((0, 3))
    weights = np.sqrt(
        np.arange(2, 2 + positions.shape[1]) + np.e
    )  # so that a number tells a vector
    for rows in pieces(n_sites, n_sites // 4):
        pairs = np.argwhere(np.arange(n_sites)[rows, None] <= np.arange(n_sites)) + [rows.start, 0]
        values = np.einsum("paa->pa", correlations(pairs)) * (2 - (np.diff(pairs) == 0))
        vectors = np.vstack([vectors, np.diff(positions[pairs], axis=1)[:, 0]])
        keys = np.round(vectors @ weights / unit)
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        adding = coo_array((np.ones(len(keys)), (places, np.arange(len(keys)))))
        vectors, sums = vectors[first], adding @ np.vstack([sums, values])
    parts = [
        np.cos(wavevectors[some] @ vectors.T) @ sums for some in pieces(len(wavevectors), len(sums))
    ]
    return np.concatenate([sums[:0], *parts]) / n_sites
