"""Contraction of a perfect tree of isometries, a level at a time, for callers who build it.

The Hamiltonian of two sibling blocks is formed whole, as a χ² × χ² matrix. At small χ that is the
cheapest way to apply it several times.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, Inexact

from hzlib.systems.spin import SPIN
from hzlib.tree.arithmetic import fit, matmul
from hzlib.tree.plan import siblings
from hzlib.tree.terms import Couplings


class Blocks(NamedTuple):
    """The subtrees of one level: their own Hamiltonians, and the operators that reach outside."""

    hamiltonian: Complex[Array, "blocks size size"]
    channels: Complex[Array, "blocks k size size"]


def site_blocks(field: Float[Array, "leaves 3"]) -> Blocks:
    """h·S and (S_x, S_y, S_z) of each leaf."""
    spin = jnp.asarray(SPIN, jnp.result_type(field.dtype, jnp.complex64))
    hamiltonian = (field[:, :, None, None] * spin).sum(1)
    return Blocks(hamiltonian, jnp.broadcast_to(spin, (len(field), *spin.shape)))


def pair_hamiltonian(blocks: Blocks, couplings: Couplings) -> Complex[Array, "nodes a*b a*b"]:
    """H_l ⊗ 1 + 1 ⊗ H_r + Σ_kl across[k, l] X_k ⊗ X_l, for the blocks 2n and 2n + 1."""
    left, right = _halves(blocks, couplings)
    nodes, size, _ = left.hamiltonian.shape
    identity = jnp.broadcast_to(jnp.eye(size, dtype=left.channels.dtype), (nodes, 1, size, size))
    first, second = couplings.paired(left.channels, right.channels)
    first = jnp.concatenate([left.hamiltonian[:, None], identity, first], 1)
    second = jnp.concatenate([identity, right.hamiltonian[:, None], second], 1)
    product = matmul(first.reshape(nodes, -1, size**2).mT, second.reshape(nodes, -1, size**2))
    return _regrouped(product, size, size)


def project(
    blocks: Blocks,
    couplings: Couplings,
    hamiltonian: Complex[Array, "nodes a*b a*b"],
    isometry: Inexact[Array, "nodes a b out"],
) -> Blocks:
    """The next level's blocks, T† H T and T† X T, given their `pair_hamiltonian`."""
    left, right = _halves(blocks, couplings)
    basis = isometry.reshape(len(isometry), -1, isometry.shape[3])
    channels = couplings.onward(
        _lifted(left.channels, isometry), _lifted(right.channels, isometry.swapaxes(1, 2))
    )
    return Blocks(matmul(basis.conj().mT, matmul(hamiltonian, basis)), channels)


def _halves(blocks: Blocks, couplings: Couplings) -> tuple[Blocks, Blocks]:
    left, right = (
        Blocks(matrix, fit(channels, (len(matrix), rank, *matrix.shape[1:])))
        for (matrix, channels), rank in zip(siblings(blocks), couplings.widths, strict=True)
    )
    return left, right


def _lifted(
    operators: Complex[Array, "nodes k a a"], isometry: Inexact[Array, "nodes a b out"]
) -> Complex[Array, "nodes k out out"]:
    """T† (X ⊗ 1) T, through one linear map that serves all the channels."""
    nodes, a, b, out = isometry.shape
    columns = isometry.swapaxes(2, 3).reshape(nodes, a * out, b)
    transfer = _regrouped(matmul(columns.conj(), columns.mT), a, out)
    return matmul(operators.reshape(nodes, -1, a * a), transfer).reshape(nodes, -1, out, out)


def _regrouped(matrix: Array, first: int, second: int) -> Array:
    """M[(i, j), (k, l)] as M[(i, k), (j, l)]."""
    blocks = matrix.reshape(len(matrix), first, second, first, second).swapaxes(2, 3)
    return blocks.reshape(len(matrix), first**2, second**2)
