"""The two derivatives that training needs and JAX does not have."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex

from hzlib.model.dense import Taps

# Levels closer than this, in units of the system's scale, count as degenerate.
_RESOLUTION = 0.02


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def lowest_states(
    matrix: Complex[Array, "*nodes size size"], count: int
) -> Complex[Array, "*nodes size count"]:
    """The lowest eigenvectors V. Only the space that they span is given a derivative.

    dV = Σ_n v_n (v_n† dM V) / (λ − λ_n), over the other states n. That stays finite within a
    multiplet, where the derivative of each eigenvector does not.
    """
    return jnp.linalg.eigh(matrix, symmetrize_input=False)[1][..., :count]


@lowest_states.defjvp
def _lowest_states_change(count: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    values, vectors = jnp.linalg.eigh(primals[0], symmetrize_input=False)
    kept, others = vectors[..., :count], vectors[..., count:]
    gaps = values[..., None, :count] - values[..., count:, None]
    mixing = others.conj().mT @ (tangents[0] @ kept)
    return kept, others @ (mixing * (gaps / (gaps**2 + _RESOLUTION**2)))


@jax.custom_vjp
def tapped(y: Array, x: Array, taps: Taps) -> Array:
    """y itself. Its backward pass fills the taps' cotangent from the layer's input x."""
    return y


def _tapped_forward(y: Array, x: Array, taps: Taps) -> tuple[Array, Array]:
    return y, x


def _tapped_backward(x: Array, cotangent: Array) -> tuple[Array, None, Taps]:
    return cotangent, None, _row_sums(x, cotangent)


@jax.custom_batching.custom_vmap
def _row_sums(x: Array, cotangent: Array) -> Taps:
    outputs = cotangent.reshape(-1, cotangent.shape[-1]).astype(jnp.float32)
    used = jnp.any(outputs != 0, axis=1, keepdims=True).astype(jnp.float32)
    inputs = jnp.concatenate([x.reshape(-1, x.shape[-1]).astype(jnp.float32) * used, used], axis=1)
    return Taps(inputs.T @ inputs, outputs.T @ outputs, used.sum())


@_row_sums.def_vmap
def _mapped_row_sums(size: int, mapped: list[bool], *arrays: Array) -> tuple[Taps, Taps]:
    """Mapped calls share their taps, so only their total counts: one product, not one for each."""
    whole = (
        x if is_mapped else jnp.broadcast_to(x, (size, *x.shape))
        for x, is_mapped in zip(arrays, mapped, strict=True)
    )
    parts = jax.tree.map(lambda x: jnp.broadcast_to(x / size, (size, *x.shape)), _row_sums(*whole))
    return parts, jax.tree.map(lambda _: True, parts)


tapped.defvjp(_tapped_forward, _tapped_backward)
