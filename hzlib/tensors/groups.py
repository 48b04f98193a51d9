"""Fusion rules: which sectors two sectors give, and one scalar for each pair of blocks.

A sector is an integer: 0 with no symmetry, the count of lowerings mod 2 under Z2, 2m under U(1)
and 2j under SU(2). A bond has the sector of the subtree beneath it, seen from either end.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod, sqrt

from hzlib.tensors.wigner import nine_j

Triple = tuple[int, int, int]
"""The sectors of a node's legs: left, right and out."""


class Group:
    """No symmetry: one sector. The other groups change what differs."""

    name = "none"

    def fuse(self, first: int, second: int) -> Sequence[int]:
        return (0,)

    def dual(self, sector: int) -> int:
        return sector

    def dimension(self, sector: int) -> int:
        """The states in one multiplet."""
        return 1

    def site_sectors(self, dimension: int) -> list[int]:
        """The sector of each multiplet of a site, as m falls from +s."""
        return [0] * dimension

    def third(self, leg: int, first: int, second: int) -> Sequence[int]:
        """The sectors of `leg` that go with these sectors on a node's other two legs."""
        return self.fuse(first, second) if leg == 2 else self.fuse(second, self.dual(first))

    def recoupling(self, first: Triple, second: Triple, joined: Triple) -> float:
        """⟨(a k)a′ (b l)b′; c′ | (a b)c (k l)m; c′⟩ for (a, b, c), (k, l, m) and (a′, b′, c′)."""
        legs = zip(first, second, joined, strict=True)
        return float(all(after in self.fuse(one, other) for one, other, after in legs))

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple:
        return group_named, (self.name,)


class _Z2(Group):
    name = "Z2"

    def fuse(self, first: int, second: int) -> Sequence[int]:
        return (first ^ second,)

    def site_sectors(self, dimension: int) -> list[int]:
        return [state % 2 for state in range(dimension)]


class _U1(Group):
    name = "U(1)"

    def fuse(self, first: int, second: int) -> Sequence[int]:
        return (first + second,)

    def dual(self, sector: int) -> int:
        return -sector

    def site_sectors(self, dimension: int) -> list[int]:
        return list(range(dimension - 1, -dimension, -2))


class _SU2(Group):
    name = "SU(2)"

    def fuse(self, first: int, second: int) -> Sequence[int]:
        return range(abs(first - second), first + second + 1, 2)

    def dimension(self, sector: int) -> int:
        return sector + 1

    def site_sectors(self, dimension: int) -> list[int]:
        return [dimension - 1]

    def recoupling(self, first: Triple, second: Triple, joined: Triple) -> float:
        inner = first[2], second[2], joined[0], joined[1]
        return sqrt(prod(sector + 1 for sector in inner)) * nine_j(first, second, joined)


NONE, Z2, U1, SU2 = Group(), _Z2(), _U1(), _SU2()


def group_named(name: str) -> Group:
    return {group.name: group for group in (NONE, Z2, U1, SU2)}[name]


@lru_cache(maxsize=1 << 18)
def scalar(group: Group, bra: Triple, operator: Triple, ket: Triple) -> float:
    """What multiplies ⟨bra block| A ⊗ B ⊗ C |ket block⟩, for operators of these three charges.

    An operator's block (j′, j) stands for itself × ⟨j m, k μ|j′ m′⟩ ((2j + 1) / (2j′ + 1))^¼.
    With that factor, one scalar serves the action on a node and the environments of all three of
    its legs, and moving the orthogonality centre needs neither a factor nor a sign.
    """
    ratios = [group.dimension(j) / group.dimension(k) for j, k in zip(ket, bra, strict=True)]
    value = group.recoupling(ket, operator, bra) * (ratios[0] * ratios[1] / ratios[2]) ** 0.25
    return value if abs(value) > 1e-15 else 0.0
