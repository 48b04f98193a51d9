"""L-BFGS with a strong-Wolfe line search, on one flat vector that is split over the devices."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float
from scipy import optimize

from hzlib.optim.layout import Arrays, Layout, flatten, unflatten
from hzlib.optim.rule import Settings
from hzlib.optim.sharding import replicated, scattered, split

Vector = Float[Array, " padded"]
FlatObjective = Callable[[Vector], tuple[float, Vector]]
_SUFFICIENT = 1e-4  # of the decrease that the slope promises, as in SciPy's search


class LbfgsState(NamedTuple):
    """The parameters themselves, and optax's history of differences."""

    position: Vector
    history: optax.ScaleByLBFGSState


class Lbfgs:
    """The search runs on the host and sees only scalars, so the objective is compiled just once.

    `direction`, `advance` and `slope` are the whole update; they exchange only dot products.
    Whatever the objective gathers in order to evaluate itself is its own affair.
    """

    whole = ("weights_memory",)  # one number for each pair: not split

    def __init__(self, settings: Settings, layout: Layout, mesh: Mesh) -> None:
        self.layout, self.mesh = layout, mesh
        self.transform = optax.scale_by_lbfgs(settings["history"])
        self.flat = jax.jit(lambda arrays: scattered(flatten(arrays, layout), mesh))
        self.arrays = jax.jit(lambda flat: unflatten(flat, layout), out_shardings=replicated(mesh))
        self.advance = jax.jit(
            lambda x, along, length: x + length * along, out_shardings=split(mesh)
        )
        self.slope = jax.jit(jnp.vdot, out_shardings=replicated(mesh))
        self.direction = jax.jit(self._direction)

    def init(self, parameters: Arrays) -> LbfgsState:
        position = self.flat(parameters)
        return LbfgsState(position, self.transform.init(position))

    def search(
        self, state: LbfgsState, loss: float, gradient: Vector, objective: FlatObjective
    ) -> LbfgsState | None:
        """The next state, or None where not even steepest descent finds a lower objective."""
        for restart in False, True:
            along, history = self.direction(state, gradient, restart)
            length = self._wolfe_length(state.position, along, loss, gradient, objective)
            if length is not None:
                return LbfgsState(self.advance(state.position, along, length), history)
        return None

    def _direction(
        self, state: LbfgsState, gradient: Vector, restart: bool
    ) -> tuple[Vector, optax.ScaleByLBFGSState]:
        history = optax.tree.where(restart, optax.tree.zeros_like(state.history), state.history)
        uphill, history = self.transform.update(gradient, history, state.position)
        return -uphill, history

    def _wolfe_length(
        self, start: Vector, along: Vector, loss: float, gradient: Vector, objective: FlatObjective
    ) -> float | None:
        slope = float(self.slope(gradient, along))
        if not (math.isfinite(loss) and -math.inf < slope < 0):
            return None

        decreases: list[tuple[float, float]] = []

        @functools.cache
        def line(length: float) -> tuple[float, float]:
            value, gradient = objective(self.advance(start, along, length))
            there = float(self.slope(gradient, along))
            if math.isfinite(value + there) and value < loss + _SUFFICIENT * length * slope:
                decreases.append((value, length))
            # A wall makes the search step back from where the objective is not defined.
            return (value, there) if math.isfinite(value + there) else (loss - length * slope, 0.0)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a failure is reported by None
            length, *_, final_slope = optimize.line_search(
                lambda x: line(float(x[0]))[0],
                lambda x: np.array([line(float(x[0]))[1]]),
                np.zeros(1),
                np.ones(1),
                np.array([slope]),
                loss,
                maxiter=20,
            )
        if length is not None and final_slope is not None:
            return float(length)
        # Where the objective has a jump, a line may hold no point that is flat enough.
        return min(decreases)[1] if decreases else None
