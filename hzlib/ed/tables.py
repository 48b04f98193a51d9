"""An operator on state vectors as tables for the two halves of the sites, for ed/matrix_free.py.

A vector holds several spaces one after another, each padded to whole chunks.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Inexact, Int

from hzlib.ed.basis import Space, batches
from hzlib.ed.operators import Move, Operator

_STATES_AT_ONCE = 2**18


class Tables(NamedTuple):
    """(Hψ)[s] = diagonal[s] ψ[s] + Σ_k values[left[l, k] + right[r, k]] ψ[s_k], over the moves k.

    Here l = row[s], r = column[s] and s_k = starts[l, k] + ranks[r, k]. A row is a state of the
    left half in one sector. The last row is for the padding, and finds only zeros.
    """

    row: Int[np.ndarray, "chunks chunk"]
    column: Int[np.ndarray, "chunks chunk"]
    diagonal: Float[np.ndarray, "chunks chunk"]
    sector: Int[np.ndarray, " chunks"]
    starts: Int[np.ndarray, "rows moves"]
    ranks: Int[np.ndarray, "columns moves"]
    left: Int[np.ndarray, "rows moves"]
    right: Int[np.ndarray, "columns moves"]
    values: Inexact[np.ndarray, " entries"]

    @property
    def is_state(self) -> np.ndarray:
        """False for the padding."""
        return self.row < len(self.starts) - 1


def tables_of(operator: Operator, spaces: Sequence[Space], chunk: int) -> Tables:
    """For spaces that differ only in their charge, which the operator must conserve."""
    first = spaces[0]
    moves = [move for move in operator.tables if any(move.shifts)]
    (left, left_targets), (right, right_targets) = (_half(first, moves, side) for side in (0, 1))
    entries = [operator.tables[move].ravel() for move in moves]
    bounds = np.cumsum([0, *map(len, entries)])
    values = np.concatenate([*entries, np.zeros(max(map(len, entries), default=1))])
    left += bounds[:-1]

    lefts: list[np.ndarray] = []
    starts, sectors, size = [], [], 0
    sizes = [-(-space.size // chunk) * chunk for space in spaces]
    row, column = np.full(sum(sizes), -1, np.int32), np.zeros(sum(sizes), np.int32)
    for sector, space in enumerate(spaces):
        for ranks in batches(space.size, _STATES_AT_ONCE):
            row[size + ranks], column[size + ranks] = space.states(ranks)
        own = row[size : size + space.size]
        present = np.bincount(own, minlength=len(left)) > 0
        own[:] = (np.cumsum(present) - 1 + sum(len(one) for one in lefts))[own]
        lefts.append(np.flatnonzero(present))
        starts.append(size + space.ranks(left_targets[present], np.array(0)))
        sectors += [sector] * (sizes[sector] // chunk)
        size += sizes[sector]
    states, zero = np.concatenate(lefts), np.array(0)
    row[row < 0] = len(states)

    left_factor, right_factor = _diagonal_factors(operator, first)
    diagonal = np.zeros(size)
    for sector, space in enumerate(spaces):
        diagonal[sum(sizes[:sector]) :][: space.size] = np.concatenate(
            [(left_factor[a] @ right_factor[b].T).ravel() for a, b in _blocks(space)]
        )
    return Tables(
        row=row.reshape(-1, chunk),
        column=column.reshape(-1, chunk),
        diagonal=diagonal.reshape(-1, chunk),
        sector=np.array(sectors, np.int32),
        starts=np.vstack([*starts, np.zeros(len(moves))]).astype(np.int32),
        ranks=(first.ranks(zero, right_targets) - first.ranks(zero, zero)).astype(np.int32),
        left=np.vstack([left[states], np.full(len(moves), bounds[-1])]).astype(np.int32),
        right=right.astype(np.int32),
        values=values,
    )


def origins(spaces: Sequence[Space]) -> Int[np.ndarray, " states"]:
    """The place of each state of the spaces among all states, with site 0 the slowest index."""
    total = np.cumprod(spaces[0].dimensions)
    first, second = spaces[0].weighted(total[-1] // total)
    blocks = (block for space in spaces for block in _blocks(space))
    return np.concatenate([np.add.outer(first[a], second[b]).ravel() for a, b in blocks])


def _blocks(space: Space) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The left and the right states of each of the matrices that make up the space, in order."""
    left, right = space.charges
    for charge in np.unique(left):
        partner = (space.charge - charge) % space.modulus
        yield np.flatnonzero(left == charge), np.flatnonzero(right == partner)


def _half(space: Space, moves: Sequence[Move], side: int) -> tuple[np.ndarray, np.ndarray]:
    """For each state and move: this half's share of the place in the table, and its new state."""
    digits = dict(zip(space.halves[side].tolist(), space.half_digits[side].T, strict=True))
    states = np.arange(len(space.half_digits[side]))
    places, targets = np.zeros((len(moves), len(states)), int), np.tile(states, (len(moves), 1))
    for k, move in enumerate(moves):
        for site, shift in zip(*move, strict=True):
            places[k] *= (size := space.dimensions[site])
            if site in digits:
                own = digits[site].astype(int)
                places[k] += own
                targets[k] += ((own + shift) % size - own) * space.strides[side, site]
    return places.T, targets.T


def _diagonal_factors(operator: Operator, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Matrices whose product [left state, right state] is the operator's diagonal."""
    moves = [move for move in operator.tables if not any(move.shifts)]
    left, right = (_half(space, moves, side)[0] for side in (0, 1))
    firsts, seconds = [np.zeros(len(left))], [np.ones(len(right))]
    for k, move in enumerate(moves):
        table = operator.tables[move].real.ravel()
        if not right[:, k].any():
            firsts[0] += table[left[:, k]]
            continue
        for place in np.unique(left[:, k]):
            firsts.append(left[:, k] == place)
            seconds.append(table[place + right[:, k]])
    return np.stack(firsts, 1), np.stack(seconds, 1)
