"""Kronecker-factored approximate curvature (Martens and Grosse, arXiv:1503.05671)."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from hzlib.errors import HzlibError
from hzlib.optim.layout import Arrays, Layout, Parameter, Role, by_shape, flatten, unflatten
from hzlib.optim.rule import Settings, UpdateInputs
from hzlib.optim.sharding import gathered, scattered

# Relative to a factor's trace: keeps Cholesky's pivots positive in float32 whatever the damping.
_PIVOT_FLOOR = 1e-6


class Factors(NamedTuple):
    """A dense layer's Fisher block ≈ inputs ⊗ outputs; the last input is the bias's constant 1.

    For rows x with cotangents g of a probe: inputs = mean (x, 1)ᵀ (x, 1) and outputs = Σ gᵀ g.
    """

    inputs: Float[Array, "*layers inputs+1 inputs+1"]
    outputs: Float[Array, "*layers outputs outputs"]


class Blocks(NamedTuple):
    """Of the dense layers of one shape. Each counts the steps that brought it factors."""

    count: Int[Array, " layers"]  # type: ignore[assignment]
    average: Factors
    inverse: Factors


class KfacState(NamedTuple):
    """Moving averages of the curvature, damped inverses, and the last step for momentum."""

    blocks: dict[str, Blocks]
    diagonal: Float[Array, " padded"]
    velocity: Float[Array, " padded"] | None


def block_types(layout: Layout) -> dict[str, Literal["kronecker", "diagonal"]]:
    """How each parameter's curvature is approximated."""
    return {
        name: "diagonal" if leaf.role == Role.OTHER else "kronecker"
        for name, leaf in layout.items()
    }


class Kfac:
    """δ ← momentum · δ − rate · s · (F + damping)⁻¹ g, with s ≤ 1 chosen such that the new part
    of the step has a squared Fisher norm of at most `norm_constraint`.

    The curvature of a step has `Factors` for each dense weight, and the Fisher's diagonal for
    each parameter outside the dense layers.
    """

    def __init__(self, settings: Settings, layout: Layout, mesh: Mesh) -> None:
        self.settings, self.layout, self.mesh = settings, layout, mesh
        roles = Role.HIDDEN, Role.MATRIX
        weights = {name: leaf for name, leaf in layout.items() if leaf.role in roles}
        self.groups = by_shape(weights)
        self.biases = _biases(weights, layout)
        self.rest = {
            name: layout[name] for name, kind in block_types(layout).items() if kind == "diagonal"
        }

    def init(self, parameters: Arrays) -> KfacState:
        blocks = {}
        for shape, group in self.groups.items():
            sizes = group[0].shape[0] + 1, group[0].shape[1]
            zeros = self._scattered(Factors(*(jnp.zeros((len(group), n, n)) for n in sizes)))
            blocks[shape] = Blocks(jnp.zeros(len(group), jnp.int32), zeros, zeros)
        diagonal, velocity = (
            scattered(jnp.zeros_like(flatten(parameters, layout)), self.mesh)
            for layout in (self.rest, self.layout)
        )
        return KfacState(blocks, diagonal, velocity if self.settings["momentum"] else None)

    def update(
        self, parameters: Arrays, state: KfacState, step: UpdateInputs
    ) -> tuple[Arrays, KfacState]:
        if step.curvature is None:
            raise HzlibError("KFAC needs the curvature of each step.")
        natural: Arrays = {}
        blocks = {}
        for shape, group in self.groups.items():
            fresh = [step.curvature[leaf.name] for leaf in group]
            blocks[shape] = self._track(state.blocks[shape], fresh, step.count)
            natural |= self._precondition(blocks[shape].inverse, group, step.gradient)

        fresh_diagonal = scattered(flatten(step.curvature, self.rest), self.mesh)
        diagonal = state.diagonal + self._weight(step.count) * (fresh_diagonal - state.diagonal)
        scaled = scattered(flatten(step.gradient, self.rest), self.mesh) / (
            diagonal + self.settings["damping"]
        )
        natural |= unflatten(gathered(scaled, self.mesh), self.rest)

        direction, gradient, flat = (
            scattered(flatten(arrays, self.layout), self.mesh)
            for arrays in (natural, step.gradient, parameters)
        )
        squared_norm = step.rate**2 * jnp.abs(direction @ gradient)
        shrink = jnp.minimum(1, jnp.sqrt(self.settings["norm_constraint"] / squared_norm))
        change, velocity = -step.rate * shrink * direction, None
        if state.velocity is not None:
            change = velocity = self.settings["momentum"] * state.velocity + change
        moved = flat + change - step.rate * self.settings["weight_decay"] * flat
        moved = gathered(moved, self.mesh)
        return unflatten(moved, self.layout), KfacState(blocks, diagonal, velocity)

    def _weight(self, count: Int[Array, "*layers"]) -> Float[Array, "*layers"]:
        """The newest term's weight in a moving average with no bias towards its zero start."""
        decay = self.settings["curvature_decay"]
        return (1 - decay) / (1 - decay ** (count + 1))

    def _track(self, old: Blocks, layers: list[Factors], count: Int[Array, ""]) -> Blocks:
        fresh = self._scattered(Factors(*map(jnp.stack, zip(*layers, strict=True))))
        # A layer that no row reached has no mean input, and keeps what it knows.
        used = jnp.stack([layer.inputs[-1, -1] != 0 for layer in layers])
        weight = (used * self._weight(old.count))[:, None, None]
        average = jax.tree.map(lambda mean, new: mean + weight * (new - mean), old.average, fresh)

        def invert() -> Factors:
            square = Factors(*(gathered(f, self.mesh)[..., : f.shape[1]] for f in average))
            damping = self.settings["damping"]
            return self._scattered(jax.lax.map(lambda f: damped_inverse(f, damping), square))

        # The first averages change fast, so they are inverted more often.
        every = self.settings["invert_every"]
        due = (count % every == 0) | ((count < every) & (count & (count - 1) == 0))
        inverse = jax.lax.cond(due | jnp.any(used & (old.count == 0)), invert, lambda: old.inverse)
        return Blocks(old.count + used, average, inverse)

    def _precondition(self, inverse: Factors, group: list[Parameter], gradient: Arrays) -> Arrays:
        inputs, outputs = group[0].shape
        stack = jnp.stack(
            [jnp.vstack([gradient[leaf.name], gradient[self.biases[leaf.name]]]) for leaf in group]
        )
        # The inverses are symmetric and split by columns, so each product stays on its device.
        stack = gathered(stack.mT @ inverse.inputs, self.mesh)[..., : inputs + 1]
        stack = gathered(stack.mT @ inverse.outputs, self.mesh)[..., :outputs]
        natural = {}
        for index, leaf in enumerate(group):
            natural[leaf.name], natural[self.biases[leaf.name]] = (
                stack[index, :-1],
                stack[index, -1],
            )
        return natural

    def _scattered(self, factors: Factors) -> Factors:
        return Factors(*(scattered(factor, self.mesh) for factor in factors))


def damped_inverse(factors: Factors, damping: float) -> Factors:
    """(A + π√λ)⁻¹ and (G + √λ / π)⁻¹, where π² is the ratio of their mean eigenvalues."""
    means = [jnp.trace(factor) / len(factor) for factor in factors]
    balance = jnp.where((means[0] > 0) & (means[1] > 0), jnp.sqrt(means[0]) / jnp.sqrt(means[1]), 1)

    def inverse(factor: Array, shift: Array) -> Array:
        identity = jnp.eye(len(factor), dtype=factor.dtype)
        shift = jnp.maximum(shift, _PIVOT_FLOOR * jnp.trace(factor))
        lower = jnp.linalg.cholesky(factor + shift * identity)
        return jax.scipy.linalg.cho_solve((lower, True), identity)

    root = damping**0.5
    return Factors(
        inverse(factors.inputs, root * balance), inverse(factors.outputs, root / balance)
    )


def _biases(weights: Layout, layout: Layout) -> dict[str, str]:
    """The name of each weight's bias."""
    spare = {name: leaf for name, leaf in layout.items() if leaf.role == Role.BIAS}
    biases = {}
    for name, weight in weights.items():
        siblings = [leaf for leaf in spare.values() if leaf.layer == weight.layer]
        if [leaf.shape for leaf in siblings] != [weight.shape[1:]]:
            raise HzlibError(f"KFAC needs one bias of length {weight.shape[1]} beside {name}.")
        biases[name] = spare.pop(siblings[0].name).name
    if spare:
        raise HzlibError(f"KFAC found no weight beside the bias {next(iter(spare))}.")
    return biases
