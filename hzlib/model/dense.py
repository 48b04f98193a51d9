"""The network's one kind of linear layer, with taps for KFAC."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


class Taps(eqx.Module):
    """Inert inputs of a layer whose *cotangents* are sums over its rows x and their cotangents g.

    A backward pass thus delivers Kronecker factors through any vmap, scan or repeated call.
    Rows with g = 0, such as padding, are not counted.
    """

    inputs: Float[Array, "inputs+1 inputs+1"]  # Σ (x, 1)ᵀ (x, 1)
    outputs: Float[Array, "outputs outputs"]  # Σ gᵀ g
    rows: Float[Array, ""]  # Σ 1


class Dense(eqx.Module):
    """y = x @ weight + bias, on the last axis."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]
    taps: Taps | None
    hidden: bool = eqx.field(static=True)  # False for embeddings and heads

    def __init__(
        self, inputs: int, outputs: int, *, key: PRNGKeyArray, hidden: bool = True, gain: float = 1
    ) -> None:
        self.weight = jax.random.normal(key, (inputs, outputs), jnp.float32) * gain / inputs**0.5
        self.bias = jnp.zeros(outputs, jnp.float32)
        self.taps = None
        self.hidden = hidden

    def __call__(self, x: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        y = x @ self.weight + self.bias
        return y if self.taps is None else _tapped(y, x, self.taps)

    def zero_taps(self) -> Taps:
        """Taps of the right shapes for this layer."""
        inputs, outputs = self.weight.shape
        shapes = (inputs + 1, inputs + 1), (outputs, outputs), ()
        return Taps(*(jnp.zeros(shape, jnp.float32) for shape in shapes))


@jax.custom_vjp
def _tapped(y: Array, x: Array, taps: Taps) -> Array:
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


_tapped.defvjp(_tapped_forward, _tapped_backward)


def normalised(x: Float[Array, "*rows width"]) -> Float[Array, "*rows width"]:
    """Rows of unit mean square."""
    return x * jax.lax.rsqrt(jnp.mean(x**2, axis=-1, keepdims=True) + 1e-6)
