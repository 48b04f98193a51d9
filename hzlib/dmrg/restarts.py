"""Attempts to beat a finished climb from where its sweeps cannot go."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from hzlib.dmrg.climb import Climb, SweepClimb
from hzlib.dmrg.costs import sweep_work
from hzlib.dmrg.entries import climb_of
from hzlib.dmrg.field import Field
from hzlib.dmrg.partners import partners, superposed
from hzlib.dmrg.problem import OutsideSector
from hzlib.dmrg.product import mean_fields, product_energy
from hzlib.dmrg.starts import product_start, random_start
from hzlib.network.block_state import BlockTree, plain
from hzlib.network.overlap import overlap
from hzlib.network.schmidt import dense_size
from hzlib.tensors.groups import SU2, U1, Group

# Beyond this many sites, tunnelling is too weak to matter and random states keep domain walls.
_MODERATE = 64
_VALLEYS = 6
# Quantum corrections seldom reorder product states further apart than this, in the problem's units.
_WINDOW = 0.15
# How many times as slowly the product states are annealed, in each round of restarts.
_EFFORTS = (3, 10, 20, 40)


def run_against(
    rival: Climb, best: Climb, report: Callable[[Climb], None], *, tie: bool = False
) -> bool:
    """Climb until it wins, or cannot win by a margin that matters; with `tie`, or cannot draw."""
    needed = best.value + (3 if tie else -3) * best.trusted
    while not rival.stopped and not rival.value < best.value - 2 * best.goal:
        if rival.rounds >= 3 and rival.value - 3 * rival.error > needed:
            break
        rival.advance()
        report(rival)
    return rival.value < best.value - 2 * best.goal or (
        tie and rival.converged and rival.value < needed
    )


class Restarts:
    """`tried` holds the groups and sectors that have had their turn."""

    def __init__(
        self,
        best: Climb,
        field: Field,
        report: Callable[[Climb], None],
        tried: set[tuple[Group, int]],
    ) -> None:
        self.best, self.field, self.report, self.tried = best, field, report, tried
        self.conditions, self.problem = best.conditions, best.problem
        self._moderate = best.problem.n_sites <= _MODERATE
        self._agreed_work = 0.0  # of the restarts that ended at the best energy
        self._confirmed = True

    def outcome(self) -> Climb | bool:
        """A climb that has got lower, or else whether the best one is confirmed."""
        if self.best.error == 0 and len(self.problem.totals) == 1:
            return True
        for climbs in self._superpositions(), self._restarts():
            for climb in climbs:
                if climb.value < self.best.value - 2 * self.best.goal:
                    return climb
                if climb.stopped in ("time", "sweeps"):
                    return False
        return self._confirmed

    def _superpositions(self, other: Climb | None = None) -> Iterator[Climb]:
        """Of the best state with another of its energy; by default, with its partners."""
        best, layout = self.best, self.best.layout
        bond = 2 * best.state.bond_dimension
        if not self._moderate or not isinstance(best, SweepClimb) or self.problem.group is SU2:
            return
        if bond > best.limit or dense_size(best.state) > 2**22:
            return
        if sweep_work(layout, bond, best.is_complex) > max(6, 3 * best.work):
            return
        own = best.state.dense()
        for tree in [other.state.dense()] if other else partners(self.problem, own):
            if not best.clock.expired() and abs(overlap(own, tree)) < 0.9:
                with suppress(OutsideSector):
                    climb = SweepClimb(
                        best.name, layout, plain(superposed(own, tree)), self.conditions
                    )
                    climb.probe()
                    yield climb

    def _restarts(self) -> Iterator[Climb]:
        """Where annealing finds many valleys, two rounds of it must lead to the best state."""
        best, rng, group = self.best, self.conditions.rng, self.problem.group
        if self._moderate:
            for climb in self._climbs(self.problem.total, random_start(best.layout, rng)):
                yield from self._restart(climb)
        if group is SU2 and self.field.proved_total(self.problem) is not None:
            return
        ends: dict[float, float] = {}  # by the product state's energy
        if not self.field.keep_shape:
            ends[self._classical(self.field.directions)] = best.value
        agreeing_rounds = 0
        for effort in _EFFORTS:
            valleys = mean_fields(self.field.free, rng, best.clock.expired, effort)
            energies = np.array([self._classical(one) for one in valleys])
            agreed = False
            for directions, energy in zip(
                valleys[:_VALLEYS], energies[energies < energies[0] + _WINDOW], strict=False
            ):
                total = self.problem.total
                if group in (U1, SU2):
                    total = self.problem.nearest_total(self.problem.source.spins @ directions)
                first = next((one for one in ends if abs(one - energy) <= 1e-4 * abs(one)), None)
                # Under SU(2) a product state says little but its total spin.
                if first is None and not (group is SU2 and (group, total) in self.tried):
                    self.tried.add((group, total))
                    start = product_start(best.layout.in_sector(total), directions, rng)
                    for climb in self._climbs(total, start):
                        yield from self._restart(climb)
                        ends[first := energy] = climb.value
                agreed |= first is not None and self._agrees(ends[first])
                if self._agreed_work > max(1.5, 0.5 * best.work):
                    return
            agreeing_rounds += agreed
            if best.clock.expired():
                break
            # Product states do not lead to an excited state, or to the energy of a tight bond.
            if (
                len(valleys) == 1
                or agreeing_rounds == 2
                or self.conditions.lower
                or not best.converged
            ):
                return
            if group is SU2 or (group is U1 and agreeing_rounds == 0):
                return  # it won in a sector that product states miss
        self._confirmed = False

    def _classical(self, directions: np.ndarray) -> float:
        return product_energy(self.problem.system, directions @ self.problem.rotation.T)

    def _climbs(self, total: int, start: BlockTree) -> Iterator[Climb]:
        with suppress(OutsideSector):
            yield climb_of(
                self.best.name, self.best.layout.in_sector(total), start, self.conditions
            )

    def _restart(self, climb: Climb) -> Iterator[Climb]:
        run_against(climb, self.best, self.report)
        yield climb
        if self._agrees(climb.value):
            self._agreed_work += climb.work
            if climb.problem.total == self.problem.total:
                yield from self._superpositions(climb)

    def _agrees(self, value: float) -> bool:
        return value < self.best.value + 10 * self.best.trusted
