"""AdamW, Adam, AMSGrad, Adan, SGD and RMSProp on one flat vector, split over the devices."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float

from hzlib.optim.layout import Arrays, Layout, flatten, unflatten
from hzlib.optim.rule import Settings, UpdateInputs
from hzlib.optim.sharding import gathered, scattered


class ElementwiseState(NamedTuple):
    """optax's state for the flat vector, and a float32 copy of bfloat16 parameters."""

    moments: optax.OptState
    master: Float[Array, " padded"] | None


@dataclasses.dataclass(frozen=True)
class Elementwise:
    """Each device updates its own piece of the vector; only the new parameters are gathered."""

    settings: Settings
    layout: Layout
    mesh: Mesh

    def init(self, parameters: Arrays) -> ElementwiseState:
        flat = self._flat(parameters)
        rounded = any(leaf.dtype == "bfloat16" for leaf in self.layout.values())
        return ElementwiseState(self._transform(1.0).init(flat), flat if rounded else None)

    def update(
        self, parameters: Arrays, state: ElementwiseState, step: UpdateInputs
    ) -> tuple[Arrays, ElementwiseState]:
        flat = self._flat(parameters) if state.master is None else state.master
        transform = self._transform(step.rate)
        change, moments = transform.update(self._flat(step.gradient), state.moments, flat)
        moved = flat + change
        if step.took_part is not None:
            used = self._flat(step.took_part) > 0
            moved, moments = jax.tree.map(
                lambda new, old: jnp.where(used, new, old) if new.ndim else new,
                (moved, moments),
                (flat, state.moments),
            )
        master = None if state.master is None else moved
        return unflatten(gathered(moved, self.mesh), self.layout), ElementwiseState(moments, master)

    def _flat(self, arrays: Arrays) -> Float[Array, " padded"]:
        return scattered(flatten(arrays, self.layout), self.mesh)

    def _transform(self, rate: Float[Array, ""] | float) -> optax.GradientTransformation:
        momentum, decay = self.settings["momentum"], self.settings["weight_decay"]
        # Without momentum there is no buffer at all.
        trace = optax.trace(momentum) if momentum else optax.identity()
        match self.settings["name"]:
            case "adan":
                return optax.adan(rate, b1=momentum, weight_decay=decay)
            case "amsgrad":
                direction = optax.scale_by_amsgrad(b1=momentum)
            case "rmsprop":
                direction = optax.chain(optax.scale_by_stddev(), trace)
            case "sgd":
                direction = trace
            case _:
                direction = optax.scale_by_adam(b1=momentum)
        return optax.chain(direction, optax.add_decayed_weights(decay), optax.scale(-rate))
