"""A node's tensor as dense blocks, one for each three sectors that fuse."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from hzlib.tensors.backend import Array, namespace
from hzlib.tensors.groups import Group, Triple

Space = dict[int, int]
"""The number of multiplets in each sector of a bond."""
Matrices = dict[int, Array]
"""For each sector of one leg, a matrix [that leg, the other two legs fused]."""
OTHER_LEGS = ((1, 2), (0, 2), (0, 1))
# The axes of a block as [leg, first other, second other], and the way back.
LEG_FIRST = ((0, 1, 2), (1, 0, 2), (2, 0, 1))
_LEG_BACK = ((0, 1, 2), (1, 0, 2), (1, 2, 0))


def space_of(sectors: Iterable[int]) -> Space:
    space: Space = {}
    for sector in sectors:
        space[sector] = space.get(sector, 0) + 1
    return space


def count_states(group: Group, space: Space) -> int:
    return sum(group.dimension(sector) * size for sector, size in space.items())


def triple(leg: int, own: int, first: int, second: int) -> Triple:
    """The three legs' values in order, from that of `leg` and those of the other two."""
    if leg == 2:
        return first, second, own
    return (first, own, second) if leg else (own, first, second)


class Fusion:
    """The product of two legs' spaces, sorted into the sectors of the third, `leg`."""

    def __init__(self, group: Group, leg: int, first: Space, second: Space) -> None:
        self.group, self.leg, self.first, self.second = group, leg, first, second
        self.space: Space = {}
        self.columns: dict[int, dict[Triple, tuple[int, int, int]]] = {}
        """For each sector and each block in it: its first column, and the two legs' sizes."""
        for x, rows in first.items():
            for y, columns in second.items():
                for sector in group.third(leg, x, y):
                    start = self.space.get(sector, 0)
                    self.space[sector] = start + rows * columns
                    place = start, rows, columns
                    self.columns.setdefault(sector, {})[triple(leg, sector, x, y)] = place

    def tensor(self, matrices: Matrices) -> "BlockTensor":
        """Its blocks are views of the matrices."""
        back, blocks = _LEG_BACK[self.leg], {}
        for sector, matrix in matrices.items():
            for key, (start, x, y) in self.columns[sector].items():
                blocks[key] = matrix[:, start : start + x * y].reshape(-1, x, y).transpose(back)
        own = {sector: len(matrix) for sector, matrix in matrices.items()}
        return BlockTensor(triple(self.leg, own, self.first, self.second), blocks)  # type: ignore[arg-type]

    def matrices(self, blocks: dict[Triple, Array], own: Space, like: Array) -> Matrices:
        """For the sectors `own` of the leg, with the library and the type of `like`."""
        xp, axes, matrices = namespace(like), LEG_FIRST[self.leg], {}
        for sector, size in own.items():
            if sector in self.space:
                matrix = matrices[sector] = xp.zeros((size, self.space[sector]), like.dtype)
                for key, (start, x, y) in self.columns[sector].items():
                    if (block := blocks.get(key)) is not None:
                        matrix[:, start : start + x * y] = block.transpose(axes).reshape(size, -1)
        return matrices


class BlockTensor(NamedTuple):
    """T[left, right, out]. Under SU(2) a block stands for itself × ⟨left right|out⟩.

    A block that is absent is zero.
    """

    legs: tuple[Space, Space, Space]
    blocks: dict[Triple, Array]

    @property
    def sample(self) -> Array:
        """A block, which shows the library and the type of all."""
        return next(iter(self.blocks.values()))

    def mapped(self, function: Callable[[Array], Array]) -> "BlockTensor":
        return BlockTensor(self.legs, {key: function(block) for key, block in self.blocks.items()})

    def as_matrices(self, group: Group, leg: int) -> tuple[Fusion, Matrices]:
        x, y = OTHER_LEGS[leg]
        fusion = Fusion(group, leg, self.legs[x], self.legs[y])
        return fusion, fusion.matrices(self.blocks, self.legs[leg], self.sample)

    def absorbing(self, leg: int, bond: Matrices, space: Space | None = None) -> "BlockTensor":
        """T′[…, new, …] = Σ_old bond[old, new] T[…, old, …] on `leg`, whose space is `space`."""
        blocks = {}
        for key, block in self.blocks.items():
            if (matrix := bond.get(key[leg])) is not None:
                turned = block.transpose(LEG_FIRST[leg])
                product = matrix.T @ turned.reshape(len(turned), -1)
                blocks[key] = product.reshape(-1, *turned.shape[1:]).transpose(_LEG_BACK[leg])
        legs = list(self.legs)
        legs[leg] = space or {sector: matrix.shape[1] for sector, matrix in bond.items()}
        return BlockTensor((legs[0], legs[1], legs[2]), blocks)


def norm(matrices: Iterable[Array]) -> float:
    return sum(float(namespace(one).vdot(one, one).real) for one in matrices) ** 0.5


def flattened(matrices: Matrices) -> Array:
    pieces = [matrix.reshape(-1) for matrix in matrices.values()]
    return pieces[0] if len(pieces) == 1 else namespace(pieces[0]).concatenate(pieces)


def unflattened(vector: Array, shapes: dict[int, tuple[int, int]]) -> Matrices:
    matrices, start = {}, 0
    for sector, (rows, columns) in shapes.items():
        matrices[sector] = vector[start : start + rows * columns].reshape(rows, columns)
        start += rows * columns
    return matrices


def identities(space: Space) -> Matrices:
    return {sector: np.eye(size) for sector, size in space.items()}
