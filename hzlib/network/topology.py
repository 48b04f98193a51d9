"""A tree's shape as a sweep sees it: three legs at each node, and the states beyond each."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import log2

from hzlib.network.state import Children
from hzlib.tensors.blocks import Fusion, Space, space_of
from hzlib.tensors.groups import Group

NOWHERE = -1
"""The root's third neighbour: a leg of one multiplet, which carries the total charge."""
Edge = tuple[int, int]
# States are counted on a side of a bond that has at most this many bits.
_COUNTED_BITS = 26


class Topology:
    """Vertices are numbered as in `Tree`. A node's legs are its children, then its parent."""

    def __init__(self, children: Children, dimensions: Sequence[int]) -> None:
        self.children, self.dimensions, self.n_sites = children, dimensions, len(dimensions)
        self.root = 2 * self.n_sites - 2
        self.neighbours = {
            node: [*pair, NOWHERE] for node, pair in enumerate(children.tolist(), self.n_sites)
        }
        self.bits = [log2(dimension) for dimension in dimensions]
        """log₂ of the number of states under each vertex."""
        for node, (left, right, _) in self.neighbours.items():
            self.bits.append(self.bits[left] + self.bits[right])
            for child in left, right:
                if child >= self.n_sites:
                    self.neighbours[child][2] = node

    def bits_beyond(self, vertex: int, node: int) -> float:
        """log₂ of the number of states on `vertex`'s side of its edge to `node`."""
        above = vertex == self.neighbours[node][2]
        return self.bits[-1] - self.bits[node] if above else self.bits[vertex]

    @cached_property
    def home(self) -> int:
        """The middle node: its largest leg has the fewest states."""
        return min(
            [*self.neighbours][:-1] or self.neighbours,
            key=lambda node: round(
                max(self.bits_beyond(v, node) for v in self.neighbours[node]), 6
            ),
        )

    def inwards(self, centre: int) -> list[Edge]:
        """Every edge between nodes, pointing to `centre`, each after those that lead to it."""
        edges = [(centre, centre)]
        for node, parent in edges:
            edges += [(v, node) for v in self.neighbours[node] if v != parent and v >= self.n_sites]
        return edges[:0:-1]

    @cached_property
    def homewards(self) -> dict[int, int]:
        """For each node but `home`, the next one on the way there."""
        return dict(self.inwards(self.home))

    @cached_property
    def distances(self) -> dict[int, int]:
        """Of each node from `home`."""
        found = {self.home: 0}
        for node, nearer in reversed(self.homewards.items()):
            found[node] = found[nearer] + 1
        return found

    @cached_property
    def is_chain(self) -> bool:
        return all(min(around[:2]) < self.n_sites for around in self.neighbours.values())

    def round_trip(self, start: int, enter: Callable[[int, int], bool]) -> Iterator[int]:
        """The nodes from `start` to `home`, and then round the tree and back.

        A branch is left out unless enter(its first vertex, the node before it).
        """
        while start != self.home:
            yield (start := self.homewards[start])
        path = [(self.home, list(self.neighbours[self.home]))]
        while path:
            node, waiting = path[-1]
            if not waiting:
                path.pop()
                if path:
                    yield path[-1][0]
            elif (vertex := waiting.pop()) in self.neighbours and enter(vertex, node):
                path.append((vertex, [v for v in self.neighbours[vertex] if v != node]))
                yield vertex


class Counts:
    """How many multiplets lie on each side of a bond, in the sectors that the total allows."""

    def __init__(self, topology: Topology, group: Group, total: int) -> None:
        self.topology, self.group = topology, group
        below: dict[int, Space] = {
            site: space_of(group.site_sectors(size))
            for site, size in enumerate(topology.dimensions)
        }
        for node, (left, right, _) in topology.neighbours.items():
            if topology.bits[node] <= _COUNTED_BITS:
                below[node] = Fusion(group, 2, below[left], below[right]).space
        above = {topology.root: {total: 1}}
        for node, (left, right, _) in reversed(topology.neighbours.items()):
            for leg, child, sibling in (0, left, right), (1, right, left):
                if topology.bits[-1] - topology.bits[child] <= _COUNTED_BITS:
                    above[child] = Fusion(group, leg, below[sibling], above[node]).space
        self._below, self._above = below, above

    def beyond(self, vertex: int, node: int) -> Space | None:
        """Those on `vertex`'s side of its edge to `node`; None if there are too many to count."""
        if vertex == self.topology.neighbours[node][2]:
            own, other = self._above.get(node), self._below.get(node)
        else:
            own, other = self._below.get(vertex), self._above.get(vertex)
        if own is None or other is None:
            return own
        return {sector: size for sector, size in own.items() if sector in other}
