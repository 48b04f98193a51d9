"""Attempts to beat a finished climb from where its sweeps cannot go."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hzlib.dmrg.climb import TRUSTED, Climb, SweepClimb
from hzlib.dmrg.costs import sweep_work
from hzlib.dmrg.entries import climb_of, product_start, random_start
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.partners import partners, superposed
from hzlib.dmrg.problem import Problem, sectors_of
from hzlib.dmrg.product import mean_fields, product_energy
from hzlib.network.expectation import tree_energy
from hzlib.network.overlap import overlap
from hzlib.network.state import Tree
from hzlib.systems.hamiltonian import Hamiltonian

# Beyond this many sites, tunnelling is too weak to matter and random states keep domain walls.
_MODERATE = 64
_VALLEYS = 6
# Quantum corrections seldom reorder product states further apart than this, in the problem's units.
_WINDOW = 0.15
# How many times as slowly the product states are annealed, in each round of restarts.
_EFFORTS = (3, 10, 20, 40)


class Challenge:
    """`layout` is the champion's shape with no sector imposed but the user's own.

    `tried` holds the sectors that have had their turn, and is added to.
    """

    def __init__(self, champion: Climb, layout: Layout, tried: set[int]) -> None:
        self.champion, self.layout, self.tried, self.terms = champion, layout, tried, champion.terms
        self._moderate = layout.problem.n_sites <= _MODERATE
        self._agreed_work = 0.0  # of the challengers that ended at the champion's energy
        self._confirmed = True

    def outcome(self) -> Climb | bool:
        """A climb that has got lower, or else whether the champion is confirmed."""
        for challengers in self._sectors(), self._superpositions(), self._restarts():
            for climb in challengers:
                if self._wins(climb):
                    return climb
                if climb.stopped in ("time", "sweeps"):
                    return False
        return self._confirmed

    def _wins(self, climb: Climb) -> bool:
        return climb.value < self.champion.value - 2 * self.champion.goal

    def _run(self, climb: Climb) -> Climb:
        """Climb until it wins, or cannot win by a margin that matters."""
        needed = self.champion.value - 3 * TRUSTED * self.champion.magnitude
        while not climb.stopped and not self._wins(climb):
            if climb.rounds >= 3 and climb.value - 3 * climb.error > needed:
                break
            climb.advance()
        return climb

    @cached_property
    def _tree(self) -> Tree:
        return self.champion.tree()

    def _sectors(self) -> Iterator[Climb]:
        sectors, terms = sectors_of(self.layout.problem), self.terms
        if sectors is None or self.champion.stopped != "goal":
            return
        for ups in sorted(self._neighbours(sectors) - self.tried):
            self.tried.add(ups)
            layout = Layout(dataclasses.replace(sectors, ups=ups), self.layout.children)
            start = product_start(
                layout, mean_fields(layout.problem, terms.rng, terms.clock.expired)[0]
            )
            yield self._run(climb_of(self.champion.name, layout, start, terms))

    def _neighbours(self, sectors: Problem) -> set[int]:
        """The numbers of up spins next to the champion's, less those that symmetry makes equal."""
        source, n_sites = sectors.source, sectors.n_sites
        along = np.tile(sectors.rotation[2], (n_sites, 1))
        total = Hamiltonian(n_sites, np.zeros((0, 2), int), np.zeros((0, 3, 3)), along)
        mean = n_sites / 2 + tree_energy(total, self._tree).total
        near = {round(mean) + step for step in (-1, 0, 1)} & set(range(n_sites + 1))
        if self.terms.lower:
            return near
        if not source.field.any():
            near = {max(ups, n_sites - ups) for ups in near if abs(n_sites - ups - mean) > 1e-3}
        return {ups for ups in near if abs(ups - mean) > 1e-3}

    def _superpositions(self, other: Climb | None = None) -> Iterator[Climb]:
        """Of the champion with another state of its energy; by default, with its partners."""
        champion, layout, terms = self.champion, self.layout, self.terms
        bond = 2 * champion.history[-1].bond_dimension
        if not self._moderate or not isinstance(champion, SweepClimb) or bond > champion.limit:
            return
        if sweep_work(layout, bond, champion.is_complex) > max(6, 3 * champion.work):
            return
        for tree in [other.tree()] if other else partners(layout.problem.source, self._tree):
            if not terms.clock.expired() and abs(overlap(self._tree, tree)) < 0.9:
                climb = SweepClimb(champion.name, layout, superposed(self._tree, tree), terms)
                climb.probe()
                yield climb

    def _restarts(self) -> Iterator[Climb]:
        """Where annealing finds many valleys, two rounds of it must lead to the champion again."""
        champion, layout, terms = self.champion, self.layout, self.terms
        if self._moderate:
            start = random_start(layout, terms.rng)
            yield from self._restart(climb_of(champion.name, layout, start, terms))
        ends = {champion.history[0].value: champion.value}  # by the value at the start
        agreeing_rounds = 0
        for effort in _EFFORTS:
            valleys = mean_fields(layout.problem, terms.rng, terms.clock.expired, effort)
            energies = np.array([product_energy(layout.problem.system, one) for one in valleys])
            agreed = False
            for vectors in valleys[: min(_VALLEYS, (energies < energies[0] + _WINDOW).sum())]:
                climb = climb_of(champion.name, layout, product_start(layout, vectors), terms)
                first = next(
                    (one for one in ends if abs(one - climb.value) <= 1e-4 * abs(one)), None
                )
                if first is None:
                    first = climb.value
                    yield from self._restart(climb)
                    ends[first] = climb.value
                agreed |= self._agrees(ends[first])
                if self._agreed_work > max(1.5, 0.5 * champion.work):
                    return
            agreeing_rounds += agreed
            if terms.clock.expired():
                break
            # Product states do not lead to an excited state, or to the energy of a tight bond.
            if len(valleys) == 1 or agreeing_rounds == 2 or terms.lower or not champion.converged:
                return
            if agreeing_rounds == 0 and champion.problem is not layout.problem:
                return  # it won in a sector that free climbs miss
        self._confirmed = False

    def _restart(self, climb: Climb) -> Iterator[Climb]:
        yield self._run(climb)
        if self._agrees(climb.value):
            self._agreed_work += climb.work
            yield from self._superpositions(climb)

    def _agrees(self, value: float) -> bool:
        return value < self.champion.value + 10 * TRUSTED * self.champion.magnitude
