"""The Hamiltonian in the bases of a node's three legs: its action, and its projection on a bond."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hzlib.dmrg.layout import OTHER_LEGS, Link
from hzlib.network.backend import Array, namespace, on_host, single

# Intermediate arrays of about this many entries stay in a CPU's cache, or keep a GPU busy.
_CPU_CHUNK, _GPU_CHUNK = 1 << 17, 1 << 26
Links = dict[tuple[int, int], Link]


class Block(NamedTuple):
    """Everything beyond one leg, in that leg's basis."""

    energy: Array  # [χ, χ]
    channels: Array  # [k, χ, χ]
    charges: np.ndarray | None = None  # each state's number of up spins, in a sector
    overlaps: tuple[Array, ...] = ()  # [χ, χ′] with each lower state's basis


def combined(factor: Array, channels: Array) -> Array:
    """out[r] = Σ_k factor[r, k] channels[k]."""
    count, size, _ = channels.shape
    return (factor @ channels.reshape(count, size * size)).reshape(len(factor), size, size)


def side_by_side(operators: Array) -> Array:
    """[r, x′, x] as the matrix [x′, (x, r)] that `two_sided` takes."""
    return operators.transpose(1, 2, 0).reshape(operators.shape[1], -1)


def two_sided(tensor: Array, first: Array, second: Array) -> Array:
    """out[z, x′, y′] = Σ_xyr first[x′, (x, r)] tensor[z, x, y] second[y, (r, y′)].

    With r beside x, the sum over r is part of the second matrix product.
    """
    count, rows, columns = tensor.shape
    step = max(1, _chunk(tensor) // (rows * second.shape[1]))
    pieces = []
    for start in range(0, count, step):
        piece = tensor[start : start + step]
        half = piece.reshape(-1, columns) @ second
        pieces.append(first @ half.reshape(len(piece), first.shape[1], -1))
    return pieces[0] if len(pieces) == 1 else namespace(tensor).concatenate(pieces)


def _chunk(array: Array) -> int:
    return _CPU_CHUNK if isinstance(array, np.ndarray) else _GPU_CHUNK


def pair_operator(
    first: Array, second: Array, own_first: Array | None, own_second: Array | None, vectors: int
) -> Callable[[Array], Array]:
    """Σ_r first[r] ⊗ second[r] + own_first ⊗ 1 + 1 ⊗ own_second, on the last legs of [z, x, y].

    It becomes one dense matrix if that is cheaper for this many `vectors` of length x·y.
    """
    xp = namespace(first)
    (rank, x, _), y = first.shape, second.shape[1]
    if rank and x * y * (rank / vectors + 1) < 1.3 * (rank + 1) * (x + y):
        firsts, seconds = [first], [second]
        if own_first is not None:
            firsts.append(own_first[None])
            seconds.append(xp.eye(y, dtype=first.dtype)[None])
        if own_second is not None:
            firsts.append(xp.eye(x, dtype=first.dtype)[None])
            seconds.append(own_second[None])
        dense = xp.concatenate(firsts).reshape(-1, x * x).T @ xp.concatenate(seconds).reshape(
            -1, y * y
        )
        matrix = dense.reshape(x, x, y, y).transpose(0, 2, 1, 3).reshape(x * y, x * y).T
        return lambda tensor: (tensor.reshape(-1, x * y) @ matrix).reshape(tensor.shape)

    wide_first, wide_second = side_by_side(first), second.transpose(2, 0, 1).reshape(y, -1)

    def apply(tensor: Array) -> Array:
        tensor = tensor.reshape(-1, y).reshape(tensor.shape)  # one contiguous copy for all terms
        out = two_sided(tensor, wide_first, wide_second) if rank else xp.zeros_like(tensor)
        if own_first is not None:
            out += own_first @ tensor
        if own_second is not None:
            out += (tensor.reshape(-1, y) @ own_second.T).reshape(tensor.shape)
        return out

    return apply


def leg_operators(blocks: Sequence[Block], links: Links) -> dict[tuple[int, int], Array]:
    """For each ordered pair of legs, the first one's side of their couplings."""
    return {pair: combined(link.near, blocks[pair[0]].channels) for pair, link in links.items()}


class LocalHamiltonian:
    """H on one node's tensor, whose legs are taken in order of length as [a, b, c]."""

    def __init__(
        self, blocks: Sequence[Block], links: Links, sides: dict[tuple[int, int], Array], uses: int
    ) -> None:
        self.order = a, b, c = sorted(range(3), key=lambda leg: len(blocks[leg].energy))
        self.shape = tuple(len(blocks[leg].energy) for leg in self.order)
        self._own = [blocks[leg].energy for leg in self.order]
        self._terms = [
            (sides[i, j] * links[i, j].strength[:, None, None], sides[j, i])
            for i, j in ((a, b), (a, c), (b, c))
        ]
        self._uses = uses

    def in_single_precision(self, uses: int) -> "LocalHamiltonian":
        rough = copy.copy(self)
        rough._own = [single(own) for own in self._own]
        rough._terms = [(single(first), single(second)) for first, second in self._terms]
        rough._uses = uses
        return rough

    @cached_property
    def _pairs(self) -> tuple[Callable[[Array], Array], ...]:
        own, (ab, ac, bc), uses = self._own, self._terms, self._uses
        return (
            pair_operator(*ab, own[0], own[1], uses * self.shape[2]),
            pair_operator(*ac, None, own[2], uses * self.shape[1]),
            *([pair_operator(*bc, None, None, uses * self.shape[0])] if len(bc[0]) else []),
        )

    def flattened(self, tensor: Array) -> Array:
        return tensor.transpose(self.order).reshape(-1)

    def restored(self, vector: Array) -> Array:
        return vector.reshape(self.shape).transpose([self.order.index(leg) for leg in range(3)])

    def __call__(self, vector: Array) -> Array:
        tensor = vector.reshape(self.shape).astype(self._own[0].dtype, copy=False)
        ab, ac, *bc = self._pairs
        out = ac(tensor.transpose(1, 0, 2)).transpose(1, 0, 2)
        out = out + ab(tensor.transpose(2, 0, 1)).transpose(1, 2, 0)
        if bc:
            out += bc[0](tensor)
        return out.reshape(-1).astype(vector.dtype, copy=False)

    def diagonal(self) -> Array:
        ab, ac, bc = (
            (first.diagonal(0, 1, 2).T @ second.diagonal(0, 1, 2)).real
            for first, second in self._terms
        )
        a, b, c = (own.diagonal().real for own in self._own)
        return ((ab + a[:, None] + b)[:, :, None] + (ac + c)[:, None, :] + bc).reshape(-1)


class DiagonalisedHamiltonian(LocalHamiltonian):
    """The same, with each leg in the eigenbasis of its block in the mean field of the others.

    Its diagonal is then a good preconditioner, also where couplings differ by orders of magnitude.
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        links: Links,
        sides: dict[tuple[int, int], Array],
        uses: int,
        tensor: Array,
    ) -> None:
        xp = namespace(tensor)
        dressed = [block.energy for block in blocks]
        for leg, others in enumerate(OTHER_LEGS):
            density = xp.tensordot(tensor.conj(), tensor, (others, others))
            for other in others:
                means = xp.tensordot(sides[leg, other], density, 2) * links[leg, other].strength
                dressed[other] = dressed[other] + xp.tensordot(means, sides[other, leg], 1)
        self._turns = turns = [
            _eigenbasis(energy, block.charges)
            for energy, block in zip(dressed, blocks, strict=True)
        ]
        blocks = [
            block._replace(energy=turn.conj().T @ block.energy @ turn)
            for block, turn in zip(blocks, turns, strict=True)
        ]
        sides = {
            pair: turns[pair[0]].conj().T @ one @ turns[pair[0]] for pair, one in sides.items()
        }
        super().__init__(blocks, links, sides, uses)

    def flattened(self, tensor: Array) -> Array:
        a, b, c = (turn.conj().T for turn in self._turns)
        return super().flattened(transformed(tensor, a, b) @ c.T)

    def restored(self, vector: Array) -> Array:
        a, b, c = self._turns
        return transformed(super().restored(vector), a, b) @ c.T


def _eigenbasis(matrix: Array, charges: np.ndarray | None) -> Array:
    """Column k has the charge of state k."""
    xp = namespace(matrix)
    if charges is None:
        return xp.linalg.eigh(matrix)[1]
    host = on_host(matrix)
    vectors = np.zeros_like(host)
    for charge in np.unique(charges):
        block = np.ix_(charges == charge, charges == charge)
        vectors[block] = np.linalg.eigh(host[block])[1]
    return xp.asarray(vectors)


def projected(
    basis: Array,
    leg: int,
    blocks: Sequence[Block],
    links: Links,
    sides: dict[tuple[int, int], Array],
) -> tuple[Array, Array]:
    """The energy and the channels of the two other legs' blocks, in the isometry basis[x, y, o]."""
    x, y = OTHER_LEGS[leg]
    size = basis.shape[2]
    first = sides[x, y] * links[x, y].strength[:, None, None]
    states = basis.transpose(2, 0, 1).reshape(size, -1)
    inner = pair_operator(first, sides[y, x], blocks[x].energy, blocks[y].energy, size)
    energy = states.conj() @ inner(states.reshape(size, *basis.shape[:2])).reshape(size, -1).T
    channels = [
        combined(
            links[near, leg].far.T * links[near, leg].strength, _sandwich(sides[near, leg], view)
        )
        for near, view in ((x, basis), (y, basis.transpose(1, 0, 2)))
    ]
    return energy, channels[0] + channels[1]


def _sandwich(operators: Array, basis: Array) -> Array:
    """out[r, o′, o] = Σ conj(basis[x′, y, o′]) operators[r, x′, x] basis[x, y, o]."""
    xp = namespace(basis)
    rank, (x, y, size) = len(operators), basis.shape
    if not rank:
        return xp.zeros((0, size, size), basis.dtype)
    if x * size * (y + rank) < rank * y * (x + size):
        wide = basis.transpose(1, 0, 2).reshape(y, x * size)
        transfer = (wide.conj().T @ wide).reshape(x, size, x, size).transpose(0, 2, 1, 3)
        return (operators.reshape(rank, -1) @ transfer.reshape(x * x, -1)).reshape(rank, size, size)
    ket = basis.reshape(x, y * size)
    bra = ket.reshape(x * y, size).conj().T
    step = max(1, _chunk(basis) // basis.size)
    return xp.concatenate(
        [
            bra @ (operators[start : start + step].reshape(-1, x) @ ket).reshape(-1, x * y, size)
            for start in range(0, rank, step)
        ]
    )


def transformed(tensor: Array, first: Array, second: Array) -> Array:
    """out[x′, y′, o] = Σ first[x′, x] second[y′, y] tensor[x, y, o]."""
    half = (first @ tensor.reshape(len(tensor), -1)).reshape(-1, *tensor.shape[1:])
    return second @ half
