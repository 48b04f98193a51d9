"""The kernels of a fused node that is so small that calls cost more than arithmetic.

All its sectors share one dense array, zeros and all, so that each step is two matrix products.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hzlib.network.fused import Blocks, FusedBlock
from hzlib.network.tree_operator import Environment, channel_weights
from hzlib.tensors.backend import Array, Noise
from hzlib.tensors.blocks import Matrices, Space


def _places(space: Space) -> tuple[dict[int, slice], int]:
    places, start = {}, 0
    for sector, size in space.items():
        places[sector] = slice(start, start := start + size)
    return places, start


class SmallBlock(FusedBlock):
    """Its `blocks` are views of that array. It is for NumPy alone."""

    _dense: np.ndarray | None = None
    _beyond: tuple[Environment, np.ndarray] | None = None

    @cached_property
    def _columns(self) -> tuple[dict[int, slice], int]:
        return _places(self.fusion.space)

    def _allocated(self, bra: int, ket: int, place: slice, like: Array) -> Array:
        columns, width = self._columns
        if self._dense is None:
            self._dense = np.zeros((width, self.channels.size, width), like.dtype)
        return self._dense[columns[bra], place, columns[ket]]

    @property
    def calls(self) -> int:
        return 4

    def multiply_adds(self, space: Space) -> float:
        rows, width = sum(space.values()), self._columns[1]
        return rows * self.channels.size * width * (rows + width)

    def action(self, environment: Environment, bra: Space) -> Callable[[Matrices], Matrices]:
        (rows, size), (columns, width) = _places(environment.space), self._columns
        first, second = self._written_out(environment).reshape(-1, size), self._flat.T
        matrix = np.zeros((size, width), first.dtype)

        def apply(matrices: Matrices) -> Matrices:
            for sector, block in matrices.items():
                matrix[rows[sector], columns[sector]] = block
            image = (first @ matrix).reshape(size, -1) @ second
            return {sector: image[rows[sector], columns[sector]] for sector in bra}

        return apply

    def sketch(
        self, environment: Environment, matrices: Matrices, widths: Space, noise: Noise
    ) -> Matrices:
        beyond, matrix = self._written_out(environment), self._diagonal(matrices)[0]
        weights = channel_weights(self.channels, np.square(np.abs(beyond)).sum(axis=(0, 2)))
        mixing = noise(most := max(widths.values()), len(weights), len(matrix)) * weights[:, None]
        images = (mixing.reshape(-1, len(matrix)) @ matrix).reshape(most, -1) @ self._flat.T
        return {
            sector: images[:width, self._columns[0][sector]] for sector, width in widths.items()
        }

    def projected(self, basis: Matrices) -> Blocks:
        matrix, rows = self._diagonal(basis)
        half = (matrix.conj() @ self._flat).reshape(-1, matrix.shape[1])
        whole = (half @ matrix.T).reshape(len(matrix), -1, len(matrix))
        return {
            (bra, ket): whole[rows[bra], self.channels.between(bra, ket), rows[ket]]
            for bra, ket in self.blocks
            if bra in rows and ket in rows
        }

    @property
    def _flat(self) -> np.ndarray:
        assert self._dense is not None
        return self._dense.reshape(len(self._dense), -1)

    def _diagonal(self, matrices: Matrices) -> tuple[np.ndarray, dict[int, slice]]:
        rows, size = _places({sector: len(block) for sector, block in matrices.items()})
        matrix = np.zeros((size, self._columns[1]), self._flat.dtype)
        for sector, block in matrices.items():
            matrix[rows[sector], self._columns[0][sector]] = block
        return matrix, rows

    def _written_out(self, environment: Environment) -> np.ndarray:
        if self._beyond is None or self._beyond[0] is not environment:
            rows, size = _places(environment.space)
            whole = np.zeros((size, self.channels.size, size), self._flat.dtype)
            for (bra, ket), block in environment.blocks.items():
                whole[rows[bra], self.channels.between(bra, ket), rows[ket]] = block
            self._beyond = environment, whole
        return self._beyond[1]
