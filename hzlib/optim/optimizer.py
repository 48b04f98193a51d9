"""The one interface to all optimisers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array, Bool, Float, Int, PyTree

from hzlib.config.optimizer import OptimizerSettings
from hzlib.errors import HzlibError
from hzlib.optim.elementwise import Elementwise
from hzlib.optim.kfac import Kfac
from hzlib.optim.layout import Arrays, describe, path_name
from hzlib.optim.lbfgs import Lbfgs
from hzlib.optim.muon import Muon
from hzlib.optim.rule import Rule, UpdateInputs, all_finite, learning_rate
from hzlib.optim.sharding import placed, replicated, split

Loss = Float[Array, ""] | float
Objective = Callable[[PyTree], tuple[Loss, PyTree]]
"""Parameters to the loss and its gradient. It must give the same answer each time it is asked."""

_RECORD_VERSION = 1
_RULES: dict[str, Any] = {"kfac": Kfac, "muon": Muon, "lbfgs": Lbfgs}


class OptimizerState(NamedTuple):
    """The number of updates made, which sets the rate, and the rule's own buffers."""

    count: Int[Array, ""]  # type: ignore[assignment]
    buffers: PyTree


class Update(NamedTuple):
    """If the step failed or was not finite, `ok` is false and the rest is what came in."""

    parameters: PyTree
    state: OptimizerState
    ok: Bool[Array, ""] | bool


class Optimizer:
    """Updates a pytree of parameters, with its own state split over the devices of `mesh`.

    `roles` mirrors `parameters`, with a `Role` at each leaf. Parameters and gradients may come in
    placed in any way on the mesh; the new parameters are whole on each device.
    """

    def __init__(
        self, settings: OptimizerSettings, parameters: PyTree, roles: PyTree, mesh: Mesh
    ) -> None:
        self.settings, self.mesh = settings.resolved(), mesh
        self.layout = describe(parameters, roles)
        self.rule: Rule | Lbfgs = _RULES.get(settings.name, Elementwise)(
            self.settings, self.layout, mesh
        )
        self._structure: Any = jax.tree.structure(parameters)
        shapes = jax.eval_shape(self._init, parameters)
        self._shardings = jax.tree.map_with_path(self._sharding, shapes)
        self.template: OptimizerState = jax.tree.map(
            lambda leaf, sharding: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding),
            shapes,
            self._shardings,
        )
        """Shape, type and placement of each array of the state."""
        outputs = Update(replicated(mesh), self._shardings, replicated(mesh))  # type: ignore[arg-type]
        self._compiled_update = jax.jit(self._update, out_shardings=outputs)

    def prepared(self, parameters: PyTree) -> PyTree:
        """Parameters from the host, on every device and of the type in which they are kept."""
        kind = jnp.dtype(self.settings["parameter_type"])
        return placed(jax.tree.map(lambda one: one.astype(kind), parameters), replicated(self.mesh))

    def init(self, parameters: PyTree) -> OptimizerState:
        """The state before the first step. No device ever holds more than its share."""
        return jax.jit(self._init, out_shardings=self._shardings)(parameters)

    def update(
        self,
        parameters: PyTree,
        state: OptimizerState,
        gradient: PyTree,
        *,
        loss: Loss = 0.0,
        took_part: PyTree | None = None,
        curvature: PyTree | None = None,
        objective: Objective | None = None,
    ) -> Update:
        """One step from `parameters`, where the loss and its gradient are as given.

        `took_part` mirrors the parameters with booleans: Muon and the elementwise rules leave a
        parameter that took no part, and its moments, untouched. KFAC needs `curvature`, which
        mirrors them as `Kfac` describes. L-BFGS needs `loss` and `objective`.
        """
        if isinstance(self.rule, Lbfgs):
            return self._search(self.rule, parameters, state, gradient, float(loss), objective)
        return self._compiled_update(parameters, state, gradient, loss, took_part, curvature)

    def record(self) -> dict[str, Any]:
        """What a saved state must agree with, as JSON. It does not depend on the devices."""
        shapes = {
            name: f"{leaf.role} {leaf.dtype}{list(leaf.shape)}"
            for name, leaf in self.layout.items()
        }
        return {"version": _RECORD_VERSION, **self.settings, "parameters": shapes}

    def _init(self, parameters: PyTree) -> OptimizerState:
        return OptimizerState(jnp.zeros((), jnp.int32), self.rule.init(self._named(parameters)))

    def _update(
        self,
        parameters: PyTree,
        state: OptimizerState,
        gradient: PyTree,
        loss: Loss,
        took_part: PyTree | None,
        curvature: PyTree | None,
    ) -> Update:
        assert not isinstance(self.rule, Lbfgs)
        step = UpdateInputs(
            self._named(gradient),
            None if took_part is None else self._named(took_part),
            None if curvature is None else self._named(curvature),
            state.count,
            learning_rate(self.settings, state.count),
        )
        with jax.default_matmul_precision("highest"):
            moved, buffers = self.rule.update(self._named(parameters), state.buffers, step)
        new = self._tree(moved), OptimizerState(state.count + 1, buffers)
        ok = all_finite((loss, new))
        parameters, state = optax.tree.where(ok, new, (parameters, state))
        return Update(parameters, state, ok)

    def _search(
        self,
        rule: Lbfgs,
        parameters: PyTree,
        state: OptimizerState,
        gradient: PyTree,
        loss: float,
        objective: Objective | None,
    ) -> Update:
        if objective is None:
            raise HzlibError("L-BFGS needs a fixed objective that it can evaluate again.")

        def flat_objective(position: Array) -> tuple[float, Array]:
            value, slope = objective(self._tree(rule.arrays(position)))
            return float(value), rule.flat(self._named(slope))

        with jax.default_matmul_precision("highest"):
            buffers = rule.search(
                state.buffers, loss, rule.flat(self._named(gradient)), flat_objective
            )
        if buffers is None:
            return Update(parameters, state, False)
        moved = OptimizerState(state.count + np.int32(1), buffers)
        new = self._tree(rule.arrays(buffers.position))
        return Update(new, jax.device_put(moved, self._shardings), True)

    def _sharding(self, path: tuple[object, ...], leaf: Array) -> NamedSharding:
        is_split = leaf.ndim and leaf.size and jnp.issubdtype(leaf.dtype, jnp.floating)
        if is_split and path_name(path[-1:]) not in getattr(self.rule, "whole", ()):
            return split(self.mesh, leaf.ndim - 1)
        return replicated(self.mesh)

    def _named(self, tree: PyTree) -> Arrays:
        return dict(zip(self.layout, self._structure.flatten_up_to(tree), strict=True))

    def _tree(self, arrays: Arrays) -> PyTree:
        return self._structure.unflatten([arrays[name] for name in self.layout])
