"""The weighted graph of a Hamiltonian's bonds, and what shapes are built from."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hzlib.systems.hamiltonian import Hamiltonian

DENSE = 400
"""Graphs of up to this many sites are handled as dense matrices."""


def coupling_graph(system: Hamiltonian) -> sparse.csr_array:
    """Symmetric weights ‖J‖², the entanglement that a weak bond causes, with a largest of 1."""
    weights, pairs = ((system.exchange / system.scale) ** 2).sum(axis=(1, 2)), system.pairs
    if not system.is_quadratic_spin_half:
        # A string of many sites counts as a ring through them.
        rings = [
            (sites[k - 1], sites[k], abs(term.coefficient / system.scale) ** 2 / len(sites))
            for term in system.terms
            if len(sites := sorted(set(term.sites))) > 1
            for k in range(len(sites))
        ]
        added = np.array(rings).reshape(-1, 3)
        weights, pairs = np.append(weights, added[:, 2]), np.vstack([pairs, np.sort(added[:, :2])])
    present = weights > 0
    half = sparse.csr_array(
        (weights[present], tuple(pairs[present].T.astype(int))), shape=(system.n_sites,) * 2
    )
    half.data /= half.data.max(initial=0.0)
    return half + half.T


def breadth_first(graph: sparse.csr_array, starts: list[int]) -> list[list[int]]:
    """The sites of each component that `starts` touch, nearest first, strong bonds before weak."""
    rows = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    neighbours = graph.indices[np.lexsort((-graph.data, rows))].tolist()
    bounds = graph.indptr.tolist()
    seen, found = set(), []
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        found.append(queue := [start])
        for site in queue:
            fresh = [
                other for other in neighbours[bounds[site] : bounds[site + 1]] if other not in seen
            ]
            seen.update(fresh)
            queue += fresh
    return found


def components(graph: sparse.csr_array) -> list[Int[np.ndarray, " sites"]]:
    labels = connected_components(graph, directed=False)[1]
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def spread_order(graph: sparse.csr_array) -> Int[np.ndarray, " sites"]:
    """Cuthill and McKee's order: each component outwards from a site at its far end."""
    found = breadth_first(graph, list(range(graph.shape[0])))
    for _ in range(2):
        found = breadth_first(graph, [sites[-1] for sites in found])
    return np.concatenate(found)


def smooth_modes(graph: sparse.csr_array | np.ndarray, count: int) -> Float[np.ndarray, "sites k"]:
    """The Laplacian's lowest eigenvectors after the constant one: coordinates for the sites."""
    n_sites, degrees = graph.shape[0], graph.sum(axis=1)
    if isinstance(graph, np.ndarray):
        return np.linalg.eigh(np.diag(degrees) - graph)[1][:, 1 : count + 1]
    if n_sites <= DENSE or graph.nnz > n_sites**2 / 20:
        return smooth_modes(graph.toarray(), count)
    from scipy.sparse.linalg import eigsh  # slow to import, and small systems do without

    laplacian = (sparse.diags_array(degrees) - graph).tocsc()
    start = np.random.default_rng(0).random(n_sites)
    values, vectors = eigsh(laplacian, count + 1, sigma=-1e-7 * degrees.mean(), v0=start, tol=1e-6)
    return vectors[:, np.argsort(values)[1:]]


def cut_profiles(
    bonds: sparse.coo_array, orders: Int[np.ndarray, "orders sites"]
) -> Float[np.ndarray, "orders cuts"]:
    """For each order, the weight of the bonds between its first k sites and the rest, 0 < k < N."""
    count, n_sites = orders.shape
    places = np.argsort(orders, axis=1)
    here = places[:, bonds.row]
    signed = np.where(here < places[:, bonds.col], bonds.data, -bonds.data)
    slots = here + n_sites * np.arange(count)[:, None]
    steps = np.bincount(slots.ravel(), signed.ravel(), count * n_sites)
    return steps.reshape(count, n_sites).cumsum(axis=1)[:, :-1]
