"""Which copies of a unit cell make up a finite system, and how its sides are joined."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from hzlib.systems import limits
from hzlib.systems.names import BadInput

Shifts = Int[np.ndarray, "shapes corners axes"]
"""For each bond or term, the cell of each of its sites."""

_BLOCK = 2**18  # cells at a time


class Copies(NamedTuple):
    """The copies of some shapes that fit, by shape and then by cell."""

    shape: Int[np.ndarray, " copies"]
    cells: Int[np.ndarray, "copies corners"]
    angles: Float[np.ndarray, "copies corners"]  # the twists that each corner has passed


@dataclasses.dataclass(frozen=True)
class Supercell:
    """The cells n = f · matrix with 0 ≤ f < 1, ordered by f with its last entry running fastest.

    The rows of `matrix` are the supercell's vectors in units of the cell's. One period further
    along row a, the spins are turned about z by twist[a] radians.
    """

    matrix: tuple[tuple[int, ...], ...] = ()
    periodic: tuple[bool, ...] = ()
    twist: tuple[float, ...] = ()

    @classmethod
    def box(cls, size: Sequence[int], periodic: Sequence[bool]) -> Self:
        axes = range(len(size))
        return cls(tuple(tuple(size[a] * (a == b) for b in axes) for a in axes), tuple(periodic))

    def __post_init__(self) -> None:
        if not self.n_cells:
            raise BadInput("the cluster's vectors are not independent, so it holds no cell.")
        limits.check(self.n_cells, limits.SITES, "sites")
        if not self._is_box:
            longest = max(abs(entry) for row in self.matrix for entry in row)
            limits.check(longest, limits.REACH, "cells along one of a cluster's vectors")
        for axis, angle, wraps in zip("xyz", self.twist, self.periodic, strict=False):
            if angle and not wraps:
                raise BadInput(f"a twist needs a periodic side, and {axis} is open.")

    @property
    def axes(self) -> int:
        return len(self.matrix)

    @cached_property
    def n_cells(self) -> int:
        return abs(_determinant(self.matrix))

    @property
    def _is_box(self) -> bool:
        rows = enumerate(self.matrix)
        return all(row[a] > 0 and not any(row[:a] + row[a + 1 :]) for a, row in rows)

    @cached_property
    def vectors(self) -> Int[np.ndarray, "axes axes"]:
        return np.array(self.matrix, np.int64).reshape(self.axes, self.axes)

    @cached_property
    def _inverse(self) -> Int[np.ndarray, "axes axes"]:
        """n_cells × matrix⁻¹, which takes n to n_cells × f in whole numbers."""
        sign, axes = 1 if _determinant(self.matrix) > 0 else -1, range(self.axes)
        cofactors = [[(-1) ** (a + b) * _minor(self.matrix, a, b) for a in axes] for b in axes]
        return sign * np.array(cofactors, np.int64).reshape(self.axes, self.axes)

    def _keys(self, fractions: np.ndarray) -> np.ndarray:
        return fractions @ self.n_cells ** np.arange(self.axes)[::-1]

    @cached_property
    def _fractions(self) -> Int[np.ndarray, "cells axes"]:
        """The cells form a group, which grows by the multiples of one generator after another."""
        found = np.zeros((1, self.axes), np.int64)
        for step in self._inverse % self.n_cells:
            multiples = np.arange(self.n_cells // len(found) + 1)[:, None] * step % self.n_cells
            order = 1 + np.isin(self._keys(multiples[1:]), self._keys(found)).argmax()
            found = (found[:, None] + multiples[:order]).reshape(-1, self.axes) % self.n_cells
        return found[np.argsort(self._keys(found))]

    @cached_property
    def cells(self) -> Int[np.ndarray, "cells axes"]:
        return self._fractions @ self.vectors // self.n_cells

    def fitting(self, shifts: Shifts) -> Int[np.ndarray, " kept"]:
        """The shapes that are shorter than each open side."""
        reach = np.ptp(shifts @ self._inverse, axis=1)
        return np.flatnonzero(((reach < self.n_cells) | np.array(self.periodic, bool)).all(axis=1))

    def copies(self, shifts: Shifts) -> Copies:
        """Each shape at each cell from which it crosses no open side."""
        kept, keys = self.fitting(shifts), self._keys(self._fractions)
        is_open = ~np.array(self.periodic, bool)
        twist = np.array(self.twist or [0.0] * self.axes)
        parts, step = [], max(_BLOCK // self.n_cells, 1)
        for start in range(0, max(len(kept), 1), step):
            chosen = kept[start : start + step]
            steps = (shifts[chosen] - shifts[chosen, :1]) @ self._inverse
            turns, reached = np.divmod(self._fractions[:, None] + steps[:, None], self.n_cells)
            inside = ~turns[..., is_open].any(axis=(2, 3))
            cells = np.searchsorted(keys, self._keys(reached[inside]))
            parts.append((chosen[inside.nonzero()[0]], cells, turns[inside] @ twist))
        return Copies(*map(np.concatenate, zip(*parts, strict=True)))

    def periods(
        self, vectors: Float[np.ndarray, "axes space"]
    ) -> Float[np.ndarray, "periods space"] | None:
        """The shifts in space that wrap round, for a cell with these vectors."""
        return (self.vectors @ vectors)[list(self.periodic)] if any(self.periodic) else None

    def describe(self, sites: int) -> str:
        if self._is_box:
            extent = "×".join(map(str, self.vectors.diagonal())) + " cells"
        else:
            extent = f"the cluster {self.vectors.tolist()}, {self.n_cells} cells"
        sides = [
            ("periodic" if wraps else "open") + f" with a twist of {angle:.6g}" * bool(angle)
            for wraps, angle in zip(self.periodic, self.twist or [0] * self.axes, strict=True)
        ]
        return ", ".join([f"{extent} of {sites}", *sides])


def _minor(matrix: Sequence[tuple[int, ...]], row: int, column: int) -> int:
    rest = [own[:column] + own[column + 1 :] for k, own in enumerate(matrix) if k != row]
    return _determinant(rest)


def _determinant(matrix: Sequence[tuple[int, ...]]) -> int:
    """Exact, however large the entries."""
    if len(matrix) < 2:
        return math.prod(row[0] for row in matrix)
    return sum((-1) ** k * entry * _minor(matrix, 0, k) for k, entry in enumerate(matrix[0]))
