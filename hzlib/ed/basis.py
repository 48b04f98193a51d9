"""The basis states of one charge, and their orbits under a group.

The sites are split in two halves, and a state is a pair of numbers (left, right), so that its
place and its images come from small tables (Lin, Phys. Rev. B 42, 6561).
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

Indices = Int[np.ndarray, " states"]
_SIEVED_AT_ONCE = 2**16


class Group(NamedTuple):
    """Element g takes the spin at site i to permutations[g, i], and m to −m where flips[g]."""

    permutations: Int[np.ndarray, "elements sites"]
    flips: Bool[np.ndarray, " elements"]

    @classmethod
    def of(cls, permutations: Int[np.ndarray, "elements sites"], flip: bool = False) -> "Group":
        """The permutations, and with `flip` the same again with all spins turned over."""
        flips = np.arange(len(permutations) * (1 + flip)) >= len(permutations)
        return cls(np.tile(permutations, (1 + flip, 1)), flips)


def count_states(dimensions: Sequence[int], modulus: int) -> list[int]:
    """How many basis states have each charge."""
    counts = reduce(np.convolve, [np.ones(size, object) for size in dimensions])
    return [int(counts[charge::modulus].sum()) for charge in range(modulus)]


class Space:
    """The basis states whose digits add up to `charge`, modulo `modulus`.

    Those with one charge of the left half are consecutive, and form a matrix [left, right].
    """

    def __init__(
        self, dimensions: Sequence[int], order: Sequence[int], modulus: int, charge: int
    ) -> None:
        self.dimensions, self.order = np.array(dimensions), np.array(order)
        self.modulus, self.charge = modulus, charge
        logarithms = np.cumsum([0, *np.log(self.dimensions[self.order])])
        cut = int(np.abs(logarithms - logarithms[-1] / 2).argmin())
        self.halves = self.order[:cut], self.order[cut:]
        # What a unit of each site's digit adds to (left, right).
        self.strides = np.zeros((2, len(order)), np.int64)
        self.half_digits = []
        for strides, sites in zip(self.strides, self.halves, strict=True):
            sizes = self.dimensions[sites]
            strides[sites] = np.cumprod(sizes) // sizes
            states = np.arange(math.prod(sizes))[:, None]
            self.half_digits.append((states // strides[sites] % sizes).astype(np.int16))
        self.charges = [digits.sum(axis=1) % modulus for digits in self.half_digits]

        self._lefts, self._rights = (np.argsort(one, kind="stable") for one in self.charges)
        counts = np.bincount(self.charges[1], minlength=modulus)
        firsts, needed = np.cumsum(counts) - counts, (charge - self.charges[0]) % modulus
        self._ends = np.cumsum(counts[needed[self._lefts]])
        self._start = self._ends[np.argsort(self._lefts)] - counts[needed]
        self._place = np.argsort(self._rights) - firsts[self.charges[1]]
        self._first_right = firsts[needed]
        self.size = int(self._ends[-1])

    def with_charge(self, charge: int) -> "Space":
        return Space(self.dimensions.tolist(), self.order.tolist(), self.modulus, charge)

    def ranks(self, left: Indices, right: Indices) -> Indices:
        return self._start.take(left) + self._place.take(right)

    def states(self, ranks: Indices) -> tuple[Indices, Indices]:
        left = self._lefts.take(np.searchsorted(self._ends, ranks, side="right"))
        return left, self._rights.take((self._first_right - self._start).take(left) + ranks)

    def digits(self, left: Indices, right: Indices) -> Int[np.ndarray, "states sites"]:
        parts = self.half_digits[0].take(left, axis=0), self.half_digits[1].take(right, axis=0)
        return np.hstack(parts)[:, np.argsort(self.order)]

    def weighted(self, weights: Int[np.ndarray, " sites"]) -> list[Indices]:
        """Two tables, whose entries at `left` and `right` add up to Σ_i weights[i] digit_i."""
        return [
            one @ weights[sites] for one, sites in zip(self.half_digits, self.halves, strict=True)
        ]

    def images(self, permutation: Int[np.ndarray, " sites"], flip: bool) -> list[Indices]:
        """Two tables that add up to the image's left × 2³² + right."""
        weights = ((self.strides[0] << 32) + self.strides[1])[permutation]
        first, second = self.weighted(weights)
        return [weights @ (self.dimensions - 1) - first, -second] if flip else [first, second]

    def ranks_of_images(self, images: list[Indices], left: Indices, right: Indices) -> Indices:
        codes = images[0].take(left) + images[1].take(right)
        return self.ranks(codes >> 32, codes & 0xFFFFFFFF)


class Orbits:
    """One representative r of each orbit of a space under a group, whose identity is first."""

    def __init__(self, space: Space, group: Group) -> None:
        self.space, self.group, self.order = space, group, len(group.flips)
        self.stabilisers: list[Indices] = []  # for each element, the orbits whose r it keeps
        self.size = space.size
        if self.order == 1:
            return
        images = [space.images(*element) for element in zip(*group, strict=True)]
        self._left, self._right = map(np.concatenate, zip(*self._sieved(images), strict=True))
        self.size, self._bits = len(self._left), (self.order - 1).bit_length()
        kind: Any = np.int32 if self.size << self._bits < 2**31 else np.int64
        self._keys: np.ndarray = np.empty(space.size, kind)
        own, numbers = space.ranks(self._left, self._right), np.arange(self.size, dtype=kind)
        for element, tables in enumerate(images):
            ranks = space.ranks_of_images(tables, self._left, self._right)
            self._keys[ranks] = numbers << self._bits | element
            self.stabilisers.append(np.flatnonzero(ranks == own))

    def _sieved(self, images: list[list[Indices]]) -> Iterator[tuple[Indices, Indices]]:
        """The states that are below all their images; each element rules out part of the rest."""
        for start in range(0, self.space.size, _SIEVED_AT_ONCE):
            stop = min(start + _SIEVED_AT_ONCE, self.space.size)
            left, right = self.space.states(np.arange(start, stop))
            codes = (left << 32) + right
            for first, second in images[1:]:
                kept = np.flatnonzero(first.take(left) + second.take(right) >= codes)
                left, right, codes = left.take(kept), right.take(kept), codes.take(kept)
                if not len(kept):
                    break
            yield left, right

    @cached_property
    def norms(self) -> np.ndarray:
        """The square root of each orbit's length."""
        if self.order == 1:
            return np.broadcast_to(1.0, self.size)
        return np.sqrt(self.order / np.bincount(np.concatenate(self.stabilisers)))

    def representatives(self, orbits: Indices) -> tuple[Indices, Indices]:
        if self.order == 1:
            return self.space.states(orbits)
        return self._left.take(orbits), self._right.take(orbits)

    def locate(self, ranks: Indices) -> tuple[Indices, Indices]:
        """The orbit of each state, and an element that makes the state from the orbit's r."""
        if self.order == 1:
            return ranks, np.zeros_like(ranks)
        keys = self._keys.take(ranks)
        return keys >> self._bits, keys & ((1 << self._bits) - 1)


def batches(size: int, at_once: int) -> Iterator[Indices]:
    at_once = max(at_once, 1)
    return (np.arange(start, min(start + at_once, size)) for start in range(0, size, at_once))
