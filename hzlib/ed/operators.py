"""An operator on spins as tables of its matrix elements between basis states.

A basis state gives each site a digit s − m, from 0 to 2s. Any product of one-site matrices is a
sum of moves, each of which adds fixed shifts to a few digits, modulo their dimensions.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Inexact, Int

from hzlib.network.products import Factors, site_products
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput

# Entries this small, beside the largest term on the same sites, are rounding.
_ROUNDING = 4e-15
_MOST_ENTRIES = 2**25


class Move(NamedTuple):
    sites: tuple[int, ...]  # ascending
    shifts: tuple[int, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Operator:
    """⟨s|O|s + shifts⟩ = tables[move][the digits of s on the move's sites], summed over moves."""

    dimensions: tuple[int, ...]
    tables: Mapping[Move, Inexact[np.ndarray, "..."]]

    @classmethod
    def of(cls, dimensions: Iterable[int], products: Iterable[tuple[complex, Factors]]) -> Self:
        """Σ coefficient × ⊗ factors[site]; real if it is so but for rounding."""
        tables: dict[Move, np.ndarray] = {}
        sizes: dict[tuple[int, ...], float] = {}
        for coefficient, factors in products:
            sites = tuple(sorted(factors))
            bands = [_bands(factors[site]) for site in sites]
            if math.prod(len(one) * len(one[0][1]) for one in bands if one) > _MOST_ENTRIES:
                raise BadInput(f"a term on {len(sites)} sites is too long to diagonalise.")
            for chosen in itertools.product(*bands):
                table: np.ndarray = np.array(coefficient)
                for _, band in chosen:
                    table = np.multiply.outer(table, band)
                move = Move(sites, tuple(shift for shift, _ in chosen))
                tables[move] = np.asarray(tables.get(move, 0j) + table)
                sizes[sites] = max(sizes.get(sites, 0.0), float(np.abs(table).max()))
        for move, table in tables.items():
            for part in table.real, table.imag:
                part[np.abs(part) <= _ROUNDING * sizes[move.sites]] = 0
        real = not any(table.imag.any() for table in tables.values())
        kept = {move: one.real if real else one for move, one in tables.items() if one.any()}
        return cls(tuple(dimensions), kept)

    @cached_property
    def dtype(self) -> np.dtype:
        return np.result_type(float, *{table.dtype for table in self.tables.values()})

    @cached_property
    def bound(self) -> float:
        """At least the norm of the operator."""
        return float(sum(np.abs(table).max() for table in self.tables.values()))

    @cached_property
    def is_diagonal(self) -> bool:
        return not any(any(move.shifts) for move in self.tables)

    @cached_property
    def entries_in_a_row(self) -> float:
        """Their mean number, over all basis states."""
        moving = (table for move, table in self.tables.items() if any(move.shifts))
        return 1 + float(sum(np.count_nonzero(table) / table.size for table in moving))

    def changes(self, move: Move) -> list[Int[np.ndarray, "..."]]:
        """What the move adds to each site's digit, in arrays that broadcast to its table."""
        sizes = [self.dimensions[site] for site in move.sites]
        digits = np.indices(sizes, sparse=True)
        return [(a + k) % size - a for a, k, size in zip(digits, move.shifts, sizes, strict=True)]

    def conserving(self, modulus: int) -> Self:
        """The part that keeps the sum of the digits, modulo `modulus`."""
        tables = {
            move: np.where(sum(self.changes(move)) % modulus == 0, table, 0)
            for move, table in self.tables.items()
        }
        return type(self)(self.dimensions, {move: one for move, one in tables.items() if one.any()})

    def images(
        self, permutation: Int[np.ndarray, " sites"], flip: bool = False
    ) -> Iterator[tuple[Move, np.ndarray]]:
        """The tables of U O U†, where U takes site i to permutation[i], and m to −m if `flip`."""
        places = permutation.tolist()
        for (sites, shifts), table in self.tables.items():
            if flip:
                table = np.flip(table)
                shifts = tuple(-k % size for k, size in zip(shifts, table.shape, strict=True))
            axes = sorted(range(len(sites)), key=lambda axis: places[sites[axis]])
            move = Move(tuple(places[sites[a]] for a in axes), tuple(shifts[a] for a in axes))
            yield move, table.transpose(axes)

    def commutes(self, permutation: Int[np.ndarray, " sites"], flip: bool = False) -> bool:
        """Each table is judged by its own size, so that a strong term hides no weak one."""
        if not np.array_equal(np.take(self.dimensions, permutation), self.dimensions):
            return False
        for move, table in self.images(permutation, flip):
            own = self.tables.get(move)
            if own is None or np.abs(own - table).max() > 1e-13 * np.abs(own).max():
                return False
        return True

    def averaged(self, permutations: np.ndarray, flips: np.ndarray) -> Self:
        """The mean of U O U† over a group."""
        tables: dict[Move, np.ndarray] = {}
        for permutation, flip in zip(permutations, flips, strict=True):
            for move, table in self.images(permutation, flip):
                tables[move] = tables.get(move, 0) + table / len(flips)
        return type(self)(self.dimensions, tables)

    def plus(self, other: Self, factor: float) -> Self:
        tables = dict(self.tables)
        for move, table in other.tables.items():
            tables[move] = tables.get(move, 0) + factor * table
        return type(self)(self.dimensions, tables)


def operator_of(system: Hamiltonian) -> Operator:
    """H − offset."""
    spin = [site.operators for site in system.sites]
    products: list[tuple[complex, Factors]] = []
    for (i, j), coupling in zip(system.pairs.tolist(), system.exchange, strict=True):
        partners = np.tensordot(coupling, spin[j], 1)
        products += [(1, {i: spin[i][a], j: partners[a]}) for a in range(3) if coupling[a].any()]
    for i, (field, ion) in enumerate(zip(system.field, system.single_ion, strict=True)):
        if field.any():
            products.append((1, {i: np.tensordot(field, spin[i], 1)}))
        if ion.any():
            products.append((1, {i: np.einsum("ab,axy,byz->xz", ion, spin[i], spin[i])}))
    products += site_products(system.expanded_terms, system.sites)
    return Operator.of([site.dimension for site in system.sites], products)


def total_spin_squared(system: Hamiltonian) -> Operator:
    """(Σ_i S_i)² = Σ_i s_i (s_i + 1) + 2 Σ_{i<j} S_i·S_j."""
    spin = [site.operators for site in system.sites]
    products: list[tuple[complex, Factors]] = [(system.spins @ (system.spins + 1), {})]
    for i, j in itertools.combinations(range(system.n_sites), 2):
        products += [(2, {i: spin[i][a], j: spin[j][a]}) for a in range(3)]
    return Operator.of([site.dimension for site in system.sites], products)


def _bands(matrix: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """(k, matrix[a, a + k] for each a) of the cyclic diagonals that are not zero."""
    rows = np.arange(len(matrix))
    bands = matrix[rows, (rows + rows[:, None]) % len(rows)]
    return [(shift, bands[shift]) for shift in np.flatnonzero(bands.any(axis=1)).tolist()]
