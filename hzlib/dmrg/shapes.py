"""Tree shapes for a coupling graph: a chain in a good order, and recursive bisections."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from hzlib.dmrg.costs import EXACT_BITS
from hzlib.network.bisection import bisection_shape
from hzlib.network.graph import components, coupling_graph, cut_profiles, smooth_modes, spread_order
from hzlib.network.state import Children, chain_shape, subtree_sizes
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import SU2, U1, Group

SMALL_BITS = 16
"""Up to this size, three bonds of at most 64 states hold any state, and no race is needed."""
_CHAIN_WINS_WITH_BLOCKS = 2.0


class Shapes(dict[str, Children]):
    """The shapes `chain`, `halves` and `thirds`, each found when it is first asked for."""

    def __init__(
        self,
        system: Hamiltonian,
        max_bond: int | None,
        rng: np.random.Generator,
        check_time: Callable[[], None],
    ) -> None:
        self.graph, self.rng, self.check_time = coupling_graph(system), rng, check_time
        self.n_sites, self.max_bond = system.n_sites, max_bond or np.inf
        self.bits = float(np.log2(2 * system.spins + 1).sum())
        self.only = ""
        self.is_small = self.bits <= EXACT_BITS + 1e-9  # enough to be solved with no truncation

    def keep_only(self, name: str, children: Children) -> None:
        self[name], self.only = children, name

    def __missing__(self, name: str) -> Children:
        if name == "chain":
            self[name] = chain_shape(self._order)
        else:
            thirds = name == "thirds"
            self[name] = bisection_shape(self.graph, self.rng, self.check_time, thirds=thirds)
        return self[name]

    @cached_property
    def _order(self) -> Int[np.ndarray, " sites"]:
        return chain_order(self.graph, self.rng) if self.n_sites > 3 else np.arange(self.n_sites)

    @cached_property
    def chain_cut(self) -> float:
        """The mean weight across the chain's bonds."""
        return float(cut_profiles(self.graph.tocoo(), self._order[None]).mean())

    def candidates(self, group: Group) -> list[str]:
        """The shapes worth racing. Those that the cuts alone rule out are left out."""
        if self.only or self.n_sites <= 3:
            return [self.only or "chain"]
        # A branching node has far more blocks than a chain's, and each costs its calls.
        blocks = group in (U1, SU2)
        if self.bits <= SMALL_BITS and self.max_bond >= 2 ** np.ceil(
            self.bits / (2 if blocks else 3)
        ):
            return ["chain" if blocks else "thirds"]
        # A block in the middle of a tree has two ends, where a block of a chain has one.
        if self.chain_cut <= 0.7 * self.graph.sum() / self.n_sites:
            return ["chain", "thirds"] if self.is_small and not blocks else ["chain"]
        if self.n_sites > (SMALL_BITS if blocks else 2 * SMALL_BITS):
            ratio = self.chain_cut / _typical_cut(self.graph, self["halves"])
            if ratio < (_CHAIN_WINS_WITH_BLOCKS if blocks else 0.7):
                return ["chain"]
            if ratio > (4 if blocks else 2.5):
                return ["halves"]
            if blocks:
                return ["chain", "halves"]
        return ["chain"] if blocks else ["chain", "halves", "thirds"][: 2 + (self.n_sites <= 200)]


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
    if not len(large):
        return 1e-9
    sites = np.concatenate([members[vertex] for vertex in large])
    rows = np.repeat(np.arange(len(large)), sizes[large])
    inside = sparse.csr_array((np.ones(len(sites)), (rows, sites)), shape=(len(large), n_sites))
    reach = inside @ graph
    return float(reach.sum() - (reach * inside).sum()) / len(large) + 1e-9
