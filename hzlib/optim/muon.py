"""Muon for the hidden matrices and AdamW for everything else."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from hzlib.errors import HzlibError
from hzlib.optim.elementwise import Elementwise, ElementwiseState
from hzlib.optim.layout import Arrays, Layout, Parameter, Role, by_shape
from hzlib.optim.rule import Settings, UpdateInputs
from hzlib.optim.sharding import gathered, scattered


class Momentum(NamedTuple):
    """Of the matrices of one shape. Each counts the steps in which it took part."""

    count: Int[Array, " matrices"]  # type: ignore[assignment]
    mean: Float[Array, "matrices short long"]


class MuonState(NamedTuple):
    """Muon's momentum for each shape, and AdamW's moments."""

    matrices: dict[str, Momentum]
    rest: ElementwiseState


class Muon:
    """W ← W − rate · (√max(1, outputs / inputs) · orthogonalised momentum + decay · W).

    A matrix is split along its longer side, by rows or by columns. Newton–Schulz iterations then
    exchange only the small Gram matrix, and zero padding changes nothing, so that every device
    gets its piece of the whole matrix's update.
    """

    def __init__(self, settings: Settings, layout: Layout, mesh: Mesh) -> None:
        hidden = {name: leaf for name, leaf in layout.items() if leaf.role == Role.HIDDEN}
        if not hidden:
            raise HzlibError("Muon found no hidden matrix to act on. Choose adamw instead.")
        rest = {name: leaf for name, leaf in layout.items() if name not in hidden}
        self.settings, self.mesh, self.groups = settings, mesh, by_shape(hidden)
        self.adamw = Elementwise({**settings, "name": "adamw"}, rest, mesh)
        self.transform = optax.contrib.scale_by_muon(beta=settings["momentum"])

    def init(self, parameters: Arrays) -> MuonState:
        matrices = {
            shape: Momentum(
                jnp.zeros(len(group), jnp.int32), jnp.zeros_like(self._stacked(parameters, group))
            )
            for shape, group in self.groups.items()
        }
        return MuonState(matrices, self.adamw.init(parameters))

    def update(
        self, parameters: Arrays, state: MuonState, step: UpdateInputs
    ) -> tuple[Arrays, MuonState]:
        slower = step._replace(rate=step.rate * self.settings["adamw_ratio"])
        moved, rest = self.adamw.update(parameters, state.rest, slower)
        matrices = {}
        for shape, group in self.groups.items():
            inputs, outputs = group[0].shape
            used = jnp.array([(step.took_part or {}).get(leaf.name, True) for leaf in group])
            directions, matrices[shape] = jax.vmap(self._direction)(
                self._stacked(step.gradient, group), state.matrices[shape], used
            )
            directions = gathered(directions, self.mesh)[..., : max(inputs, outputs)]
            directions = (directions.mT if inputs > outputs else directions) * max(
                1, outputs / inputs
            ) ** 0.5
            for index, leaf in enumerate(group):
                weight = parameters[leaf.name]
                change = directions[index] + self.settings["weight_decay"] * weight
                moved[leaf.name] = jnp.where(used[index], weight - step.rate * change, weight)
        return moved, MuonState(matrices, rest)

    def _direction(self, gradient: Array, old: Momentum, used: Array) -> tuple[Array, Momentum]:
        state = self.transform.init(gradient)._replace(count=old.count, mu=old.mean)
        direction, state = self.transform.update(gradient, state)
        return direction, optax.tree.where(used, Momentum(state.count, state.mu), old)

    def _stacked(self, arrays: Arrays, group: list[Parameter]) -> Float[Array, "k short long"]:
        stack = jnp.stack([arrays[leaf.name] for leaf in group])
        return scattered(stack.mT if stack.shape[1] > stack.shape[2] else stack, self.mesh)
