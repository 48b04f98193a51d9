"""Tree shapes for a coupling graph: a chain in a good order, and recursive bisections."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from hzlib.dmrg.costs import EXACT_UP_TO
from hzlib.network.bisection import bisection_shape
from hzlib.network.graph import components, coupling_graph, cut_profiles, smooth_modes, spread_order
from hzlib.network.state import Children, chain_shape, subtree_sizes
from hzlib.systems.hamiltonian import Hamiltonian

SMALL = 16
"""Up to this size, three bonds of at most 64 states hold any state, and no race is needed."""


def candidate_shapes(
    system: Hamiltonian,
    max_bond: int | None,
    rng: np.random.Generator,
    check_time: Callable[[], None],
) -> dict[str, Children]:
    """The shapes worth racing, by name. Those that the cuts alone rule out are left out."""
    n_sites = system.n_sites
    if n_sites <= 3:
        return {"chain": chain_shape(range(n_sites))}
    graph = coupling_graph(system)
    if holds_any_state(n_sites, max_bond):
        return {"thirds": bisection_shape(graph, rng, check_time, thirds=True)}
    order = chain_order(graph, rng)
    chain = {"chain": chain_shape(order)}
    chain_cut = cut_profiles(graph.tocoo(), order[None]).mean()
    # A block in the middle of a tree has two ends, where a block of a chain has one.
    if chain_cut <= 0.7 * graph.sum() / n_sites:
        if n_sites > EXACT_UP_TO:
            return chain
        return chain | {"thirds": bisection_shape(graph, rng, check_time, thirds=True)}
    trees = {"halves": bisection_shape(graph, rng, check_time)}
    if n_sites > 2 * SMALL:
        tree_cut = _typical_cut(graph, trees["halves"])
        if chain_cut < 0.7 * tree_cut:
            return chain
        if chain_cut > 2.5 * tree_cut:
            return trees
    if n_sites <= 200:
        trees["thirds"] = bisection_shape(graph, rng, check_time, thirds=True)
    return chain | trees


def holds_any_state(n_sites: int, max_bond: int | None) -> bool:
    """Whether a small system's tree of thirds may grow until nothing is truncated."""
    return n_sites <= SMALL and (max_bond is None or max_bond >= 2 ** -(-n_sites // 3))


def chain_order(graph: sparse.csr_array, rng: np.random.Generator) -> Int[np.ndarray, " sites"]:
    """An order of the sites with light cuts, whatever their labels."""
    return np.concatenate(
        [
            sites[_connected_order(graph[sites][:, sites], rng)] if len(sites) > 2 else sites
            for sites in components(graph)
        ]
    )


def _connected_order(
    graph: sparse.csr_array, rng: np.random.Generator
) -> Int[np.ndarray, " sites"]:
    n_sites, bonds = graph.shape[0], graph.tocoo()
    spread = spread_order(graph)
    if bonds.nnz == 2 * (n_sites - 1) and np.diff(graph.indptr).max() == 2:
        return spread
    modes = smooth_modes(graph, 2)
    angles = np.linspace(0, np.pi, 12, endpoint=False)
    slopes = np.stack([np.cos(angles), np.sin(angles)], axis=1) @ modes.T
    orders = np.vstack([spread, np.argsort(slopes, axis=1), np.arange(n_sites)])
    orders = orders[np.argsort(_order_costs(bonds, orders), kind="stable")]
    if n_sites * bonds.nnz < 4e7 and n_sites <= 1000:
        dense, tries = graph.toarray(), 3 if n_sites <= 128 else 1
        polished = [_reinserted(dense, order, rng) for order in orders[:tries]]
        orders = np.vstack([orders[:1], *polished])
    return orders[np.argmin(_order_costs(bonds, orders))]


def _order_costs(bonds: sparse.coo_array, orders: np.ndarray) -> Float[np.ndarray, " orders"]:
    """The heaviest cuts set χ, hence the squares. Rounding lets the earlier of equals win."""
    costs = (cut_profiles(bonds, orders) ** 2).sum(axis=1)
    return np.round(costs / costs.max(), 9)


def _reinserted(weights: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move one site at a time to the place where Σ weight × distance is least."""
    places = np.arange(len(order))
    for _ in range(8):
        moved = False
        ordered = weights[np.ix_(order, order)]
        # balance[site] is its weight to the right less its weight to the left.
        balance = np.empty(len(order))
        balance[order] = (ordered * np.sign(places - places[:, None])).sum(axis=1)
        for site in rng.permutation(order):
            place = int(np.flatnonzero(order == site)[0])
            rest = np.delete(order, place)
            pull = weights[site, rest]
            without = balance[rest] - pull * np.where(places[:-1] < place, 1, -1)
            cuts = np.concatenate([[0], np.cumsum(without)])
            behind = np.concatenate([[0], np.cumsum(pull)])
            stretch = np.cumsum(behind) + np.cumsum((behind[-1] - behind)[::-1])[::-1]
            costs = cuts + stretch
            best = int(np.argmin(costs))
            if costs[best] < costs[place] * (1 - 1e-9):
                order, moved = np.insert(rest, best, site), True
                balance[rest] = without + pull * np.where(places[:-1] < best, 1, -1)
                balance[site] = behind[-1] - 2 * behind[best]
        if not moved:
            break
    return order


def _typical_cut(graph: sparse.csr_array, children: Children) -> float:
    """The mean weight across those bonds of a tree that are too large to be exact."""
    n_sites = graph.shape[0]
    sizes = subtree_sizes(children)
    members = [[site] for site in range(n_sites)]
    for left, right in children.tolist():
        members.append(members[left] + members[right])
    large = np.flatnonzero(np.minimum(sizes, n_sites - sizes) > 6)
    sites = np.concatenate([members[vertex] for vertex in large])
    rows = np.repeat(np.arange(len(large)), sizes[large])
    inside = sparse.csr_array((np.ones(len(sites)), (rows, sites)), shape=(len(large), n_sites))
    reach = inside @ graph
    return float(reach.sum() - (reach * inside).sum()) / len(large)
