"""A tree summed over a group, as data and inside a state's file."""

import dataclasses
import json
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Inexact, Int


class Sector(NamedTuple):
    """Ψ(s) = Σ_g conj(characters[g]) ψ(g s), on the strings with `downs` spins down mod `modulus`.

    (g s)_i = s[permutations[g, i]], with all spins turned over where flips[g]. The modulus is N + 1
    if H conserves S_z, 2 if it allows only the π rotation about z, and else 1.
    """

    permutations: Int[np.ndarray, "elements sites"]
    flips: Bool[np.ndarray, " elements"]
    characters: Inexact[np.ndarray, " elements"]
    modulus: int
    downs: int
    number: int  # its place among the one-dimensional sectors


class Estimate(NamedTuple):
    """⟨H⟩ and ⟨H²⟩ − ⟨H⟩² from weighted, independent samples."""

    energy: float
    error: float
    variance: float
    variance_error: float
    samples: int
    effective_samples: float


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
    estimate: Estimate | None = None  # of the final tensors, from fresh samples

    @property
    def bond_dimension(self) -> int:
        return max(tensor.shape[-1] for tensor in self.tensors)


_ARRAYS = "rotation", "velocity", "trials", "history"
_SECTOR_ARRAYS = Sector._fields[:3]


def write_projection(group: Any, projection: Projection) -> None:
    """Fill an HDF5 group."""
    for name in _ARRAYS:
        group[name] = getattr(projection, name)
    for name in _SECTOR_ARRAYS:
        group[name] = getattr(projection.sector, name)
    for vertex, tensor in enumerate(projection.tensors):
        group[f"tensors/{vertex}"] = tensor
    shape = projection.blocks, projection.children
    record = projection.sector[3:], *shape, projection.chosen, projection.estimate
    group["record"] = json.dumps(record)


def read_projection(group: Any) -> Projection:
    """What `write_projection` wrote."""
    numbers, blocks, children, chosen, estimate = json.loads(group["record"][()])
    return Projection(
        sector=Sector._make([*(group[name][()] for name in _SECTOR_ARRAYS), *numbers]),
        blocks=tuple(map(tuple, blocks)),
        children=tuple(map(tuple, children)),
        tensors=tuple(group[f"tensors/{vertex}"][()] for vertex in range(len(group["tensors"]))),
        chosen=chosen,
        estimate=None if estimate is None else Estimate(*estimate),
        **{name: group[name][()] for name in _ARRAYS},
    )
