"""What a refinement returns."""

import dataclasses
from functools import cached_property
from typing import NamedTuple

from hzlib.network.block_state import BlockTree
from hzlib.network.state import Tree
from hzlib.tensors.groups import SU2


class Stage(NamedTuple):
    """The best state at one χ, in the input's units, and the time spent until then."""

    bond_dimension: int
    energy: float
    seconds: float
    discarded_weight: float | None = None
    variance: float | None = None  # ⟨H²⟩ − ⟨H⟩², where contracting it was affordable


@dataclasses.dataclass(frozen=True, eq=False)
class RefinedState:
    """A system's best state. Energies are contracted, in the input's units, offset included."""

    state: BlockTree
    energy: float
    fingerprint: str  # of the Hamiltonian
    stages: tuple[Stage, ...] = ()
    model_energy: float | None = None
    seconds: float = 0.0
    converged: bool = False
    warnings: tuple[str, ...] = ()
    method: str = "sweep"
    shape: str = ""  # the contestant that won the race
    sz: float | None = None
    excited: tuple[BlockTree, ...] = ()
    energies: tuple[float, ...] = ()  # the lowest levels, if more than one was asked for
    degeneracy: int | None = None  # how many of those levels are ground states
    site_permutations: int | None = None  # how many leave H unchanged, if they were looked for
    error: float | None = None  # an estimate of how much lower the sweeps could get
    device: str = "cpu"  # where the last sweep ran

    @cached_property
    def tree(self) -> Tree:
        """The state written out as dense tensors, in the input's frame."""
        return self.state.dense()

    @property
    def bond_dimension(self) -> int:
        return self.state.bond_dimension

    @property
    def total_spin(self) -> float | None:
        return self.state.total / 2 if self.state.group is SU2 else None
