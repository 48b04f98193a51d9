"""A Hamiltonian as a linear map on one symmetry sector, in little more memory than a vector.

The sites are split in two halves, so that a state is a few matrices ψ[left state, right state],
one for each way to share the conserved charge, and H = diagonal + Σ_k L_k ⊗ R_k with small sparse
L_k and R_k. In a basis state, a set bit is a spin that points down.
"""

import itertools
import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Inexact, Int
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from hzlib.systems.hamiltonian import Hamiltonian

Symmetry = Literal["number", "parity", "none"]
"""What is conserved: the number of down spins, that number modulo 2, or nothing."""

Vector = Inexact[np.ndarray, " states"]

# S^a = Σ_s _LADDER[a, s] O_s, with O = (S⁺, S⁻, S^z).
_LADDER = np.array([[0.5, 0.5, 0], [-0.5j, 0.5j, 0], [0, 0, 1]])
_RAISE, _LOWER, _Z = range(3)
# Below this many entries, one sparse matrix beats many small products.
_ASSEMBLED_ENTRIES = 3_000_000


class _Products(NamedTuple):
    """Σ_t weight[t] × a product of ladder operators and at most one S^z, as bit masks."""

    weight: Inexact[np.ndarray, " terms"]
    flips: Int[np.ndarray, " terms"]
    raises: Int[np.ndarray, " terms"]
    reads: Int[np.ndarray, " terms"]

    def matrix(self, targets: np.ndarray, sources: np.ndarray) -> sparse.csr_array:
        """The part of the operator that leads from the sorted `sources` to the sorted `targets`."""
        term, column = np.nonzero(sources & self.flips[:, None] == self.raises[:, None])
        reached = sources[column] ^ self.flips[term]
        row = np.searchsorted(targets, reached) % len(targets)
        reads = self.reads[term]
        values = self.weight[term] * np.where(reads, 0.5 - (sources[column] & reads > 0), 1)
        kept = targets[row] == reached
        shape = len(targets), len(sources)
        return sparse.csr_array((values[kept], (row[kept], column[kept])), shape=shape)


def _products(weights: np.ndarray, *, across: bool = False) -> _Products:
    """From weights[site, s] or weights[site, s, site′, s′]; diagonal terms only if `across`."""
    found = np.argwhere(weights)
    bits, kinds = 1 << found[:, ::2], found[:, 1::2]
    masks = [(bits * chosen).sum(1) for chosen in (kinds != _Z, kinds == _RAISE, kinds == _Z)]
    kept = across | (masks[0] > 0)
    return _Products(weights[tuple(found.T)][kept], *(mask[kept] for mask in masks))


def ladder_form(system: Hamiltonian) -> tuple[np.ndarray, np.ndarray]:
    """The couplings [bond, s, s′] and fields [site, s] of (S⁺, S⁻, S^z); real if they can be."""
    couplings, fields = _LADDER.T @ system.exchange @ _LADDER, system.field @ _LADDER
    if couplings.imag.any() or fields.imag.any():
        return couplings, fields
    return couplings.real, fields.real


class _Half:
    """The basis states of some sites, grouped by charge, and their own part of H."""

    def __init__(self, couplings: np.ndarray, fields: np.ndarray, symmetry: Symmetry) -> None:
        self.n_sites = len(fields)
        upper = np.triu(np.ones((self.n_sites,) * 2), 1)[:, None, :, None] * couplings
        own = zip(_products(upper), _products(fields), strict=True)
        self.own = _Products(*map(np.concatenate, own))
        self._zz, self._z = upper[:, _Z, :, _Z].real, fields[:, _Z].real
        states = np.arange(2**self.n_sites)
        charges = np.bitwise_count(states) % modulus(symmetry)
        self.states = {int(charge): states[charges == charge] for charge in np.unique(charges)}

    def spins(self, charge: int) -> Float[np.ndarray, "states sites"]:
        return 0.5 - (self.states[charge][:, None] >> np.arange(self.n_sites) & 1)

    def diagonal(self, spins: Float[np.ndarray, "states sites"]) -> Float[np.ndarray, " states"]:
        return ((spins @ self._zz + self._z) * spins).sum(axis=1)


def modulus(symmetry: Symmetry) -> int:
    """The charge of a basis state is its number of down spins modulo this."""
    return {"number": 255, "parity": 2, "none": 1}[symmetry]


class _Piece(NamedTuple):
    """out[target] += left @ ψ[source] @ rightᵀ, where None is the identity."""

    target: slice
    source: slice
    left: sparse.csr_array | None
    right: sparse.csr_array | None


class Sector:
    """H − offset on the basis states of one charge."""

    def __init__(self, system: Hamiltonian, symmetry: Symmetry, charge: int) -> None:
        couplings, fields = _dense_terms(system)
        self.dtype = couplings.dtype
        cut = system.n_sites // 2
        left = _Half(couplings[:cut, :, :cut], fields[:cut], symmetry)
        right = _Half(couplings[cut:, :, cut:], fields[cut:], symmetry)
        across = couplings[:cut, :, cut:].copy()

        shares = [
            (a, b)
            for a, b in itertools.product(left.states, right.states)
            if (a + b) % modulus(symmetry) == charge
        ]
        diagonals = []
        for a, b in shares:
            spins = left.spins(a), right.spins(b)
            block = spins[0] @ across[:, _Z, :, _Z].real @ spins[1].T
            block += left.diagonal(spins[0])[:, None]
            block += right.diagonal(spins[1])
            diagonals.append(block.ravel())
        across[:, _Z, :, _Z] = 0
        self.diagonal: Float[np.ndarray, " states"] = np.concatenate(diagonals)
        bounds = np.cumsum([0, *map(len, diagonals)]).tolist()
        blocks = dict(
            zip(shares, itertools.starmap(slice, itertools.pairwise(bounds)), strict=True)
        )

        pieces = []
        for (a, b), block in blocks.items():
            pieces.append(_Piece(block, block, left.own.matrix(*[left.states[a]] * 2), None))
            pieces.append(_Piece(block, block, None, right.own.matrix(*[right.states[b]] * 2)))
        for site, kind in np.argwhere(across.any(axis=(2, 3))):
            weights = np.zeros((cut, 3))
            weights[site, kind] = 1
            near, far = _products(weights, across=True), _products(across[site, kind], across=True)
            change = {_RAISE: -1, _LOWER: 1, _Z: 0}[kind]
            for ((a, b), source), ((c, d), target) in itertools.product(blocks.items(), repeat=2):
                if (a + change - c) % modulus(symmetry) == 0:
                    first = near.matrix(left.states[c], left.states[a])
                    second = far.matrix(right.states[d], right.states[b])
                    pieces.append(_Piece(target, source, first, second))
        self._pieces = [p for p in pieces if all(m is None or m.nnz for m in (p.left, p.right))]

    @property
    def is_diagonal(self) -> bool:
        return not self._pieces

    def matrix(self) -> sparse.csr_array:
        """The whole operator; for small sectors."""
        states = np.arange(len(self.diagonal))
        rows, columns, values = [states], [states], [self.diagonal.astype(self.dtype)]
        for piece in self._pieces:
            left, right = (factor.tocoo() for factor in _factors(piece))
            height, width = right.shape
            rows.append((piece.target.start + left.row[:, None] * height + right.row).ravel())
            columns.append((piece.source.start + left.col[:, None] * width + right.col).ravel())
            values.append(np.outer(left.data, right.data).ravel())
        indices = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array((np.concatenate(values), indices), shape=(len(states),) * 2)

    def product(self) -> Callable[[Vector], Vector]:
        """The function ψ → Hψ."""
        entries = sum(left.nnz * right.nnz for left, right in map(_factors, self._pieces))
        if entries <= _ASSEMBLED_ENTRIES:
            return self.matrix().__matmul__
        steps = [_step(piece) for piece in self._pieces]

        def apply(vector: Vector) -> Vector:
            out = self.diagonal * vector
            for step in steps:
                step(vector, out)
            return out

        return apply


def _factors(piece: _Piece) -> tuple[sparse.csr_array, sparse.csr_array]:
    size = piece.source.stop - piece.source.start
    given = piece.left, piece.right
    rest = size // math.prod(factor.shape[1] for factor in given if factor is not None)
    left, right = (sparse.eye_array(rest, format="csr") if f is None else f for f in given)
    return left, right


def _step(piece: _Piece) -> Callable[[Vector, Vector], None]:
    """A function that adds the piece's action on a vector to `out`."""
    left, right = _factors(piece)
    # Whenever there is a right factor, the left one only picks and scales rows.
    picked = left.tocoo()

    def step(vector: Vector, out: Vector) -> None:
        source = vector[piece.source].reshape(left.shape[1], -1)
        target = out[piece.target].reshape(left.shape[0], -1)
        if piece.right is None:
            target += left @ source
        elif piece.left is None:
            target += (right @ source.T).T
        else:
            target[picked.row] += (right @ source[picked.col].T * picked.data).T

    return step


def _dense_terms(system: Hamiltonian) -> tuple[np.ndarray, np.ndarray]:
    """Symmetric couplings [site, s, site′, s′] and fields, in an order that cuts few bonds."""
    bonds, fields = ladder_form(system)
    couplings = np.zeros((system.n_sites, 3) * 2, bonds.dtype)
    couplings[system.pairs[:, 0], :, system.pairs[:, 1]] = bonds
    couplings = couplings + couplings.transpose(2, 3, 0, 1)
    graph = sparse.csr_array(couplings.any(axis=(1, 3)))
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    return couplings[order][:, :, order], fields[order]
