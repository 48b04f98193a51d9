"""The network as the optimisers see it: roles, and curvature from the dense layers' taps."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from hzlib.model.dense import Taps
from hzlib.model.network import Dense, Network
from hzlib.optim.kfac import Factors
from hzlib.optim.layout import Role


def parameter_roles(network: PyTree) -> PyTree:
    """The network's arrays, each replaced by its role."""
    return _map_layers(
        lambda layer: _holding(layer, Role.HIDDEN if layer.hidden else Role.MATRIX, Role.BIAS),
        lambda _: Role.OTHER,
        network,
    )


def took_part(network: Network) -> Network:
    """The mask of a step whose loss leaves the router out."""
    absent = jax.tree.map(lambda _: False, network.router)
    return eqx.tree_at(lambda mask: mask.router, jax.tree.map(lambda _: True, network), absent)


def with_taps(network: PyTree) -> PyTree:
    """The same function, whose gradient also holds each dense layer's Kronecker factors."""

    def tapped(layer: Dense) -> Dense:
        inputs, outputs = layer.weight.shape
        shapes = (inputs + 1, inputs + 1), (outputs, outputs), ()
        taps = Taps(*(jnp.zeros(shape, jnp.float32) for shape in shapes))
        return _holding(layer, layer.weight, layer.bias, taps)

    return _map_layers(tapped, lambda leaf: leaf, network)


def without_taps(cotangent: PyTree) -> PyTree:
    """The ordinary gradient within that of a tapped network."""
    return _map_layers(
        lambda layer: _holding(layer, layer.weight, layer.bias), lambda leaf: leaf, cotangent
    )


def curvature_of(cotangent: PyTree) -> PyTree:
    """KFAC's curvature from ∇ probe of a tapped network, where E[∇ probe ∇ probeᵀ] = Fisher."""

    def factors(layer: Dense) -> Dense:
        assert layer.taps is not None
        inputs = layer.taps.inputs / jnp.maximum(layer.taps.rows, 1)
        return _holding(layer, Factors(inputs, layer.taps.outputs), jnp.zeros(()))

    return _map_layers(factors, jnp.square, cotangent)


def _holding(layer: Dense, weight: Any, bias: Any, taps: Taps | None = None) -> Dense:
    """A layer like this one, with another weight, bias and taps, which need not be arrays."""
    return eqx.tree_at(
        lambda one: (one.weight, one.bias, one.taps),
        layer,
        (weight, bias, taps),
        is_leaf=lambda node: node is None,
    )


def _map_layers(
    on_layer: Callable[[Dense], Any], on_other: Callable[[Array], Any], tree: PyTree
) -> PyTree:
    return jax.tree.map(
        lambda node: on_layer(node) if isinstance(node, Dense) else on_other(node),
        tree,
        is_leaf=lambda node: isinstance(node, Dense),
    )
