"""The search for the lowest state: over shapes, over sectors, and with or without the symmetry."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from hzlib.clock import OutOfTime
from hzlib.dmrg import entries
from hzlib.dmrg.climb import Climb, ExactClimb
from hzlib.dmrg.field import Field, moment_of
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.problem import OutsideSector, Problem, is_even_in_time
from hzlib.dmrg.race import race
from hzlib.dmrg.restarts import Restarts, run_against
from hzlib.dmrg.shapes import SMALL_BITS
from hzlib.dmrg.starts import random_start
from hzlib.tensors.groups import NONE, U1, Group

# A rival's work over the best climb's: usually, and once it has been the best itself.
_SHARE, _SHARE_OF_A_FORMER_BEST = 0.03, 0.25
# The other family is tried once this much of the budget is gone, if the relative error is large.
_SECOND_THOUGHTS, _SETTLED = 0.3, 1e-3
_EARLY_ROUNDS = 4


class Search:
    """One climb is the best and gets most of the work. A rival that keeps up takes its place."""

    def __init__(self, field: Field, report: Callable[[Climb], None]) -> None:
        self.field, self.conditions, self._report = field, field.conditions, report
        self._climbs: dict[tuple[Group, int], Climb | None] = {}
        self._led: set[Climb] = set()
        self._lowest: Climb | None = None  # it may have dropped out of a race while still ahead
        self._sure = True  # of the sector that the search began in

    def run(self) -> tuple[Climb, bool]:
        """The best climb, and whether it is confirmed. Raises OutOfTime and OutsideSector."""
        field = self.field
        if field.shapes.is_small:
            layouts = field.layouts(field.families[0])
            if field.shapes.bits > SMALL_BITS and not (field.keep_shape or field.shapes.only):
                layouts["thirds"] = field.layout(field.families[0], "thirds")
            name = min(layouts, key=lambda one: entries.exact_cost(layouts[one], self.conditions))
            self._exact = name, layouts[name]
            if entries.is_solved_exactly(layouts[name], self.conditions):
                return self._every_sector(*self._exact)
        best = self._first(field.favourite) or self._first(field.families[-1])
        if best is None:
            raise OutsideSector
        if (
            field.keep_shape
            and len(field.families) > 1
            and best.state.bond_dimension
            < max(one.bond_dimension for one in field.entrants.values())
        ):
            self._other_family(best)
        best, confirmed = self._finished(best)
        lowest = self._lowest or best
        if lowest.value < best.value - (3 * best.trusted if best.converged else best.goal):
            lowest.stopped, lowest.error = best.stopped, np.inf
            return lowest, False
        return best, confirmed

    def report(self, climb: Climb) -> None:
        if self._lowest is None or climb.value < self._lowest.value:
            self._lowest = climb
        self._report(self._lowest)

    def _every_sector(self, name: str, layout: Layout) -> tuple[Climb, bool]:
        """With nothing truncated. Of equal levels, the start's or that of least charge wins."""
        field, family, best = self.field, layout.problem, None
        start = field.entrants.get(name)
        own = (
            None if start is None else 0 if family.group is NONE else field.own_total(family, start)
        )
        proved = field.proved_total(family)
        totals = [
            one for one in family.totals if one >= 0 or one == own or not _is_mirrored(family)
        ]
        for total in sorted(
            totals if proved is None else [proved], key=lambda one: (one != own, abs(one), -one)
        ):
            sector = layout.in_sector(total)
            first = start if start and total == own else random_start(sector, self.conditions.rng)
            climb = ExactClimb(name, sector, first, self.conditions)
            if best is not None and climb.is_clearly_above(best.value):
                continue
            while not climb.stopped:
                climb.advance()
            if best is None or climb.value < best.value - 1e-13 * best.magnitude:
                self.report(best := climb)
            if climb.stopped != "goal":
                best.stopped = climb.stopped
                return best, False
        assert best is not None
        return best, True

    def _first(self, family: Problem) -> Climb | None:
        total, sure = self.field.likely_total(family)
        self._sure &= sure
        climbs = self.field.contestants(family, total)
        winner = self._climbs[family.group, total] = race(climbs, self.report) if climbs else None
        self._lowest = min(
            filter(None, [self._lowest, *climbs]), key=lambda one: one.value, default=None
        )
        return winner

    def _finished(self, best: Climb) -> tuple[Climb, bool]:
        while True:
            while not best.stopped:
                if exact := self._exact_instead(best):
                    return exact
                self._led.add(best)
                best.advance()
                self.report(best)
                if not best.stopped:
                    best = self._after_rivals(best)
            if best.stopped == "time":
                return best, False
            outcome = self._challenged(best)
            if isinstance(outcome, bool):
                return best, outcome
            self._climbs[outcome.problem.group, outcome.problem.total] = best = outcome
            self.report(best)

    def _exact_instead(self, best: Climb) -> tuple[Climb, bool] | None:
        """A climb that drags on gives way to a search with nothing truncated."""
        if not self.field.shapes.is_small:
            return None
        cost = entries.exact_cost(self._exact[1], self.conditions)
        if not cost / 2 < best.work or 2 * cost > best.clock.left:
            return None
        exact, confirmed = self._every_sector(*self._exact)
        return (exact, confirmed) if confirmed or exact.value < best.value else (best, False)

    def _after_rivals(self, best: Climb) -> Climb:
        """Give the neighbouring sectors, and in time the other family, their share of the work."""
        early = not self._sure and _EARLY_ROUNDS - 1 <= best.rounds <= _EARLY_ROUNDS
        share, rivals = 1.0 if early else _SHARE, list[Climb]()
        if share * best.work >= best.history[:3][-1].work:
            rivals += self._neighbours(best)
        is_late = (
            best.work > _SECOND_THOUGHTS * best.settings.seconds
            or best.clock.left < best.clock.elapsed
        )
        if is_late and best.error > _SETTLED * best.magnitude:
            rivals += self._other_family(best)
        for rival in rivals:
            allowed = max(share, _SHARE_OF_A_FORMER_BEST * (rival in self._led)) * best.work
            most = best.work * (1.5 if rival.problem.group is best.problem.group else 0.2)
            while not rival.stopped and (
                rival.work < allowed or (rival.work < most and _keeps_up(rival, best))
            ):
                rival.advance()
                self.report(rival)
                if rival.value < best.value - 2 * best.goal and rival.work >= best.work / 3:
                    break
            if rival.value < best.value - 2 * best.goal:
                return self._after_rivals(rival) if early and rival.rounds >= 3 else rival
        return best

    def _sector(self, family: Problem, total: int, best: Climb) -> list[Climb]:
        """That sector's climb, on the best climb's shape."""
        if (family.group, total) not in self._climbs:
            layout = self.field.layout(family, best.name, lambda: None).in_sector(total)
            start = best.state if best.problem.group is NONE else None
            self._climbs[family.group, total] = next(
                self.field.climbs(best.name, layout, start), None
            )
        return [climb] if (climb := self._climbs[family.group, total]) else []

    def _neighbours(self, best: Climb) -> Iterator[Climb]:
        family, total = best.problem, best.problem.total
        if (proved := self.field.proved_total(family)) is not None:
            wanted = {proved}
        else:
            wanted = {total - family.totals.step, total + family.totals.step} & set(family.totals)
            if _is_mirrored(family):
                wanted = {one for one in wanted if one * total >= 0 and (total or one > 0)}
        for other in sorted(wanted - {total}):
            yield from self._sector(family, other, best)

    def _other_family(self, best: Climb) -> list[Climb]:
        others = [one for one in self.field.families if one.group is not best.problem.group]
        if others and not any(group is others[0].group for group, _ in self._climbs):
            # A large system's preparations must leave the best climb its time.
            is_dear = best.history[:3][-1].work > 0.02 * best.settings.seconds
            if self.field.large and is_dear and not (best.stopped or self.field.keep_shape):
                return []
            with suppress(OutOfTime):
                self._first(others[0])
        return [
            one
            for (group, _), one in self._climbs.items()
            if one and group is not best.problem.group
        ]

    def _challenged(self, best: Climb) -> Climb | bool:
        """A climb that beats one that has ended, or else whether that is confirmed."""
        converged, largest = best.stopped == "goal", self.field.families[0]
        if converged and best.problem.group is not largest.group:
            # A state with the symmetry wins a tie, such as that between a cat state and its parts.
            first = self.field.proved_total(largest)
            first = largest.nearest_total(moment_of(best.state)) if first is None else first
            for rival in self._sector(largest, first, best):
                if run_against(rival, best, self.report, tie=True):
                    return rival
        for rival in self._neighbours(best):
            if converged and run_against(rival, best, self.report):
                return rival
            while (
                not converged and not rival.stopped and (rival.rounds < 3 or _keeps_up(rival, best))
            ):
                rival.advance()
            if rival.value < best.value - 2 * best.goal:
                return rival
            if rival.stopped == "time":
                return False
        if not converged:
            for rival in self._other_family(best):
                if run_against(rival, best, self.report):
                    return rival
        if best.stopped == "sweeps":
            return False
        return Restarts(best, self.field, self.report, set(self._climbs)).outcome()


def _is_mirrored(family: Problem) -> bool:
    """Whether the sectors ±S_z have the same levels."""
    return family.group is U1 and len(family.totals) > 1 and is_even_in_time(family.source)


def _keeps_up(rival: Climb, best: Climb) -> bool:
    """Whether it is ahead at equal work, by half of what the best climb has gained since."""
    return (
        rival.rounds < 2
        or rival.value < (best.value_after(rival.work) + best.value) / 2 - best.goal
    )
