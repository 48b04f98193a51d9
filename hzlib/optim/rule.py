"""What the optimisers have in common."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from hzlib.optim.layout import Arrays

Settings = Mapping[str, Any]
"""The result of `OptimizerSettings.resolved`."""

_COSINE_FLOOR = 0.05


class UpdateInputs(NamedTuple):
    """The inputs of one update, with the parameters' names as keys."""

    gradient: Arrays
    took_part: Arrays | None
    curvature: dict[str, Any] | None
    count: Int[Array, ""]  # type: ignore[assignment]
    rate: Float[Array, ""]


class Rule(Protocol):
    """An optimiser's mathematics, as pure functions to be traced.

    Each floating array of its state is padded with zeros along the last axis and split there.
    """

    def init(self, parameters: Arrays) -> PyTree:
        """The state before the first step."""

    def update(
        self, parameters: Arrays, state: PyTree, step: UpdateInputs
    ) -> tuple[Arrays, PyTree]:
        """The next parameters and state."""


def learning_rate(settings: Settings, count: Int[Array, ""]) -> Float[Array, ""]:
    """The rate after `count` updates. It never depends on how many steps the run is to have."""
    horizon = settings["decay_steps"]
    if settings["schedule"] == "inverse":
        decay = 1 / (1 + count / horizon)
    else:
        decay = optax.cosine_decay_schedule(1.0, horizon, _COSINE_FLOOR)(count)
    warmup = jnp.minimum(1, (count + 1) / max(1, settings["warmup_steps"]))
    return jnp.float32(settings["learning_rate"] * warmup * decay)


def all_finite(tree: PyTree) -> Bool[Array, ""]:
    """Whether no leaf holds a NaN or an infinity."""
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]))
