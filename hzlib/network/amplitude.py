"""The amplitude ψ(q) = ⟨z_1 … z_N|Ψ⟩ of a batch of walkers."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, Inexact

from hzlib.network.arithmetic import fit, merge
from hzlib.network.packed import Packed, leaf_vectors
from hzlib.network.plan import fold

# Vectors [nodes, χ, walkers], and the logarithms [nodes, walkers] of the factors taken out of them.
_Scaled = tuple[Array, Array]


def log_amplitude(
    tree: Packed, quaternions: Float[Array, "walkers sites 4"]
) -> Complex[Array, " walkers"]:
    """log ψ, with the phase in (−π, π]."""
    value, exponent = _amplitude(tree, quaternions)
    return jnp.log(value) + exponent


def log_density(
    tree: Packed, quaternions: Float[Array, "walkers sites 4"]
) -> Float[Array, " walkers"]:
    """log |ψ|²."""
    value, exponent = _amplitude(tree, quaternions)
    return jnp.log(value.real**2 + value.imag**2) + 2 * exponent


def magnitude(vectors: Complex[Array, "nodes size walkers"]) -> Float[Array, "nodes walkers"]:
    """log ‖u‖ to the nearest whole number, so that thousands of them add up with no rounding."""
    vectors = jax.lax.stop_gradient(vectors)
    squared = (vectors * vectors.conj()).sum(1).real
    return jnp.round(0.5 * jnp.log(jnp.where(squared > 0, squared, 1)))


def _amplitude(tree: Packed, quaternions: Array) -> _Scaled:
    leaves = leaf_vectors(tree, quaternions)
    start = leaves, jnp.zeros_like(leaves[:, 0].real)
    vector, exponent = fold(tree.plan, start, _join, tree.tensors)
    return vector[0], exponent


def _join(tensor: Inexact[Array, "nodes a b out"], left: _Scaled, right: _Scaled) -> _Scaled:
    nodes, a, b, _ = tensor.shape
    walkers = left[0].shape[-1]
    first, second = fit(left[0], (nodes, a, walkers)), fit(right[0], (nodes, b, walkers))
    vectors = merge(tensor, first[:, None], second)[:, 0]
    exponent = magnitude(vectors)
    return vectors * jnp.exp(-exponent)[:, None], left[1] + right[1] + exponent
