"""A tree's shape without its root, and the couplings that meet at each node.

Every node has three legs. A leg brings in channels O_k, sums of the spin operators beyond it, and
the couplings between two legs are Σ_r strength_r (Σ_k P[k, r] O_k) (Σ_l Q[l, r] O′_l).
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.dmrg.problem import Problem
from hzlib.network.couplings import stream_couplings
from hzlib.network.state import Children, Tree, isometric, subtree_sizes

NOWHERE = -1
"""The third neighbour of the only node of two sites: a leg of length 1."""
OTHER_LEGS = ((1, 2), (0, 2), (0, 1))
Edge = tuple[int, int]


class Link(NamedTuple):
    """The couplings between two legs of a node. Both factors give operators of unit norm."""

    near: Float[np.ndarray, "rank channels"]
    far: Float[np.ndarray, "rank other_channels"]
    strength: Float[np.ndarray, " rank"]


class Layout:
    """Vertices are numbered as in `Tree`; the root's two children are each other's neighbours."""

    def __init__(
        self,
        problem: Problem,
        children: Children,
        check_time: Callable[[], None] = lambda: None,
    ) -> None:
        self.problem, self.children = problem, children
        n_sites = problem.n_sites
        self.sizes = subtree_sizes(children).tolist()
        self.neighbours = {
            n_sites + k: [*pair, NOWHERE] for k, pair in enumerate(children.tolist())
        }
        for node, (left, right, _) in list(self.neighbours.items()):
            for child in (left, right):
                if child >= n_sites:
                    self.neighbours[child][2] = node
        # `top` is the node that takes in the root's matrix.
        self.top = 2 * n_sites - 2
        if n_sites > 2:
            other, self.top = sorted(self.neighbours.pop(self.top)[:2])
            self.neighbours[self.top][2] = other
            if other >= n_sites:
                self.neighbours[other][2] = self.top
        self.links = self._links(check_time)

    def sites_beyond(self, vertex: int, node: int) -> int:
        """The number of sites on `vertex`'s side of its edge to `node`."""
        if vertex == self.neighbours[node][2]:
            return self.problem.n_sites - self.sizes[node]
        return self.sizes[vertex]

    def states_beyond(self, vertex: int, node: int) -> int:
        return self.problem.block_states(self.sites_beyond(vertex, node))

    @cached_property
    def home(self) -> int:
        """The node that has at most half of the sites on each leg."""
        return min(
            self.neighbours,
            key=lambda node: max(self.sites_beyond(v, node) for v in self.neighbours[node]),
        )

    @property
    def is_chain(self) -> bool:
        return all(min(around) < self.problem.n_sites for around in self.neighbours.values())

    @property
    def largest_leg(self) -> int:
        """The χ at which the home node spans all states."""
        return max(self.states_beyond(vertex, self.home) for vertex in self.neighbours[self.home])

    @cached_property
    def ranks(self) -> dict[int, tuple[int, ...]]:
        """For each node and leg, the rank of the couplings between the two other legs."""
        return {
            node: tuple(len(links[pair].strength) for pair in OTHER_LEGS)
            for node, links in self.links.items()
        }

    @cached_property
    def extents(self) -> tuple[Float[np.ndarray, "nodes 3"], Float[np.ndarray, "nodes 3"]]:
        """The χ that makes each leg exact, and `ranks`, as arrays."""
        beyond = [
            [self.sites_beyond(v, node) for v in self.neighbours[node]] for node in self.ranks
        ]
        smaller = np.minimum(beyond, self.problem.n_sites - np.array(beyond))
        return 2.0 ** smaller.clip(max=40), np.array(list(self.ranks.values()), float)

    def inwards(self, centre: int) -> Iterator[Edge]:
        """Every edge between nodes, pointing to `centre`, each after those that lead to it."""
        edges = [
            (vertex, centre) for vertex in self.neighbours[centre] if vertex in self.neighbours
        ]
        for node, parent in edges:
            edges += [
                (v, node) for v in self.neighbours[node] if v != parent and v in self.neighbours
            ]
        return reversed(edges)

    def unrooted(self, tree: Tree) -> dict[int, np.ndarray]:
        """The tensors of an isometric tree, with the root's multiplied into `top`'s."""
        tensors = dict(enumerate(tree.tensors, tree.n_sites))
        root = tensors.pop(2 * tree.n_sites - 2) @ tree.top
        if not tensors:
            return {self.top: root[:, :, None]}
        tensors[self.top] = tensors[self.top] @ (root.T if self._top_is_right else root)
        return tensors

    def rooted(self, tensors: dict[int, np.ndarray]) -> Tree:
        """The isometric tree of tensors in any gauge."""
        ordered = [tensors[node] for node in sorted(tensors)]
        if self.problem.n_sites > 2:
            ordered.append(np.eye(tensors[self.top].shape[2])[:, :, None])
        return isometric(Tree(self.children, tuple(ordered), np.ones(1)))

    @property
    def _top_is_right(self) -> bool:
        return bool(self.children[-1, 1] == self.top)

    def _links(self, check_time: Callable[[], None]) -> dict[int, dict[tuple[int, int], Link]]:
        """For each node, the link of each ordered pair of legs."""
        problem, n_sites = self.problem, self.problem.n_sites
        maps = []
        for couplings in stream_couplings(self.children, problem.system.pairs, problem.exchange):
            check_time()
            maps.append(couplings)
        # The operators that come down an edge are the partners of those that go up: they carry
        # the couplings, and these are their squared norms.
        norms = {2 * n_sites - 2: np.zeros(0)}
        links = {}
        for node in range(2 * n_sites - 2, n_sites - 1, -1):
            check_time()
            across, from_left, from_right = maps[node - n_sites]
            left, right = self.children[node - n_sites].tolist()
            above = norms.pop(node)
            norms[left] = (across**2).sum(axis=1) + from_left**2 @ above
            norms[right] = (across**2).sum(axis=0) + from_right**2 @ above
            if node == self.top and n_sites > 2:
                root = maps[-1].across.T if self._top_is_right else maps[-1].across
                from_left, from_right = from_left @ root, from_right @ root
                above = np.ones(root.shape[1])
            if node in self.neighbours:
                scale = np.sqrt(np.maximum(above, np.finfo(float).tiny))
                links[node] = (
                    self._factorised(0, 1, across, np.ones(across.shape[1]))
                    | self._factorised(0, 2, from_left, scale)
                    | self._factorised(1, 2, from_right, scale)
                )
        return links

    def _factorised(
        self, first: int, second: int, matrix: np.ndarray, norms: np.ndarray
    ) -> dict[tuple[int, int], Link]:
        near, strength, far = np.linalg.svd(matrix * norms, full_matrices=False)
        rank = int(np.count_nonzero(strength > 1e-14))
        near, far, strength = near.T[:rank], far[:rank] / norms, strength[:rank]
        return {
            (first, second): Link(near, far, strength),
            (second, first): Link(far, near, strength),
        }
