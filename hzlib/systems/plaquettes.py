"""The triangles and the loops of four on a lattice, and the terms that live on them."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from hzlib.systems.lattices import Lattice, Link
from hzlib.systems.names import BadInput

Corner = tuple[int, tuple[int, ...]]
"""A site of the basis, and its cell."""
Placed = tuple[float, str, Sequence[Corner]]
"""A term's coefficient, its name and its sites; then any more that must exist for it to count."""


class Plaquettes:
    """Shapes that are made of `links`, one of each up to translation."""

    def __init__(self, lattice: Lattice, links: Sequence[Link]) -> None:
        self._lattice = lattice
        self._steps: list[list[Corner]] = [[] for _ in lattice.basis]
        for link in links:
            for source, target, shift in sorted(link.both_ways):
                self._steps[source].append((target, shift))
        self._is_chain = lattice.basis.shape == (1, 1)

    def _around(self, corner: Corner) -> list[Corner]:
        site, cell = corner
        return [(far, tuple(np.add(cell, shift).tolist())) for far, shift in self._steps[site]]

    def _paths(self, length: int) -> list[tuple[Corner, ...]]:
        origin = (0,) * self._lattice.n_axes
        paths: list[tuple[Corner, ...]] = [((site, origin),) for site in range(len(self._steps))]
        for _ in range(length - 1):
            paths = [
                (*own, far) for own in paths for far in self._around(own[-1]) if far not in own
            ]
        return paths

    def _loops(self, length: int) -> list[tuple[Corner, ...]]:
        """Each starts from its least corner, towards the lesser neighbour."""
        closed = (path for path in self._paths(length) if path[0] in self._around(path[-1]))
        return [path for path in closed if path[0] == min(path) and path[1] < path[-1]]

    def _line(self, length: int) -> list[Corner]:
        return [(0, (k,)) for k in range(length)]

    def chirality(self, strength: float) -> Iterator[Placed]:
        """S_i·(S_j × S_k), anticlockwise from above, or from outside a polyhedron.

        Where the bonds make no triangle, each two that meet at an angle stand for one.
        """
        lattice = self._lattice
        if self._is_chain:
            yield strength, "chirality", self._line(3)
            return
        if lattice.n_axes == 3:
            raise BadInput(
                "a triangle in a solid has no sense of rotation. Use `cell` and `terms`."
            )
        centre = lattice.basis.mean(axis=0)
        for path in self._loops(3) or [own for own in self._paths(3) if own[0] < own[2]]:
            a, b, c = (
                lattice.basis[site] + np.array(cell) @ lattice.vectors for site, cell in path
            )
            area = np.linalg.det([b - a, c - a, a - centre][: len(a)]) if len(a) > 1 else 0
            if abs(area) > 1e-6 * np.linalg.norm(b - a) ** len(a):
                yield strength, "chirality", path if area > 0 else path[::-1]

    def _squares(self, key: str) -> list[tuple[Corner, ...]]:
        loops = self._loops(4)
        if not loops:
            raise BadInput(f"{key} needs loops of four bonds, and this lattice has none.")
        return loops

    def ring_exchange(self, strength: float) -> Iterator[Placed]:
        """P + P⁻¹, with P the cyclic permutation of four spins ½."""
        for a, b, c, d in self._squares("J_ring"):
            for sign, corners in (1, (a, b, c, d)), (1, (a, d, b, c)), (-1, (a, c, b, d)):
                yield 4 * sign * strength, "dot_dot", corners
            for pair in itertools.combinations((a, b, c, d), 2):
                yield strength, "dot", (*pair, a, b, c, d)
            yield from _constant(strength / 4, (a, b, c, d))

    def singlet_pairs(self, strength: float) -> Iterator[Placed]:
        """−Q P_ij P_kl with P = 1/4 − S·S, on a loop's opposite sides or along a chain."""
        if self._is_chain:
            sides: list[Sequence[Corner]] = [self._line(4)]
        else:
            sides = [
                own for a, b, c, d in self._squares("Q") for own in ((a, b, c, d), (a, d, b, c))
            ]
        for corners in sides:
            yield -strength, "dot_dot", corners
            yield strength / 4, "dot", corners
            yield strength / 4, "dot", (*corners[2:], *corners[:2])
            yield from _constant(-strength / 16, corners)


def _constant(value: float, corners: Sequence[Corner]) -> Iterator[Placed]:
    """S·S = 3/4 on one spin ½."""
    yield 4 * value / 3, "dot", (corners[0], *corners)
