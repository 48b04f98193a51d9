"""One symmetry sector: its vectors, and the matrix of an operator in it.

A state with U_g ψ = χ(g) ψ has ψ(g r) = conj χ(g) ψ(r). It is held as c_r = √n_r ψ(r), over the
representatives r of the orbits, of length n_r, on which χ allows it not to vanish. Then

    (O c)_r = Σ_s ⟨r|O|s⟩ conj χ(g) √(n_r / n_r′) c_r′,   where s = g r′.
"""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Inexact
from scipy import sparse

from hzlib.ed.basis import Indices, Orbits, Space, batches
from hzlib.ed.operators import Operator

Vector = Inexact[np.ndarray, "states ..."]
_ENTRIES_AT_ONCE = 2**16  # so that the work stays in the cache


class Rows(NamedTuple):
    """The entries ⟨s|O|s′⟩ of some states s, row by row. Each row starts with its diagonal."""

    starts: Indices
    rows: Indices
    ranks: Indices
    values: Inexact[np.ndarray, " entries"]


class RowMaker:
    """Finds the rows of an operator, all moves at once, for the states of `space`."""

    def __init__(self, operator: Operator, space: Space) -> None:
        self.space = space
        tables = [np.ones(1, operator.dtype)]
        steps = [np.zeros((2, 1), np.int64)]
        strides = np.zeros((len(operator.tables) + 1, len(operator.dimensions)))
        moves = sorted(operator.tables, key=lambda move: not any(move.shifts))
        for row, move in enumerate(moves, 1):
            table, sites = operator.tables[move], list(move.sites)
            strides[row, sites] = table.size // np.cumprod(table.shape)
            changes = np.array(np.broadcast_arrays(*operator.changes(move)), np.int64)
            steps.append(space.strides[:, sites] @ changes.reshape(len(sites), table.size))
            tables.append(table.ravel())
        self._values, self._steps = np.concatenate(tables), np.hstack(steps)
        self._present = self._values != 0
        self._moving = 1 + sum(any(move.shifts) for move in moves)
        self._strides = strides.T
        self._offsets = np.cumsum([0, *map(len, tables[:-1])])
        self.at_once = _ENTRIES_AT_ONCE // len(tables) + 1

    def __call__(self, left: Indices, right: Indices, columns: Space | None = None) -> Rows:
        """`columns` is the space that the operator leads from, if it changes the charge."""
        places = (self.space.digits(left, right) @ self._strides).astype(np.intp) + self._offsets
        diagonal = self._values.take(places[:, self._moving :]).sum(axis=1)
        places = np.ascontiguousarray(places[:, : self._moving])
        present = self._present.take(places)
        present[:, 0] = columns is None
        counts = np.count_nonzero(present, axis=1)
        rows, places = np.repeat(np.arange(len(left)), counts), places.ravel()[present.ravel()]
        ranks = (columns or self.space).ranks(
            left.take(rows) + self._steps[0].take(places),
            right.take(rows) + self._steps[1].take(places),
        )
        starts, values = np.cumsum(counts) - counts, self._values.take(places)
        if columns is None:
            values[starts] = diagonal
        return Rows(starts, rows, ranks, values)


@dataclasses.dataclass(frozen=True, eq=False)
class Sector:
    """The states of one charge on which each element g is the number characters[g]."""

    orbits: Orbits
    characters: Inexact[np.ndarray, " elements"]

    @cached_property
    def kept(self) -> np.ndarray:
        """Whether each orbit has a state in the sector."""
        kept = np.ones(self.orbits.size, bool)
        for orbits, character in zip(self.orbits.stabilisers, self.characters, strict=False):
            if abs(character - 1) > 1e-9:
                kept[orbits] = False
        return kept

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(self.kept))

    def states(self, at_once: int, places: Indices | None = None) -> Iterator[tuple[Indices, ...]]:
        """In batches: places in a vector, by default all; left; right; and √n_r."""
        orbits = np.flatnonzero(self.kept)
        for batch in batches(self.size if places is None else len(places), at_once):
            batch = batch if places is None else places[batch]
            chosen = orbits.take(batch)
            yield batch, *self.orbits.representatives(chosen), self.orbits.norms[chosen]

    def amplitudes(self, vector: Vector) -> "Amplitudes":
        values = np.zeros(self.orbits.size, vector.dtype)
        values[self.kept] = vector
        return Amplitudes(self.orbits, values / self.orbits.norms, self.characters.conj())

    def applied(
        self, maker: RowMaker, source: "Amplitudes", places: Indices | None = None
    ) -> Vector:
        """O|source⟩, which must lie in this sector; at `places` only, if they are given."""
        columns = source.orbits.space
        other = None if columns.charge == self.orbits.space.charge else columns
        parts = []
        for _, left, right, norms in self.states(maker.at_once, places):
            _, rows, ranks, values = maker(left, right, other)
            values = values * source.at(ranks)
            sums = np.bincount(rows, values.real, len(left))
            if np.iscomplexobj(values):
                sums = sums + 1j * np.bincount(rows, values.imag, len(left))
            parts.append(norms * sums)
        return np.concatenate(parts)

    def expand(self, vector: Vector) -> Vector:
        """Over all basis states, with site 0 the slowest index and m falling from +s."""
        space, amplitudes = self.orbits.space, self.amplitudes(vector)
        total = np.cumprod(space.dimensions)
        first, second = space.weighted(total[-1] // total)
        full = np.zeros(total[-1], np.result_type(vector, self.characters))
        for ranks in batches(space.size, _ENTRIES_AT_ONCE):
            left, right = space.states(ranks)
            full[first.take(left) + second.take(right)] = amplitudes.at(ranks)
        return full


class Amplitudes(NamedTuple):
    """ψ(s) on all the states of a space."""

    orbits: Orbits
    values: Inexact[np.ndarray, " orbits"]
    phases: Inexact[np.ndarray, " elements"]

    def at(self, ranks: Indices) -> Inexact[np.ndarray, " states"]:
        orbits, elements = self.orbits.locate(ranks)
        return self.values.take(orbits) * self.phases.take(elements)


class Matrices:
    """An operator's entries between orbits, from which that of any character is one pass away."""

    def __init__(self, operator: Operator, orbits: Orbits) -> None:
        maker, norms = RowMaker(operator, orbits.space), orbits.norms
        counts, columns, elements, weights = [np.zeros(1, np.int64)], [], [], []
        for batch in batches(orbits.size, maker.at_once):
            starts, rows, ranks, values = maker(*orbits.representatives(batch))
            reached, element = orbits.locate(ranks)
            if orbits.order > 1:
                values *= norms.take(batch).take(rows) / norms.take(reached)
            counts.append(np.diff(starts, append=len(rows)))
            columns.append(reached.astype(np.int32))
            elements.append(element.astype(np.min_scalar_type(orbits.order)))
            weights.append(values)
        self._bounds = np.cumsum(np.concatenate(counts)).astype(np.int32)
        self._columns, self._elements = np.concatenate(columns), np.concatenate(elements)
        del columns
        self._weights = np.concatenate(weights)

    def matrix(self, sector: Sector) -> sparse.csr_array:
        """Entries in one place are not added up."""
        if sector.orbits.order == 1:
            arrays = self._weights, self._columns, self._bounds
            return sparse.csr_array(arrays, shape=(sector.size,) * 2)
        kept, phases = sector.kept, sector.characters.conj()
        places, lengths = np.cumsum(kept, dtype=np.int32) - 1, np.diff(self._bounds)
        bounds = np.cumsum(np.append(0, lengths[kept]), dtype=np.int32)
        values = np.empty(bounds[-1], np.result_type(phases, self._weights))
        columns, done = np.empty(bounds[-1], np.int32), 0
        # An entry in the column of an absent orbit becomes a zero in that of its neighbour.
        places[places < 0] = 0
        for rows in batches(len(kept), _ENTRIES_AT_ONCE // int(lengths.max())):
            part: slice | Indices = slice(self._bounds[rows[0]], self._bounds[rows[-1] + 1])
            if not kept[rows].all():
                part = self._bounds[rows[0]] + np.flatnonzero(np.repeat(kept[rows], lengths[rows]))
            reached = self._columns[part].astype(np.intp)
            target = slice(done, done := done + len(reached))
            weights = self._weights[part] * kept.take(reached)
            values[target] = phases.take(self._elements[part]) * weights
            columns[target] = places.take(reached)
        return sparse.csr_array((values, columns, bounds), shape=(sector.size,) * 2)
