"""Levels beyond the reach of diagonalisation: sweeps in each sector, the lowest level first.

Each sector's next level is estimated roughly, orthogonal to those found there. The lowest estimate
is refined and accepted, until no estimate can lie among the levels that are wanted.
"""

import dataclasses

import numpy as np

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.excited import lowest
from hzlib.dmrg.problem import families
from hzlib.dmrg.result import RefinedState
from hzlib.dmrg.solver import conditions_for
from hzlib.ed.levels import ROUNDING
from hzlib.levels.members import is_mirrored, members
from hzlib.levels.momenta import with_momenta
from hzlib.levels.pure import Pure
from hzlib.levels.state import Levels
from hzlib.systems.conserved import Conserved, conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spectrum import Spectrum, coupling_sizes, spectrum_of
from hzlib.systems.theorems import ground_labels
from hzlib.tensors.groups import U1

_ROUGH = 1e4  # an estimate's tolerance over that of a level
_FINEST = 1e-13
# How many of its estimated errors an energy may be too high: a rough one, and a converged one.
_DOUBT, _RESOLVED = 20, 3
_MOST_TIES = 16
_UNFINISHED = (
    "Not converged: the search for excited levels ran out of time or of χ, so their energies may "
    "be too high or too low, and some may be missing; raise `seconds` or `max_bond`."
)


def swept_levels(
    system: Hamiltonian, ground: RefinedState, settings: FinetuneSettings, seed: int
) -> Levels:
    """The lowest `settings.states` levels and all ground states, from the lowest one found."""
    clock, rng = Clock.start(settings.seconds, ground.seconds), np.random.default_rng(seed)
    search = _Search(system, ground, settings, clock, rng)
    spectrum = search.run(ground)
    # A strong bond makes a relative tolerance too coarse for the gap that a weak one leaves.
    while search.converged and _is_blurred(spectrum) and search.settings.tolerance > _FINEST:
        tolerance = max(1e-4 * search.settings.tolerance, _FINEST)
        finer = _Search(
            system, ground, settings.model_copy(update={"tolerance": tolerance}), clock, rng
        )
        better = finer.run(None)
        if not finer.converged:
            break
        search, spectrum = finer, better
    count = min(settings.states, len(spectrum.levels))
    converged = search.converged and count == settings.states
    return Levels(
        system,
        with_momenta(system, spectrum, count, rng) if count > 1 and converged else spectrum,
        count,
        clock.elapsed,
        ground,
        converged,
        (*ground.warnings, *[_UNFINISHED] * (ground.converged and not converged)),
        chosen=settings.total_spin is not None,
    )


def _is_blurred(spectrum: Spectrum) -> bool:
    if spectrum.gap is None:
        return len(spectrum.levels) > 1
    return not spectrum.certain or 0 < spectrum.gap < 1e3 * spectrum.resolution


class _Search:
    def __init__(
        self,
        system: Hamiltonian,
        ground: RefinedState,
        settings: FinetuneSettings,
        clock: Clock,
        rng: np.random.Generator,
    ) -> None:
        self.system, self.ground, self.settings = system, ground, settings
        self.clock, self.rng, self.converged = clock, rng, ground.converged
        self.family = families(system, settings.total_spin)[0]
        self.found: list[RefinedState] = []
        self.estimates: dict[int, RefinedState | None] = {}  # by sector, for its next level
        self.size = max(abs(ground.energy - system.offset), system.scale)
        self.weakest = float(coupling_sizes(system).min(initial=np.inf))

    def run(self, known: RefinedState | None) -> Spectrum[Pure]:
        """`known` is the ground state, if it is as precise as this search."""
        ground = self._with_error(self.ground, self.settings.tolerance)
        family, complete, refined = self.family, True, set[int]()
        is_own = ground.state.group is family.group
        if is_own and known is not None:
            self.found.append(ground)
        while not self._is_proved():
            # The ground state may have broken the symmetry, and so have no sector.
            least = min(family.totals, key=abs)
            for total in self._sectors(ground.state.total if is_own else least):
                self.estimates[total] = self._lowest(total, _ROUGH * self.settings.tolerance)
            estimates = filter(None, self.estimates.values())
            best = min(estimates, key=self._at_least, default=None)
            if best is None or self._at_least(best) > self._ceiling():
                break
            if len(self.found) >= self.settings.states + _MOST_TIES or (
                self._ceiling() < np.inf and (self.clock.expired() or not self.converged)
            ):
                complete = not self._is_degenerate_with(best)
                self.converged &= len(self.found) >= _MOST_TIES
                break
            total = best.state.total
            if self._error(best) > self._tolerated and total not in refined:
                self.estimates[total] = self._lowest(total, self.settings.tolerance) or best
                refined.add(total)
            else:
                self.found.append(best)
                del self.estimates[total]
                refined.discard(total)
        spectrum = self._spectrum(self.found or [ground])
        return dataclasses.replace(spectrum, complete=complete)

    def _sectors(self, first: int) -> list[int]:
        """Those without an estimate, among the sectors of the levels found and their neighbours.

        Under U(1) the polarised ones are added, where a ferromagnet has a second minimum.
        """
        family, totals = self.family, self.family.totals
        centres = {one.state.total for one in self.found} or {first}
        wanted = {total + step * totals.step for total in centres for step in (-1, 0, 1)}
        if family.group is U1:
            # Two flipped spins may bind, and lie below one.
            wanted |= {total + step * totals.step for total in centres for step in (-2, 2)}
            wanted |= {totals[0], totals[-1]}
        wanted = {total for total in wanted if total in totals}
        if family.group is U1 and is_mirrored(self.system, self.ground.state):
            # Of two sectors with the same levels, one stands for both.
            wanted = {
                total if total in centres else -total if -total in centres else abs(total)
                for total in wanted
            }
        return sorted(wanted - self.estimates.keys(), key=abs)

    def _lowest(self, total: int, tolerance: float) -> RefinedState | None:
        """None if the sector has no further level."""
        lower = [one.state for one in self.found if one.state.total == total]
        if len(lower) >= self._room(total):
            return None
        left = max(
            self.settings.states - sum(len(members(self.system, one)) for one in self.found), 0
        )
        own = self.settings.model_copy(update={"tolerance": tolerance, "method": "sweep"})
        clock = self.clock.share(
            1 / (left + 1) / (1 if tolerance == self.settings.tolerance else 3)
        )
        conditions = conditions_for(own, clock, self.rng)
        if tolerance > self.settings.tolerance:
            conditions = dataclasses.replace(conditions, ceiling=self._ceiling())
        found = lowest(self.system, self.ground.state, total, lower, conditions)
        if found is None or (tolerance == self.settings.tolerance and not found.converged):
            self.converged = False
        return found and self._with_error(found, tolerance)

    def _room(self, total: int) -> float:
        """The levels that a sector has, if they are few."""
        family, sites = self.family, self.system.sites
        downs = (round(2 * self.system.spins.sum()) - abs(total)) // 2
        if family.totals.step == 1 or (downs > 4 and len(sites) > 24):
            return np.prod([float(site.dimension) for site in sites[:24]]) / len(family.totals)
        counts = np.ones(1)
        for site in sites:
            counts = np.convolve(counts, np.ones(site.dimension))[: downs + 1]
        return counts[downs] - (counts[downs - 1] if downs and family.group is not U1 else 0)

    @property
    def _tolerated(self) -> float:
        return self.settings.tolerance * self.size

    def _with_error(self, state: RefinedState, tolerance: float) -> RefinedState:
        """Where the sweeps had no time for an estimate, a hundredth of the energy is assumed."""
        error = min(np.inf if state.error is None else state.error, 1e-2 * self.size)
        # A residual r leaves r² over the gap, which may be as small as the weakest coupling.
        residual = min(1e-8, tolerance / 10) * self.system.scale
        hidden = min(residual**2 / self.weakest, residual)
        return dataclasses.replace(state, error=float(max(error, hidden, ROUNDING * self.size)))

    def _error(self, state: RefinedState) -> float:
        return state.error or 0.0

    def _at_least(self, state: RefinedState) -> float:
        doubt = _RESOLVED if self._error(state) <= self._tolerated else _DOUBT
        return state.energy - doubt * self._error(state)

    def _ceiling(self) -> float:
        """What the highest level that is wanted may be at most."""
        energies = sorted(level.energy for one in self.found for level in members(self.system, one))
        if len(energies) < self.settings.states:
            return np.inf
        return self.system.offset + energies[self.settings.states - 1]

    def _is_degenerate_with(self, state: RefinedState) -> bool:
        return self._at_least(state) <= min(one.energy for one in self.found)

    def _is_proved(self) -> bool:
        """Whether one level is wanted, and a theorem shows that no other is as low."""
        if self.settings.states > 1 or not self.found:
            return False
        if not self.converged:
            return True
        known = ground_labels(self.system, conserved(self.system))
        labels = members(self.system, self.found[0])[0].labels
        return known is not None and known.items() <= labels.items()

    def _spectrum(self, found: list[RefinedState]) -> Spectrum[Pure]:
        errors = [self._error(one) for one in sorted(found, key=lambda one: one.energy)[:2]]
        # Levels that have not converged are compared as they are.
        resolution = _RESOLVED * min(sum(errors), 2 * self._tolerated)
        frame = Conserved(self.family.group.name, self.family.rotation, self.family.zeeman)  # type: ignore[arg-type]
        levels = [level for one in found for level in members(self.system, one)]
        whole = self.settings.total_spin is None
        return spectrum_of(self.system, frame, levels, resolution, whole=whole)
