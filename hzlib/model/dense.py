"""The network's one kind of linear layer. Like the whole network, it runs in NumPy and in JAX."""

from typing import TYPE_CHECKING, NamedTuple

from jaxtyping import Float

from hzlib.tensors.backend import Array, namespace

if TYPE_CHECKING:
    from hzlib.model.network import Dense


class Taps(NamedTuple):
    """Inert inputs of a layer whose *cotangents* are sums over its rows x and their cotangents g.

    A backward pass thus delivers KFAC's factors through any vmap, scan or repeated call.
    Rows with g = 0, such as padding, are not counted.
    """

    inputs: Float[Array, "inputs+1 inputs+1"]  # Σ (x, 1)ᵀ (x, 1)
    outputs: Float[Array, "outputs outputs"]  # Σ gᵀ g
    rows: Float[Array, ""]  # Σ 1


def affine(layer: "Dense", x: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
    """y = x @ weight + bias, on the last axis."""
    # NumPy would multiply a stack of small matrices one by one.
    y = (x.reshape(-1, x.shape[-1]) @ layer.weight + layer.bias).reshape(*x.shape[:-1], -1)
    if layer.taps is None:
        return y
    from hzlib.model.derivatives import tapped

    return tapped(y, x, layer.taps)


def normalised(x: Float[Array, "*rows width"]) -> Float[Array, "*rows width"]:
    """Rows of unit mean square."""
    return x * (namespace(x).vecdot(x, x)[..., None] / x.shape[-1] + 1e-6) ** -0.5


def silu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """x / (1 + e⁻ˣ), in a form that cannot overflow."""
    half = 0.5 * x
    return half + half * namespace(x).tanh(half)


def bounded(x: Float[Array, "*shape"], bound: float) -> Float[Array, "*shape"]:
    """x where it is small, and never beyond ± bound."""
    return bound * namespace(x).tanh(x / bound)
