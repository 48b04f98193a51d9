"""A tree summed over a group."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Inexact, Int

from hzlib.network.block_state import BlockTree
from hzlib.network.solution import Solution
from hzlib.vmc.statistics import Stats

Plain = TypeVar("Plain", bound=Solution)


class Sector(NamedTuple):
    """Ψ(s) = Σ_g conj(characters[g]) ψ(g s), on the strings with `downs` spins down mod `modulus`.

    (g s)_i = s[permutations[g, i]], with all spins turned over where flips[g]. The modulus is N + 1
    if H conserves S_z, 2 if it allows only the π rotation about z, and else 1. With a `factor`, Ψ
    is multiplied by the J(s) of `hzlib.vmc.factor`.
    """

    permutations: Int[np.ndarray, "elements sites"]
    flips: Bool[np.ndarray, " elements"]
    characters: Inexact[np.ndarray, " elements"]
    modulus: int
    downs: int
    number: int  # its place among the one-dimensional sectors
    factor: Inexact[np.ndarray, "sites sites"] | None = None

    @property
    def numbers(self) -> tuple[int, int, int]:
        return int(self.modulus), int(self.downs), int(self.number)


@dataclasses.dataclass(frozen=True, eq=False)
class Projection:
    """The state is given in the spins S′ = rotation · S, and energies for (H − offset) / scale."""

    rotation: Float[np.ndarray, "3 3"]
    sector: Sector
    blocks: tuple[tuple[int, ...], ...]  # see hzlib.vmc.blocks
    children: tuple[tuple[int, int], ...]
    tensors: tuple[np.ndarray, ...]
    velocity: Inexact[np.ndarray, " parameters"]  # the optimiser's momentum
    trials: Float[np.ndarray, "trials 4"]  # number, downs, energy and error of each sector tried
    history: Float[np.ndarray, "steps 2"]  # seconds and energy at each step
    chosen: bool = False  # whether the user fixed the sector
    estimate: Stats | None = None  # of the final tensors, from fresh samples
    raced_all: bool = True  # whether every sector that could win was optimised
    columns: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # a family's, for its row

    @property
    def bond_dimension(self) -> int:
        return max(tensor.shape[-1] for tensor in self.tensors)


@dataclasses.dataclass(frozen=True, eq=False)
class ProjectedState(Generic[Plain]):
    """A `Solution` whose state is a projection. The plain one beside it gives a strict bound."""

    plain: Plain
    projection: Projection
    seconds: float  # for both
    converged: bool
    warnings: tuple[str, ...]

    @classmethod
    def joined(cls, record: Plain, projection: Projection) -> Self:
        """The inverse of `record`."""
        return cls(record, projection, record.seconds, record.converged, record.warnings)

    @property
    def record(self) -> Plain:
        """The plain state, with the whole run's time and verdict."""
        whole = {"seconds": self.seconds, "converged": self.converged, "warnings": self.warnings}
        return dataclasses.replace(self.plain, **whole)  # type: ignore[type-var]

    @property
    def state(self) -> BlockTree:
        return self.plain.state

    @property
    def energy(self) -> float:
        """The plain tree's bound. The projection's own energy is sampled: see its `estimate`."""
        return self.plain.energy

    @property
    def bond_dimension(self) -> int:
        return self.projection.bond_dimension
