"""Many-site terms as strings of site operators with definite charges, and their channels.

A string's channel on a bond is named by its part beneath the bond until that is the greater part,
and from there on by the rest. So strings share their channels, as in quantum chemistry's DMRG.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from math import isqrt

import numpy as np
from jaxtyping import Float

from hzlib.network.topology import Topology
from hzlib.systems.multipoles import Expansion
from hzlib.systems.spin import Site
from hzlib.systems.terms import multiplied_out
from hzlib.tensors.groups import SU2, U1, Z2, Group
from hzlib.tensors.wigner import clebsch_gordan

Factor = tuple[int, int]
"""A site operator: its charge, and which one of that charge it is."""
Channel = tuple[int, int] | None
"""A charge, and a place among the strings' channels of that charge; None is the identity."""
_ROUNDING = 1e-13


class Strings:
    """The channels and the couplings of those monomials that have two or more sites.

    What does not commute with the group is left out.
    """

    def __init__(self, terms: Expansion, group: Group, topology: Topology) -> None:
        self.group, self.topology = group, topology
        self.names: dict[int, dict[int, dict[Hashable, int]]] = defaultdict(dict)
        """For each vertex and charge, the place of each channel. A site's are named by `Factor`."""
        self.entries: dict[int, dict[tuple[Channel, ...], complex]] = defaultdict(dict)
        """For each node, the coefficient of each three channels."""
        self._parents = {v: node for node, legs in topology.neighbours.items() for v in legs[:2]}
        by_sites: dict[tuple[int, ...], dict[tuple[int, ...], complex]] = defaultdict(dict)
        for monomial, weight in terms.items():
            if len(monomial) > 1:
                sites, indices = zip(*monomial, strict=True)
                by_sites[sites][indices] = weight
        for sites, weights in by_sites.items():
            path, floor = self._path(sites), _ROUNDING * max(map(abs, weights.values()))
            for labels, weight in self._strings(sites, weights, path):
                if abs(weight) > floor:
                    self._add(
                        sites, labels, weight if abs(weight.imag) > floor else weight.real, path
                    )

    def _path(self, sites: Sequence[int]) -> list[int]:
        """The nodes from the sites up to where they all meet, children first."""
        waiting, path = sorted(self._parents[site] for site in sites), []
        while True:
            path.append(node := heapq.heappop(waiting))
            if waiting[0] == node:
                heapq.heappop(waiting)
            if not waiting:
                return path
            heapq.heappush(waiting, self._parents[node])

    def _strings(
        self, sites: tuple[int, ...], weights: dict[tuple[int, ...], complex], path: list[int]
    ) -> Iterator[tuple[dict, complex]]:
        """Each has a `Factor` for every site, and under SU(2) a charge wherever two parts meet."""
        sizes = [self.topology.dimensions[site] for site in sites]
        sums: dict[tuple, complex] = defaultdict(complex)
        for indices, weight in weights.items():
            parts = [_parts(self.group, *pair) for pair in zip(sizes, indices, strict=True)]
            for share, chosen in multiplied_out([[one[1] for one in part] for part in parts]):
                factors = tuple(part[k][0] for part, k in zip(parts, chosen, strict=True))
                sums[factors] += weight * share
        if self.group is not SU2:
            for factors, weight in sums.items():
                total = sum(charge for charge, _ in factors)
                if not (total % 2 if self.group is Z2 else total):
                    yield dict(zip(sites, factors, strict=True)), weight
            return
        by_ranks: dict[tuple[int, ...], dict] = defaultdict(dict)
        for factors, weight in sums.items():
            projections, ranks = zip(*factors, strict=True)
            by_ranks[ranks][frozenset(zip(sites, projections, strict=True))] = weight
        for ranks, components in by_ranks.items():
            labels = {site: (rank, rank) for site, rank in zip(sites, ranks, strict=True)}
            yield from self._coupled(labels, dict(zip(sites, ranks, strict=True)), components, path)

    def _coupled(
        self, labels: dict, ranks: dict[int, int], components: dict, path: list[int]
    ) -> Iterator[tuple[dict, complex]]:
        """Couple the open parts in the tree's order. `components` has their 2μ as (vertex, 2μ)."""
        if not path:
            if not any(ranks.values()):
                yield labels, sum(components.values())
            return
        node, pair = path[0], self.topology.neighbours[path[0]][:2]
        others = {vertex: rank for vertex, rank in ranks.items() if vertex not in pair}
        first, second = (ranks.get(vertex, 0) for vertex in pair)
        for rank in SU2.fuse(first, second):
            sums: dict[frozenset, complex] = defaultdict(complex)
            for key, weight in components.items():
                projections = dict(key)
                m1, m2 = (projections.pop(vertex, 0) for vertex in pair)
                if share := clebsch_gordan(first, m1, second, m2, rank):
                    sums[frozenset([*projections.items(), (node, m1 + m2)])] += share * weight
            if sums:
                own = labels | {node: rank} if len(ranks) - len(others) == 2 else labels
                yield from self._coupled(own, others | {node: rank}, sums, path[1:])

    def _add(self, sites: Sequence[int], labels: dict, weight: complex, path: list[int]) -> None:
        whole = frozenset(labels.items())
        # For each open vertex: its channel, the labels beneath it, and how many sites they are.
        parts: dict[int, tuple[Channel, set, int]] = {
            site: (self._channel(site, labels[site][0], labels[site]), {(site, labels[site])}, 1)
            for site in sites
        }
        idle: tuple[Channel, set, int] = None, set(), 0
        for node in path:
            left, right = (parts.pop(v, idle) for v in self.topology.neighbours[node][:2])
            inside, count = left[1] | right[1], left[2] + right[2]
            if node in labels:
                charge = labels[node]
                inside.add((node, charge))
            else:
                charge = self.group.fuse(*(one[0][0] if one[0] else 0 for one in (left, right)))[0]
            is_greater = 2 * count > len(sites)
            name = is_greater, whole - inside if is_greater else frozenset(inside)
            channel = self._channel(node, charge, name) if count < len(sites) else None
            key, entries = (left[0], right[0], channel), self.entries[node]
            if is_greater and 2 * max(left[2], right[2]) <= len(sites):
                entries[key] = entries.get(key, 0) + weight
            else:
                entries[key] = 1.0
            parts[node] = channel, inside, count

    def _channel(self, vertex: int, charge: int, name: Hashable) -> tuple[int, int]:
        places = self.names[vertex].setdefault(charge, {})
        return charge, places.setdefault(name, len(places))


def factor_matrix(group: Group, dimension: int, factor: Factor) -> Float[np.ndarray, "n n"]:
    """Between the site's multiplets."""
    charge, which = factor
    if group is SU2:
        return np.ones((1, 1))
    if group is U1:
        return spherical_tensor(dimension, which)[(which - charge) // 2]
    multipole = Site((dimension - 1) / 2).multipoles(isqrt(which))[which]
    return multipole.real + multipole.imag


@cache
def spherical_tensor(dimension: int, rank: int) -> Float[np.ndarray, "components n n"]:
    """T[μ, m′, m] = ⟨s m, k μ|s m′⟩, with `rank` = 2k and all three projections falling."""
    spin = dimension - 1
    tensor = np.zeros((rank + 1, dimension, dimension))
    for row, mu in enumerate(range(rank, -rank - 1, -2)):
        for column, m in enumerate(range(spin, -spin - 1, -2)):
            if abs(m + mu) <= spin:
                tensor[row, column - mu // 2, column] = clebsch_gordan(spin, m, rank, mu, spin)
    return tensor


@cache
def _parts(group: Group, dimension: int, index: int) -> list[tuple[Factor, complex]]:
    """A multipole as a sum of real operators; under SU(2) as under U(1), each with (2μ, 2k)."""
    rank = isqrt(index)
    multipole = Site((dimension - 1) / 2).multipoles(rank)[index]
    if group not in (U1, SU2):
        row, column = np.unravel_index(np.abs(multipole).argmax(), multipole.shape)
        charge = int(row - column) % 2 if group is Z2 else 0
        return [((charge, index), 1j if multipole.imag.any() else 1)]
    tensor = spherical_tensor(dimension, 2 * rank)
    shares = (tensor * multipole).sum((1, 2)) / np.square(tensor).sum((1, 2))
    present = np.flatnonzero(np.abs(shares) > 1e-10).tolist()
    return [((2 * (rank - row), 2 * rank), complex(shares[row])) for row in present]
