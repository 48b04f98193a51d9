"""The geometry of lattices and polyhedra: sites, positions and directed bonds."""

import dataclasses
import itertools
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hzlib.systems import limits
from hzlib.systems.names import BadInput, quoted
from hzlib.systems.polyhedra import POLYHEDRA, corners_of
from hzlib.systems.supercell import Supercell


class Link(NamedTuple):
    """A bond from basis site `source` to basis site `target` in the cell `shift` further on."""

    source: int
    target: int
    shift: tuple[int, ...]
    axis: int | None = None  # the spin component of a Kitaev coupling

    @property
    def both_ways(self) -> set[tuple[int, int, tuple[int, ...]]]:
        back = tuple(-step for step in self.shift)
        return {(self.source, self.target, self.shift), (self.target, self.source, back)}


@dataclasses.dataclass(frozen=True, eq=False)
class Lattice:
    """`special` links have a strength of their own, which the key `special_key` gives."""

    vectors: Float[np.ndarray, "axes space"]
    basis: Float[np.ndarray, "basis space"]
    nearest: tuple[Link, ...]
    special: tuple[Link, ...] = ()
    special_key: str = ""

    @property
    def n_axes(self) -> int:
        return len(self.vectors)

    @property
    def second(self) -> tuple[Link, ...]:
        return _shell(self, 2)

    def shell(self, rank: int) -> tuple[Link, ...]:
        """The pairs at the rank-th shortest distance, each once."""
        return _shell(self, rank)

    def n_sites(self, size: Sequence[int]) -> int:
        return len(self.basis) * math.prod(size)

    def pairs(
        self, link: Link, size: Sequence[int], periodic: Sequence[bool]
    ) -> Int[np.ndarray, "bonds 2"]:
        """Every copy of `link` as (source, target). A short periodic side repeats pairs."""
        cells = _copies(link.shift, tuple(size), tuple(periodic))
        return len(self.basis) * cells + [link.source, link.target]


@lru_cache(maxsize=1024)
def _copies(
    shift: tuple[int, ...], size: tuple[int, ...], periodic: tuple[bool, ...]
) -> np.ndarray:
    return Supercell.box(size, periodic).copies(np.array([[[0] * len(shift), shift]])).cells


@lru_cache(maxsize=64)
def _shell(lattice: Lattice, rank: int) -> tuple[Link, ...]:
    shifts = list(itertools.product(range(-rank - 1, rank + 2), repeat=lattice.n_axes))
    n_basis = len(lattice.basis)
    limits.check(len(shifts) * n_basis**2 // 2, limits.BONDS, "pairs of sites to measure")
    corners = np.reshape(shifts, (len(shifts), lattice.n_axes)) @ lattice.vectors
    lengths = np.linalg.norm(
        corners[:, None, None] + lattice.basis - lattice.basis[:, None], axis=3
    )
    onwards = np.array([shift > (0,) * lattice.n_axes for shift in shifts])
    forward = np.triu(np.ones((n_basis, n_basis), bool), 1) | (
        onwards[:, None, None] & np.eye(n_basis, dtype=bool)
    )
    distinct = np.unique(lengths[forward])
    # Typed positions have a few digits, so lengths that differ by little are one shell.
    starts = distinct[np.diff(distinct, prepend=-1) > 1e-4 * distinct]
    if rank > len(starts):
        raise BadInput(f"these sites have {len(starts)} distances, so there is no J{rank}.")
    chosen = forward & (np.searchsorted(starts, lengths, "right") == rank)
    return tuple(
        Link(source, target, shifts[k]) for k, source, target in np.argwhere(chosen).tolist()
    )


@lru_cache(maxsize=8)
def ladder(legs: int) -> Lattice:
    """Chains along x, side by side."""
    return Lattice(
        np.array([[1.0, 0.0]]),
        np.array([[0.0, leg] for leg in range(legs)]),
        tuple(Link(leg, leg, (1,)) for leg in range(legs)),
        tuple(Link(leg, leg + 1, (0,)) for leg in range(legs - 1)),
        "J_rung",
    )


@lru_cache(maxsize=8)
def of_points(points: tuple[tuple[float, ...], ...]) -> Lattice:
    """Sites at these places, with no axes; the closest pairs are the nearest neighbours."""
    if len(set(points)) < len(points):
        raise BadInput("two sites are at the same place. Correct their positions.")
    bare = Lattice(np.zeros((0, len(points[0]))), np.array(points), ())
    return dataclasses.replace(bare, nearest=bare.shell(1) if len(points) > 1 else ())


def _bravais(vectors: np.ndarray, *shifts: tuple[int, ...]) -> Lattice:
    links = (
        Link(0, 0, shift, axis if len(shifts) == 3 else None) for axis, shift in enumerate(shifts)
    )
    return Lattice(vectors, np.zeros((1, len(vectors))), tuple(links))


def _corner_sharing(vectors: np.ndarray, edges: Sequence[tuple[int, int]]) -> Lattice:
    """Simplices that share corners: each edge lies once in a cell and once between cells."""
    corners = np.eye(len(vectors) + 1, len(vectors), -1, dtype=int)
    links = (
        Link(source, target, tuple(shift.tolist()), axis if len(edges) == 3 else None)
        for axis, (source, target) in enumerate(edges)
        for shift in (corners[0], corners[source] - corners[target])
    )
    return Lattice(vectors, corners @ vectors / 2, tuple(links))


def _links(*rows: tuple[int, ...]) -> tuple[Link, ...]:
    return tuple(Link(source, target, tuple(shift)) for source, target, *shift in rows)


# Nearest neighbours are a distance 1 apart on every lattice.
_HEXAGONAL = np.array([[1, 0], [0.5, math.sqrt(0.75)]])
_FACE_CENTRED = math.sqrt(2) * (1 - np.eye(3))
_TIP = 1 + math.sqrt(0.75)

LATTICES: dict[str, Lattice] = {
    "chain": _bravais(np.eye(1), (1,)),
    "ladder": ladder(2),
    "square": _bravais(np.eye(2), (1, 0), (0, 1)),
    "triangular": _bravais(_HEXAGONAL, (1, 0), (-1, 1), (0, -1)),
    "honeycomb": Lattice(
        math.sqrt(3) * _HEXAGONAL,
        np.array([[0, 0], [math.sqrt(0.75), 0.5]]),
        (Link(0, 1, (0, 0), 0), Link(0, 1, (-1, 0), 1), Link(0, 1, (0, -1), 2)),
    ),
    "kagome": dataclasses.replace(
        _corner_sharing(2 * _HEXAGONAL, [(0, 1), (1, 2), (2, 0)]),
        special=_links((0, 0, 1, -1), (1, 1, 0, 1), (2, 2, 1, 0)),
        special_key="Jd",
    ),
    "shastry_sutherland": Lattice(
        2 * np.eye(2),
        np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]),
        (
            *(Link(site, site ^ 2, (site // 2, 0)) for site in range(4)),
            *(Link(site, site ^ 1, (0, site % 2)) for site in range(4)),
        ),
        _links((0, 3, 0, 0), (2, 1, 1, -1)),
        "J_dimer",
    ),
    "checkerboard": Lattice(
        np.array([[1.0, 1], [-1, 1]]),
        np.array([[0.0, 0], [0, 1]]),
        _links((0, 1, 0, 0), (1, 0, 1, 1), (1, 0, 1, 0), (0, 1, 0, -1)),
        _links((0, 0, 1, 0), (1, 1, 0, 1)),
        "J2",
    ),
    "shuriken": Lattice(
        (1 + math.sqrt(3)) * np.eye(2),
        np.array([[0, 0], [1, 0], [1, 1], [0, 1], [_TIP, 0.5], [0.5, _TIP]]),
        _links((1, 4, 0, 0), (4, 2, 0, 0), (3, 4, -1, 0), (4, 0, 1, 0))
        + _links((2, 5, 0, 0), (5, 3, 0, 0), (0, 5, 0, -1), (5, 1, 0, 1)),
        _links(*((site, (site + 1) % 4, 0, 0) for site in range(4))),
        "J_square",
    ),
    "cubic": _bravais(np.eye(3), (1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "pyrochlore": _corner_sharing(_FACE_CENTRED, list(itertools.combinations(range(4), 2))),
}
NAMES = (*LATTICES, *POLYHEDRA)


def named(name: str) -> Lattice:
    """The lattice or polyhedron with one of `NAMES`."""
    return LATTICES[name] if name in LATTICES else of_points(corners_of(name))


# How much n of XCn or YCn grows with one more of this vector round the cylinder.
_CYLINDERS = {
    "square": {"YC": (1, (0, 1)), "XC": (1, (0, 1))},
    "triangular": {"YC": (1, (0, 1)), "XC": (2, (-1, 2))},
    "kagome": {"YC": (2, (0, 1)), "XC": (4, (-1, 2))},
    "honeycomb": {"YC": (2, (-1, 2)), "XC": (2, (0, 1))},
}
CYLINDER = re.compile(r"([XY]C)-?([0-9]{1,6})(?:-([0-9]{1,4}))?", re.IGNORECASE)


def cylinder(lattice: str, name: str, length: int) -> Supercell:
    """YCn has bonds along its circumference, XCn along its axis; YCn-m joins up m bonds askew."""
    match = CYLINDER.fullmatch(name)
    if not match:
        raise BadInput(f"{quoted(name)} is not a cylinder. Write one such as YC6, XC8 or YC8-2.")
    if lattice not in _CYLINDERS:
        raise BadInput(f"XC and YC cylinders are for the lattices {', '.join(_CYLINDERS)}.")
    unit, (along, across) = _CYLINDERS[lattice][match[1].upper()]
    (turns, rest), (skew, odd) = divmod(int(match[2]), unit), divmod(int(match[3] or 0), unit)
    if rest or odd or not turns:
        raise BadInput(f"on the {lattice} lattice, the numbers in {name} are multiples of {unit}.")
    if skew and (along or lattice == "honeycomb"):
        raise BadInput(f"{name} is not defined here. Give its vectors as `cluster`.")
    return Supercell(((length, 0), (along * turns - skew, across * turns)), (False, True))
