"""The ground space of a solved system, and means over it with equal weights: the limit T → 0."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Inexact

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.result import RefinedState
from hzlib.ed.exact import bits
from hzlib.errors import HzlibError
from hzlib.levels.breaking import broken_symmetries, isotropic_mean
from hzlib.levels.classical import Ising, is_classical
from hzlib.levels.exact import cheap_diagonalisation
from hzlib.levels.members import members
from hzlib.levels.pure import SMALL_BITS, Measured, Pairs, Products, Pure, measured
from hzlib.levels.state import Levels, degeneracy_columns, most_members
from hzlib.levels.sweeps import swept_levels
from hzlib.systems.conserved import conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spectrum import Level, Spectrum

# Diagonalisation may take this many seconds, or this many times as long as the solve.
_ALWAYS_SECONDS, _SHARE = 1.0, 2.0
_PATIENCE = 60.0  # seconds: sweeps may go on for this long, since a wrong mean costs more
_UNKNOWN = (
    "`degeneracy` is withheld: the search for other ground states did not converge in its time. "
    "Observables are those of the state found. Ask for `states` of 2 or more, with more `seconds`."
)
_LEAST_FIDELITY = 1 - 1e-7


@dataclasses.dataclass(frozen=True, eq=False)
class GroundSpace:
    """`first` is levels[0], and is the whole space if no other level is given."""

    system: Hamiltonian
    first: Measured
    levels: Sequence[Level[Pure]] = ()
    degeneracy: int | None = None
    notes: Sequence[str] = ()
    withheld: str = ""  # why there are no means
    settled: bool = True  # else the state is not known to be a ground state

    @property
    def is_pure(self) -> bool:
        return len(self.levels) < 2 and not self.withheld

    def row(self) -> dict[str, Any]:
        notes = [*self.notes]
        if not self.settled:
            names = broken_symmetries(
                self.system, self.spin(), self.correlations(self.system.pairs)
            )
            if names:
                notes.append(
                    "The state is not known to be a ground state, and breaks symmetries of H: "
                    f"{'; '.join(names)}. So its observables may show order that is not there."
                )
        return {"degeneracy": self.degeneracy, "warnings": notes}

    def spin(self) -> Float[np.ndarray, "sites 3"]:
        if self._is_isotropic:
            return np.zeros((self.system.n_sites, 3))
        return self._mean(lambda member: member.spin())

    def correlations(self, pairs: Pairs) -> Float[np.ndarray, "pairs 3 3"]:
        mean = self._mean(lambda member: member.correlations(pairs))
        return isotropic_mean(mean) if self._is_isotropic else mean

    def squares(self, weights: Float[np.ndarray, "sums sites"]) -> Float[np.ndarray, "sums 3"]:
        mean = self._mean(lambda member: member.squares(weights))
        return mean @ np.ones((3, 3)) / 3 if self._is_isotropic else mean

    def expect(self, operators: Sequence[Products]) -> list[complex]:
        means = [[*map(member.expect, operators)] for member in self._members()]
        return np.mean(means, axis=0).tolist()

    def density_matrix(self, sites: Sequence[int]) -> Inexact[np.ndarray, "states states"]:
        total = sum(member.density_matrix(sites) for member in self._members())
        return np.asarray(total) / max(len(self.levels), 1)

    def pure(self, what: str) -> Measured:
        """The one ground state, for something that has no mean."""
        if not self.is_pure:
            raise HzlibError(
                f"{what} withheld: the ground state is degenerate, and there is no mean of that "
                "over its space. Each of `levels` is one state, which has its own."
            )
        return self.first

    @cached_property
    def _is_isotropic(self) -> bool:
        """Whether the space is made of whole multiplets, for each of which one member will do."""
        if len(self.levels) < 2 or any("total_spin" not in one.labels for one in self.levels):
            return False
        return self.system.sz is None and not conserved(self.system).zeeman

    @cached_property
    def _typical(self) -> list[tuple[float, Measured]]:
        if not self._is_isotropic:
            return [(1 / max(len(self.levels), 1), member) for member in self._members()]
        least = [level for level in self.levels if 0 <= level.labels["sz"] < 1]
        shares = [(2 * level.labels["total_spin"] + 1) / len(self.levels) for level in least]
        return list(zip(shares, self._members(least), strict=True))

    def _mean(self, measure: Callable[[Measured], np.ndarray]) -> np.ndarray:
        return np.asarray(sum(share * measure(member) for share, member in self._typical))

    def _members(self, levels: Sequence[Level[Pure]] | None = None) -> Iterator[Measured]:
        levels = self.levels if levels is None else levels
        if self.withheld or len(levels) > most_members(self.system):
            raise HzlibError(self.withheld or _too_large(len(levels)))
        if len(self.levels) < 2:
            return iter([self.first])
        return (measured(self.system, level.state()) for level in levels)


def ground_space(system: Hamiltonian, state: RefinedState | Levels, seed: int = 0) -> GroundSpace:
    """The other ground states are looked for if `state` has converged and does not hold them."""
    own = state.first if isinstance(state, Levels) else measured(system, state.state)
    if isinstance(state, Levels) and state.alone:
        return GroundSpace(system, own, settled=state.converged)
    if isinstance(state, Levels) and state.classical:
        counted = state.spectrum.complete and state.converged
        return _configuration(system, own, state.spectrum.degeneracy if counted else None)
    if not isinstance(state, Levels) and is_classical(system) and state.converged:
        ising = Ising(system)
        if ising.order is None:
            return _configuration(system, own, None)
        spectrum = ising.spectrum(1, own.state.children, np.ones(system.n_sites))
        return _configuration(system, own, spectrum.degeneracy)
    plain = state.plain if isinstance(state, Levels) else state
    if not state.converged:
        return _unsettled(system, own, plain)
    if isinstance(state, Levels) and (state.counted or plain is None):
        return _spanned(system, state.spectrum, own)

    assert plain is not None
    seconds = max(_ALWAYS_SECONDS, _SHARE * state.seconds)
    spin = plain.total_spin if isinstance(state, Levels) and state.chosen else None
    exact = cheap_diagonalisation(system, FinetuneSettings(total_spin=spin), seconds)
    if found := exact and exact.unless_stalled():
        if found.classical:
            return _configuration(system, own, found.spectrum.degeneracy)
        first = measured(system, found.spectrum.levels[0].state(), own.state.children)
        if found.spectrum.degeneracy == 1 and not first.has_tree and _agree(own, first):
            first = own
        return _spanned(system, found.spectrum, first)
    settings = FinetuneSettings(seconds=plain.seconds + max(seconds, _PATIENCE), total_spin=spin)
    swept = swept_levels(system, plain, settings, seed)
    if swept.converged:
        return _spanned(system, swept.spectrum, swept.first)
    return dataclasses.replace(_unsettled(system, own, plain), notes=[_UNKNOWN])


def _agree(own: Measured, exact: Measured) -> bool:
    """Whether the tree is the exact state. It then serves, as it has entropies at no cost."""
    if bits(own.system) > SMALL_BITS + 8:
        return False
    return abs(np.vdot(own.to_vector(), exact.to_vector())) > _LEAST_FIDELITY


def _spanned(system: Hamiltonian, spectrum: Spectrum[Pure], first: Measured) -> GroundSpace:
    columns, levels = degeneracy_columns(spectrum), spectrum.levels[: spectrum.degeneracy]
    space = GroundSpace(system, first, levels, columns["degeneracy"], columns["warnings"])
    typical = [level for level in levels if not space._is_isotropic or 0 <= level.labels["sz"] < 1]
    listed = spectrum.complete and len(levels) == spectrum.degeneracy
    if listed and len(typical) <= most_members(system):
        return space
    reason = _too_large(spectrum.degeneracy)
    return dataclasses.replace(space, notes=(), withheld=reason)


def _too_large(count: int) -> str:
    size = f"{count:,}" if count < 1e15 else f"10^{math.floor(math.log10(count))}"
    return (
        f"Observables are withheld: the ground space has at least {size} states, too many to span "
        "for their mean. Lift the degeneracy with a small term, or measure one of `levels`."
    )


def _configuration(system: Hamiltonian, own: Measured, degeneracy: int | None) -> GroundSpace:
    note = (
        "The Hamiltonian is classical, so observables are those of one ground configuration, "
        "not the mean over all of them."
    )
    return GroundSpace(system, own, degeneracy=degeneracy, notes=[note] * (degeneracy != 1))


def _unsettled(system: Hamiltonian, own: Measured, plain: RefinedState | None) -> GroundSpace:
    """Whatever else is unknown, symmetry makes the state's partners as low as it is."""
    levels = members(system, plain) if plain and own.pure is plain.state else []
    partners = [level for level in levels if level.partners > 1]
    return GroundSpace(system, own, partners, settled=False)
