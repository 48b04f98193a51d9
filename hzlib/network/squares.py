"""The square of a tree operator, whose expectation gives the contracted variance."""

from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np

from hzlib.network.strings import spherical_tensor
from hzlib.network.tree_operator import Channels, Coupling, SiteOperators, TreeOperator
from hzlib.tensors.groups import SU2, Group
from hzlib.tensors.wigner import clebsch_gordan


class _Pairs:
    """The channels of the square on one bond: each two channels, coupled to each charge."""

    def __init__(self, single: Channels) -> None:
        group, counts = single.group, defaultdict[int, int](int)
        self.single, self.places = single, {}
        # The neutral pairs come first, and among them (0, 0) and (1, 1), as in any operator.
        charges = sorted(single.counts, key=abs)
        for first, second in product(charges, charges):
            size = single.counts[first] * single.counts[second]
            for charge in group.fuse(first, second):
                self.places[first, second, charge] = counts[charge] + np.arange(size)
                counts[charge] += size
        neutral, both = self.places[0, 0, 0], single.counts[0] + 1
        neutral[[1, both]] = neutral[[both, 1]]
        self.channels = Channels(group, counts)


def squared(operator: TreeOperator) -> TreeOperator:
    """It has the square of the number of channels, and so of the cost."""
    topology = operator.topology
    pairs = [_Pairs(channels) for channels in operator.channels]
    sites = [
        _site_products(operator.group, *parts)
        for parts in zip(operator.sites, topology.dimensions, pairs, strict=False)
    ]
    channels, couplings = [one.channels for one in pairs], _Products(operator, pairs)
    return TreeOperator(operator.group, topology, sites, channels, couplings, operator.is_complex)


class _Products(dict[int, list[Coupling]]):
    """A node's couplings are made when they are asked for, since all together are large."""

    def __init__(self, operator: TreeOperator, pairs: list[_Pairs]) -> None:
        self.operator, self.pairs = operator, pairs

    def __missing__(self, node: int) -> list[Coupling]:
        group, own, found = self.operator.group, self.operator.couplings[node], []
        legs = [self.pairs[v] for v in (*self.operator.topology.neighbours[node][:2], node)]
        written = [[one.factor(leg, legs[leg].single) for leg in range(3)] for one in own]
        for (first, outer), (second, inner) in product(zip(own, written, strict=True), repeat=2):
            products = [
                None if idle is None and other is None else _kronecker(a, b)
                for a, b, idle, other in zip(
                    outer, inner, first.factors, second.factors, strict=True
                )
            ]
            for charges in product(*map(group.fuse, first.charges, second.charges)):
                if charges[2] not in group.fuse(*charges[:2]):
                    continue
                weight = group.recoupling(first.charges, second.charges, charges)  # type: ignore[arg-type]
                if abs(weight) < 1e-15:
                    continue
                factors: list = [None, None, None]
                for leg, rows in enumerate(products):
                    if rows is not None:
                        shape = len(rows), legs[leg].channels.counts[charges[leg]]
                        key = first.charges[leg], second.charges[leg], charges[leg]
                        factors[leg] = np.zeros(shape, rows.dtype)
                        factors[leg][:, legs[leg].places[key]], weight = weight * rows, 1.0
                found.append(Coupling(charges, tuple(factors)))  # type: ignore[arg-type]
        return found


def _kronecker(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = first[:, None, :, None] * second[None, :, None, :]
    return both.reshape(len(first) * len(second), -1)


def _site_products(
    group: Group, own: SiteOperators, dimension: int, pairs: _Pairs
) -> SiteOperators:
    shape, dtype = own[0].shape[1:], own[0].dtype
    stacks = {k: np.zeros((count, *shape), dtype) for k, count in pairs.channels.counts.items()}
    for (first, second, charge), places in pairs.places.items():
        weight = _on_one_spin(dimension, first, second, charge) if group is SU2 else 1
        stacks[charge][places] = weight * (own[first][:, None] @ own[second]).reshape(-1, *shape)
    return stacks


@cache
def _on_one_spin(dimension: int, first: int, second: int, rank: int) -> float:
    """c in [T^first ⊗ T^second]^rank = c T^rank, read off the highest component."""
    left, right, top = (spherical_tensor(dimension, k) for k in (first, second, rank))
    total = np.zeros((dimension, dimension))
    for row, m in enumerate(range(first, -first - 1, -2)):
        if weight := clebsch_gordan(first, m, second, rank - m, rank):
            total += weight * left[row] @ right[(second - rank + m) // 2]
    return float((total * top[0]).sum() / (np.square(top[0]).sum() or 1))
