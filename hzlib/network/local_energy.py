"""The local energy ⟨z|H|Ψ⟩ / ⟨z|Ψ⟩ in closed form.

Each vertex hands up the rows (u, H_exchange u, H_field u, X_1 u, X_2 u, …) of its subtree.
"""

import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, Inexact

from hzlib.network.amplitude import magnitude
from hzlib.network.arithmetic import fit, merge, merge_pairs
from hzlib.network.energy import Energy
from hzlib.network.packed import Packed, leaf_vectors
from hzlib.network.plan import fold
from hzlib.network.terms import Couplings, Side, Terms, mixed
from hzlib.systems.spin import SPIN


def local_energy(
    tree: Packed, terms: Terms, quaternions: Float[Array, "walkers sites 4"]
) -> Energy[Complex[Array, " walkers"]]:
    """Under |ψ|², its mean is ⟨H⟩ and the mean of its squared modulus is ⟨H²⟩."""
    vectors = leaf_vectors(tree, quaternions)[:, None]
    spins = (vectors[:, :, :, None] * jnp.asarray(SPIN[..., None], vectors.dtype)).sum(2)
    field = (spins * terms.field[:, :, None, None]).sum(1, keepdims=True).astype(vectors.dtype)
    leaves = jnp.concatenate([vectors, jnp.zeros_like(vectors), field, spins], 1)
    root = fold(tree.plan, leaves, _join, list(zip(tree.tensors, terms.couplings, strict=True)))
    return Energy(root[1, 0] / root[0, 0], root[2, 0] / root[0, 0])


def _join(
    node: tuple[Inexact[Array, "nodes a b out"], Couplings],
    left: Complex[Array, "nodes _ _ walkers"],
    right: Complex[Array, "nodes _ _ walkers"],
) -> Complex[Array, "nodes rows out walkers"]:
    """Hu = T(Hu_l, u_r) + T(u_l, Hu_r) + Σ_k T(Y_k u_l, Z_k u_r)."""
    tensor, couplings = node
    nodes, a, b, _ = tensor.shape
    left = fit(left, (nodes, 3 + couplings.widths[0], a, left.shape[-1]))
    right = fit(right, (nodes, 3 + couplings.widths[1], b, left.shape[-1]))
    from_left = merge(tensor, _handed_on(couplings.left, left), right[:, 0])
    from_right = merge(tensor.swapaxes(1, 2), _handed_on(couplings.right, right)[:, 1:], left[:, 0])
    across = merge_pairs(tensor, *couplings.paired(left[:, 3:], right[:, 3:]))
    vectors = from_left[:, 0]
    exchange = from_left[:, 1] + from_right[:, 0] + across
    field = from_left[:, 2] + from_right[:, 1]
    rows = jnp.concatenate(
        [jnp.stack([vectors, exchange, field], 1), from_left[:, 3:], from_right[:, 2:]], 1
    )
    return rows * jnp.exp(-magnitude(vectors))[:, None, None]


def _handed_on(side: Side, rows: Complex[Array, "nodes _ size walkers"]) -> Array:
    if side.onward is None:
        return rows
    return jnp.concatenate([rows[:, :3], mixed(side.onward, rows[:, 3:])], 1)
