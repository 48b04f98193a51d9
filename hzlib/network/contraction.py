"""The exact energy of a tree, differentiable in its tensors.

Each vertex hands up the matrices (1, H_exchange, H_field, X_1, X_2, …) in its subtree's basis. The
first is the Gram matrix, so the tensors may be in any gauge.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, Inexact

from hzlib.network.arithmetic import fit, matmul
from hzlib.network.energy import Energy
from hzlib.network.packed import Packed
from hzlib.network.plan import fold
from hzlib.network.terms import Couplings, Terms
from hzlib.systems.spin import SPIN


def contracted_energy(tree: Packed, terms: Terms) -> Energy[Float[Array, ""]]:
    """⟨Ψ|H|Ψ⟩ / ⟨Ψ|Ψ⟩, at a cost of rank × χ⁴ a node."""
    spin = jnp.asarray(SPIN, jnp.result_type(terms.field.dtype, jnp.complex64))
    field = (terms.field[:, :, None, None] * spin).sum(1)
    spins = jnp.broadcast_to(spin, (len(field), *spin.shape))
    identity = jnp.broadcast_to(jnp.eye(2, dtype=field.dtype), field.shape)
    leaves = jnp.concatenate([jnp.stack([identity, jnp.zeros_like(field), field], 1), spins], 1)
    nodes = list(zip(tree.tensors, terms.couplings, strict=True))
    root = fold(tree.plan, leaves.astype(tree.complex_dtype), _join, nodes)[:, 0, 0].real
    return Energy(root[1] / root[0], root[2] / root[0])


def _join(
    node: tuple[Inexact[Array, "nodes a b out"], Couplings],
    left: Complex[Array, "nodes _ _ _"],
    right: Complex[Array, "nodes _ _ _"],
) -> Complex[Array, "nodes rows out out"]:
    """Uses T†(L ⊗ R)T = (L T)†(R T), which holds as every L is Hermitian."""
    tensor, couplings = node
    nodes, a, b, out = tensor.shape
    left = fit(left, (nodes, 3 + couplings.widths[0], a, a))
    right = fit(right, (nodes, 3 + couplings.widths[1], b, b))
    first = _applied(left, tensor).reshape(nodes, -1, a * b, out).conj()
    second = _applied(right, tensor.swapaxes(1, 2)).swapaxes(2, 3).reshape(nodes, -1, a * b, out)
    from_left = _products(first, second[:, 0])
    from_right = _products(second[:, 1:], first[:, 0]).mT
    bra, ket = (x.reshape(nodes, -1, out) for x in couplings.paired(first[:, 3:], second[:, 3:]))
    gram = from_left[:, 0]
    exchange = from_left[:, 1] + from_right[:, 0] + matmul(bra.mT, ket)
    field = from_left[:, 2] + from_right[:, 1]
    channels = couplings.onward(from_left[:, 3:], from_right[:, 2:])
    rows = jnp.concatenate([jnp.stack([gram, exchange, field], 1), channels], 1)
    size = jax.lax.stop_gradient(gram.real.max((1, 2)))
    return rows / jnp.where(size > 0, size, 1)[:, None, None, None]


def _applied(
    operators: Complex[Array, "nodes k a a"], tensor: Inexact[Array, "nodes a b out"]
) -> Complex[Array, "nodes k a b out"]:
    nodes, a, b, out = tensor.shape
    flat = matmul(operators.reshape(nodes, -1, a), tensor.reshape(nodes, a, -1))
    return flat.reshape(nodes, -1, a, b, out)


def _products(
    many: Complex[Array, "nodes k pairs out"], one: Complex[Array, "nodes pairs out"]
) -> Complex[Array, "nodes k out out"]:
    """many[k]ᵀ one."""
    nodes, pairs, out = one.shape
    return matmul(many.mT.reshape(nodes, -1, pairs), one).reshape(nodes, -1, out, out)
