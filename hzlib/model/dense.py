"""The network's one kind of linear layer. Like the whole network, it runs in NumPy and in JAX."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from hzlib.network.backend import Array, namespace


class Taps(NamedTuple):
    """Inert inputs of a layer whose *cotangents* are sums over its rows x and their cotangents g.

    A backward pass thus delivers KFAC's factors through any vmap, scan or repeated call.
    Rows with g = 0, such as padding, are not counted.
    """

    inputs: Float[Array, "inputs+1 inputs+1"]  # Σ (x, 1)ᵀ (x, 1)
    outputs: Float[Array, "outputs outputs"]  # Σ gᵀ g
    rows: Float[Array, ""]  # Σ 1


class Dense(NamedTuple):
    """y = x @ weight + bias, on the last axis: an embedding or a head."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]
    taps: Taps | None = None

    @classmethod
    def random(cls, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1) -> Self:
        weight = rng.normal(0, gain / inputs**0.5, (inputs, outputs))
        return cls(weight.astype(np.float32), np.zeros(outputs, np.float32))

    def __call__(self, x: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        # NumPy would multiply a stack of small matrices one by one.
        y = (x.reshape(-1, x.shape[-1]) @ self.weight + self.bias).reshape(*x.shape[:-1], -1)
        if self.taps is None:
            return y
        from hzlib.model.derivatives import tapped

        return tapped(y, x, self.taps)

    def zero_taps(self) -> Taps:
        """Taps of the right shapes for this layer."""
        inputs, outputs = self.weight.shape
        shapes = (inputs + 1, inputs + 1), (outputs, outputs), ()
        return Taps(*(namespace(self.weight).zeros(shape, np.float32) for shape in shapes))


class Hidden(Dense):
    """A layer between two others, whose matrix Muon trains."""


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
