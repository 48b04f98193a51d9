"""The geometry of lattices: sites, positions and directed bonds."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int


class Link(NamedTuple):
    """A bond from basis site `source` to basis site `target` in the cell `shift` further on."""

    source: int
    target: int
    shift: tuple[int, ...]
    axis: int | None = None  # the spin component of a Kitaev coupling


@dataclasses.dataclass(frozen=True, eq=False)
class Lattice:
    """Site (cell, b) has the index len(basis) · cell + b; the last axis of cells runs fastest."""

    vectors: Float[np.ndarray, "axes space"]
    basis: Float[np.ndarray, "basis space"]
    nearest: tuple[Link, ...]
    special: tuple[Link, ...] = ()  # a ladder's rungs; the Shastry–Sutherland dimers

    @property
    def n_axes(self) -> int:
        return len(self.vectors)

    @cached_property
    def second(self) -> tuple[Link, ...]:
        """The next-nearest neighbours by distance, each pair once."""
        links = [
            Link(source, target, shift)
            for shift in itertools.product(range(-2, 3), repeat=self.n_axes)
            for source, target in itertools.product(range(len(self.basis)), repeat=2)
            if (target - source, *shift) > (0,) * (self.n_axes + 1)
        ]
        steps = [
            k.shift @ self.vectors + self.basis[k.target] - self.basis[k.source] for k in links
        ]
        lengths = np.linalg.norm(steps, axis=1).round(9)
        return tuple(itertools.compress(links, lengths == np.unique(lengths)[1]))

    def n_sites(self, size: Sequence[int]) -> int:
        return len(self.basis) * math.prod(size)

    def positions(self, size: Sequence[int]) -> Float[np.ndarray, "sites space"]:
        corners = _cells(size) @ self.vectors
        return (corners[:, None] + self.basis).reshape(self.n_sites(size), -1)

    def pairs(
        self, link: Link, size: Sequence[int], periodic: Sequence[bool]
    ) -> Int[np.ndarray, "bonds 2"]:
        """Every copy of `link` as (source, target). A short periodic side repeats pairs."""
        reached = _cells(size) + link.shift
        inside = (((reached >= 0) & (reached < size)) | np.array(periodic)).all(axis=1)
        targets = np.ravel_multi_index(tuple(reached[inside].T), tuple(size), mode="wrap")
        cells = np.stack([np.flatnonzero(inside), targets], axis=1)
        return len(self.basis) * cells + [link.source, link.target]


def count_bonds(links: Sequence[Link], size: Sequence[int], periodic: Sequence[bool]) -> int:
    """How many pairs the links give, without making them."""
    return sum(
        math.prod(
            side if wraps else max(side - abs(step), 0)
            for side, step, wraps in zip(size, link.shift, periodic, strict=True)
        )
        for link in links
    )


def ladder(legs: int) -> Lattice:
    """Chains along x, side by side."""
    return Lattice(
        np.array([[1.0, 0.0]]),
        np.array([[0.0, leg] for leg in range(legs)]),
        tuple(Link(leg, leg, (1,)) for leg in range(legs)),
        tuple(Link(leg, leg + 1, (0,)) for leg in range(legs - 1)),
    )


def _cells(size: Sequence[int]) -> Int[np.ndarray, "cells axes"]:
    return np.indices(size).reshape(len(size), -1).T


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


# Nearest neighbours are a distance 1 apart on every lattice.
_HEXAGONAL = np.array([[1, 0], [0.5, math.sqrt(0.75)]])
_FACE_CENTRED = math.sqrt(2) * (1 - np.eye(3))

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
    "kagome": _corner_sharing(2 * _HEXAGONAL, [(0, 1), (1, 2), (2, 0)]),
    "shastry_sutherland": Lattice(
        2 * np.eye(2),
        np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]),
        (
            *(Link(site, site ^ 2, (site // 2, 0)) for site in range(4)),
            *(Link(site, site ^ 1, (0, site % 2)) for site in range(4)),
        ),
        (Link(0, 3, (0, 0)), Link(2, 1, (1, -1))),
    ),
    "cubic": _bravais(np.eye(3), (1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "pyrochlore": _corner_sharing(_FACE_CENTRED, list(itertools.combinations(range(4), 2))),
}
