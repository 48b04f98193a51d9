"""The lowest levels of a system as the outcome of a solve, and its columns."""

import dataclasses
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np

from hzlib.dmrg.result import RefinedState
from hzlib.ed.exact import bits
from hzlib.levels.members import labels_of
from hzlib.levels.pure import Measured, Pure, measured
from hzlib.network.block_state import BlockTree
from hzlib.network.solution import Solution
from hzlib.network.state import Tree
from hzlib.systems.conserved import conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spectrum import Level, Spectrum, with_axis

Plain = TypeVar("Plain", bound=Solution)
_MOST_MEMBERS = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Levels(Generic[Plain]):
    """A `Solution` whose state is the first level. `plain` is what sweeps found, if any ran."""

    system: Hamiltonian
    spectrum: Spectrum[Pure]
    count: int  # the levels that were asked for
    seconds: float
    plain: Plain | None = None
    converged: bool = True
    warnings: tuple[str, ...] = ()
    counted: bool = True  # whether all ground states were looked for
    chosen: bool = False  # whether the user's quantum numbers may exclude the ground state
    alone: bool = False  # one level, taken out of its spectrum
    classical: bool = False
    exact: bool = False
    columns: dict[str, Any] = dataclasses.field(default_factory=dict)
    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def listed(self) -> tuple[Level[Pure], ...]:
        return self.spectrum.levels[: self.count]

    @property
    def energy(self) -> float:
        return self.spectrum.levels[0].energy

    @cached_property
    def first(self) -> Measured:
        shape = None if self.plain is None else self.plain.state.children
        return measured(self.system, self.spectrum.levels[0].state(), shape)

    @property
    def state(self) -> BlockTree:
        return self.first.state

    @property
    def tree(self) -> Tree:
        return self.first.tree

    @property
    def bond_dimension(self) -> int:
        """0 for a vector that is too large to be made a tree unasked."""
        return self.state.bond_dimension if self.first.has_tree else 0

    @property
    def is_plain(self) -> bool:
        """Whether the first level is the one that `plain` holds, so that its stages apply."""
        if self.plain is None or (self.exact and not self.classical):
            return False
        return abs(self.plain.energy - self.energy) <= self.spectrum.resolution

    def level(self, index: int) -> "Levels[Plain]":
        """That level by itself."""
        spectrum = Spectrum((self.spectrum.levels[index],), 1, self.spectrum.resolution)
        chosen = self.chosen or index >= self.spectrum.degeneracy
        own = {"chosen": chosen, "columns": {}, "arrays": {}, "plain": None}
        return dataclasses.replace(self, spectrum=spectrum, count=1, alone=True, **own)  # type: ignore[arg-type]

    def row(self) -> dict[str, Any]:
        spectrum = self.spectrum
        row: dict[str, Any] = {"warnings": []} | ({"method": "exact"} if self.exact else {})
        if not self.is_plain:
            row["conserved"] = conserved(self.system).group
        spins = {level.labels.get("total_spin") for level in spectrum.levels[: spectrum.degeneracy]}
        if len(spins) == 1 and None not in spins and (spectrum.complete or self.count == 1):
            row["total_spin"] = spins.pop()
        if self.count > 1 or self.chosen or self.alone or self.columns:
            row["levels"] = [{"energy": level.energy, **level.labels} for level in self.listed]
        if self.count > 1:
            row |= degeneracy_columns(spectrum) if self.converged else {"degeneracy": None}
            row |= {"energies": [level.energy for level in self.listed], "gap": spectrum.gap}
            if spectrum.gap is None:
                row["warnings"].append(
                    f"`gap` is withheld: it is below {spectrum.resolution:.1g}, which is all that "
                    "the arithmetic and the solver resolve for these couplings."
                )
        return row | self.columns


def as_levels(system: Hamiltonian, state: "RefinedState | Levels") -> Levels:
    """A plain state as its own first level, followed by those that a file of version 1 holds."""
    if isinstance(state, Levels):
        return state
    labels = with_axis(labels_of(state.state), state.state.rotation)
    levels = [Level(state.energy, labels, partial(_itself, state.state))]
    both = zip(state.energies[1:], state.excited, strict=True)
    levels += [Level(energy, {}, partial(_itself, tree)) for energy, tree in both]
    gap = levels[1].energy - state.energy if state.excited else None
    resolution = 1e-8 * max(abs(state.energy - system.offset), system.scale)
    degeneracy = state.degeneracy or 1
    spectrum = Spectrum(tuple(levels), degeneracy, resolution, gap, degeneracy < len(levels))
    verdict = state.converged, state.warnings
    return Levels(system, spectrum, len(levels), state.seconds, state, *verdict, counted=False)


def _itself(state: Pure) -> Pure:
    return state


def most_members(system: Hamiltonian) -> int:
    """Of a ground space whose mean is taken."""
    return _MOST_MEMBERS * (16 if bits(system) <= 12 else 1)


def degeneracy_columns(spectrum: Spectrum) -> dict[str, Any]:
    """`degeneracy` where it is known, and what has to be said about it."""
    count, width = spectrum.degeneracy, f"{spectrum.resolution:.1g}"
    if not spectrum.complete:
        note = f"The ground state is at least {count}-fold degenerate; not all were counted."
        return {"degeneracy": None, "warnings": [note]}
    if not spectrum.certain:
        note = (
            f"`degeneracy` is withheld: the lowest {count} levels agree within {width}, and the "
            "weakest couplings may split them by less. Observables are their mean."
        )
        return {"degeneracy": None, "warnings": [note]}
    note = (
        f"The ground state is degenerate: {count} levels agree within {width}. "
        "Observables are their mean."
    )
    return {"degeneracy": count, "warnings": [note] * (count > 1)}
