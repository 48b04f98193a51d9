"""An operator as a linear map on one charge's states, in little more memory than a vector.

A state is a few matrices ψ[left, right], one for each way to share the charge between the halves,
and O = diagonal + Σ_k L_k ⊗ R_k with small sparse L_k and R_k.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Inexact
from scipy import sparse

from hzlib.ed.basis import Space
from hzlib.ed.operators import Move, Operator
from hzlib.ed.sectors import Vector


class _Block(NamedTuple):
    places: slice
    left: np.ndarray
    right: np.ndarray

    def of(self, vector: Vector) -> Inexact[np.ndarray, "left right"]:
        return vector[self.places].reshape(len(self.left), -1)


def diagonal_of(operator: Operator, space: Space) -> Inexact[np.ndarray, " states"]:
    """⟨s|O|s⟩ of a Hermitian operator."""
    still = {move: table for move, table in operator.tables.items() if not any(move.shifts)}
    pairs = _factors(Operator(operator.dimensions, still), space)
    left, right = (
        np.array([one.diagonal() for one in side]).real for side in zip(*pairs, strict=True)
    )
    diagonal = np.empty(space.size)
    for block in _blocks(space):
        np.matmul(left[:, block.left].T, right[:, block.right], out=block.of(diagonal))
    return diagonal


def product_of(operator: Operator, space: Space) -> Callable[[Vector], Vector]:
    """The function ψ → Oψ."""
    moving = {move: table for move, table in operator.tables.items() if any(move.shifts)}
    (on_left, _), (_, on_right), *across = _factors(Operator(operator.dimensions, moving), space)
    diagonal, blocks = diagonal_of(operator, space), _blocks(space)
    own = [
        (one, on_left[one.left][:, one.left], on_right[one.right][:, one.right]) for one in blocks
    ]
    shared = []
    for left, right in across:
        for target in blocks:
            rows = left[target.left]
            for source in blocks:
                # A left factor only picks rows.
                picked = rows[:, source.left].tocoo()
                if picked.nnz and (far := right[target.right][:, source.right]).nnz:
                    shared.append((target, picked.row, source, picked.col, far))

    def apply(vector: Vector) -> Vector:
        out = np.multiply(diagonal, vector, dtype=np.result_type(vector, operator.dtype))
        for block, left, right in own:
            source, target = block.of(vector), block.of(out)
            target += left @ source
            target += (right @ source.T).T
        for to, rows, start, columns, far in shared:
            to.of(out)[rows] += (far @ start.of(vector)[columns].T).T
        return out

    return apply


def _blocks(space: Space) -> list[_Block]:
    blocks, start = [], 0
    for charge in np.unique(space.charges[0]):
        left = np.flatnonzero(space.charges[0] == charge)
        right = np.flatnonzero(space.charges[1] == (space.charge - charge) % space.modulus)
        if len(right):
            blocks.append(
                _Block(slice(start, start := start + len(left) * len(right)), left, right)
            )
    return blocks


def _factors(operator: Operator, space: Space) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
    """(L, 1), (1, R), and then an (L_k, R_k) for each change of given digits on the left."""
    alone: tuple[list, list] = [], []
    across = defaultdict(list)
    for move, table in operator.tables.items():
        sides = [np.flatnonzero(np.isin(move.sites, half)).tolist() for half in space.halves]
        near, far = (Move(*(tuple(part[a] for a in axes) for part in move)) for axes in sides)
        if not (near.sites and far.sites):
            alone[bool(far.sites)].append((move, table))
            continue
        table = table.transpose(*sides[0], *sides[1])
        for digits in np.ndindex(table.shape[: len(sides[0])]):
            if table[digits].any():
                across[near, digits].append((far, table[digits]))
    ones = [sparse.eye_array(len(digits), format="csr") for digits in space.half_digits]
    pairs = [(_matrix(space, 0, alone[0]), ones[1]), (ones[0], _matrix(space, 1, alone[1]))]
    for (near, digits), partners in across.items():
        picking = np.zeros(space.dimensions[list(near.sites)])
        picking[digits] = 1
        pairs.append((_matrix(space, 0, [(near, picking)]), _matrix(space, 1, partners)))
    return pairs


def _matrix(space: Space, side: int, tables: list[tuple[Move, np.ndarray]]) -> sparse.csr_array:
    """Moves within one half, on all its states."""
    states = np.arange(len(space.half_digits[side]))

    def entries() -> Iterator[tuple[np.ndarray, ...]]:
        yield np.zeros(0), states[:0], states[:0]
        for (sites, shifts), table in tables:
            strides, sizes = space.strides[side, list(sites)], space.dimensions[list(sites)]
            digits = states[:, None] // strides % sizes
            values = np.broadcast_to(table[*digits.T], len(states))
            reached = states + ((digits + np.array(shifts, int)) % sizes - digits) @ strides
            yield values[values != 0], states[values != 0], reached[values != 0]

    values, rows, columns = map(np.concatenate, zip(*entries(), strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=(len(states),) * 2)
