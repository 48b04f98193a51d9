"""The contestants that a search may call on: families of sectors, tree shapes and starts."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np
from jaxtyping import Float

from hzlib.clock import OutOfTime
from hzlib.dmrg.climb import Climb, Conditions, SweepClimb
from hzlib.dmrg.costs import LARGEST_BOND
from hzlib.dmrg.entries import climb_of
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.problem import OutsideSector, Problem, is_even_in_time, pose
from hzlib.dmrg.product import mean_fields
from hzlib.dmrg.shapes import Shapes
from hzlib.dmrg.starts import Directions, product_start
from hzlib.network.block_state import BlockTree
from hzlib.network.correlations import Correlations
from hzlib.network.overlap import overlap
from hzlib.network.schmidt import within
from hzlib.systems.conserved import Conserved
from hzlib.systems.theorems import ground_labels
from hzlib.tensors.groups import NONE, SU2, U1, Z2

PREPARED_AT_ONCE = 200  # sites
_SMALL_BOND = 16
_SCOUTED_UP_TO = 1000  # sites


class Field:
    """`families` are one problem under the groups that it may be solved with, the largest first.

    `entrants` race against shapes of our own; with `keep_shape`, theirs is the only shape.
    """

    def __init__(
        self,
        families: list[Problem],
        conditions: Conditions,
        entrants: Mapping[str, BlockTree],
        keep_shape: bool,
    ) -> None:
        self.families, self.conditions = families, conditions
        self.entrants, self.keep_shape, self.source = entrants, keep_shape, families[0].source
        is_free = len(families[0].totals) > 1 or (
            families[0].group is NONE and not conditions.lower
        )
        self.large = is_free and self.source.n_sites > PREPARED_AT_ONCE and self.source.sz is None
        # The preparations for a large system may use up the time, and raise OutOfTime.
        self.check_time: Callable[[], None] = (
            conditions.clock.share(0.8).check if self.large else lambda: None
        )
        self.shapes = Shapes(
            self.source, conditions.settings.max_bond, conditions.rng, self.check_time
        )
        self._layouts: dict[tuple, Layout] = {}
        self.raced: set[str] = set()  # the entrants that have entered as they are
        if self.large:  # the product state is the result if the preparations are not finished
            _ = self.directions

    @cached_property
    def free(self) -> Problem:
        """The problem with no group, or with that of the S_z that was asked for."""
        last = self.families[-1]
        return (
            last
            if last.group is NONE or (last.group is U1 and len(last.totals) == 1)
            else pose(self.source)
        )

    @cached_property
    def directions(self) -> Directions:
        """Those of the lowest product state."""
        return mean_fields(
            self.free, self.conditions.rng, self.conditions.clock.share(0.15).expired
        )[0]

    def layout(
        self, family: Problem, name: str, check_time: Callable[[], None] | None = None
    ) -> Layout:
        if (family.group, name) not in self._layouts:
            children = self.entrants[name].children if name in self.entrants else self.shapes[name]
            self._layouts[family.group, name] = Layout(
                family, children, check_time or self.check_time
            )
        return self._layouts[family.group, name]

    def layouts(self, family: Problem) -> dict[str, Layout]:
        """The shapes worth racing under this group."""
        names = [] if self.keep_shape else self.shapes.candidates(family.group)
        found = {name: self.layout(family, name) for name in names}
        # In a long run an entrant's head start soon counts for nothing. Only its shape may then be
        # of use, where ours is a bisection too.
        if self.keep_shape or (family.group is NONE and (self._is_short or "halves" in found)):
            for name in self.entrants:
                if self.large and found:
                    # A route with heavy cuts must not use up the time of the shapes that are ready.
                    with suppress(OutOfTime):
                        found[name] = self.layout(
                            family, name, self.conditions.clock.share(0.2).check
                        )
                else:
                    found[name] = self.layout(family, name)
        return found

    def contestants(self, family: Problem, total: int) -> list[Climb]:
        """One for each shape, but none whose sector `max_bond` cannot hold."""
        climbs: list[Climb] = []
        for name, layout in self.layouts(family).items():
            self.check_time()
            # The model's complex tensors would slow a real problem down.
            as_it_is = name in self.entrants and (self._is_short or layout.operator.is_complex)
            if as_it_is and self.entrants[name].group in (family.group, SU2):
                self.raced.add(name)
            climbs += self.climbs(
                name, layout.in_sector(total), self.entrants[name] if as_it_is else None
            )
        return climbs

    def climbs(self, name: str, layout: Layout, start: BlockTree | None = None) -> Iterator[Climb]:
        """The climb from `start`, or else from a product state; or none."""
        if start is not None:
            with suppress(OutsideSector):
                yield climb_of(name, layout, start, self.conditions)
                return
        with suppress(OutsideSector):
            start = product_start(layout, self.directions, self.conditions.rng)
            yield climb_of(name, layout, start, self.conditions)

    @property
    def _is_short(self) -> bool:
        settings = self.conditions.settings
        return (
            self.keep_shape
            or bool(settings.max_sweeps)
            or (settings.max_bond or np.inf) <= _SMALL_BOND
        )

    @cached_property
    def favourite(self) -> Problem:
        """A symmetric state needs more states to hold an order, and can afford more.

        That pays while the cuts are light enough for a chain's bonds to hold their entanglement.
        """
        if len(self.families) == 1 or self.source.n_sites <= 72:
            return self.families[0]
        settings, cut = self.conditions.settings, self.shapes.chain_cut
        # The χ whose sweeps along a chain would take a third of the time.
        reach = (settings.seconds * 5e8 / (self.source.n_sites * max(cut, 1))) ** (1 / 3)
        reach = min(reach, settings.max_bond or LARGEST_BOND)
        return self.families[0 if cut <= 1.8 * np.log2(max(reach, 2)) else -1]

    def proved_total(self, family: Problem) -> int | None:
        """The ground state's sector, where there is no choice or a theorem gives it."""
        if len(family.totals) == 1:
            return family.totals[0]
        found = Conserved(family.group.name, family.rotation, family.zeeman)  # type: ignore[arg-type]
        labels = ground_labels(self.source, found) if family.group in (SU2, Z2) else None
        if labels is None:
            return None
        return round(
            2 * labels["total_spin"] if family.group is SU2 else (1 - labels["parity"]) / 2
        )

    def likely_total(self, family: Problem) -> tuple[int, bool]:
        """The sector to begin in, and whether the ground state is most probably there."""
        if (
            self.keep_shape
            and (total := self.own_total(family, next(iter(self.entrants.values())))) is not None
        ):
            return total, len(family.totals) == 1
        if (total := self.proved_total(family)) is not None:
            return total, True
        total = family.nearest_total(self.source.spins @ self.directions)
        if family.group is Z2:
            return total, False
        if total == family.nearest_total(np.zeros(3)) and is_even_in_time(self.source):
            return total, True
        return (
            family.nearest_total(self._scouted) if self.source.n_sites <= _SCOUTED_UP_TO else total
        ), False

    def own_total(self, family: Problem, state: BlockTree) -> int | None:
        """The sector in which a state lies wholly, if there is one."""
        if state.group is family.group and (
            family.group is SU2 or np.allclose(state.rotation, family.rotation)
        ):
            return state.total if state.total in family.totals else None
        if family.group in (NONE, SU2):
            return None
        tree = within(state, 2**22)[0].dense()
        for total in (
            family.totals if family.group is Z2 else [family.nearest_total(moment_of(state))]
        ):
            with suppress(OutsideSector):
                if (
                    abs(
                        overlap(
                            tree, within(family.in_sector(total).entered(state), 2**22)[0].dense()
                        )
                    )
                    > 0.99
                ):
                    return total
        return None

    @cached_property
    def _scouted(self) -> Float[np.ndarray, " 3"]:
        """The total spin after a few cheap sweeps with no group. Quantum effects move it far."""
        name = next(iter(self.entrants if self.keep_shape else self.shapes.candidates(NONE)))
        layout = self.layout(self.free, name)
        start = product_start(layout, self.directions, self.conditions.rng)
        try:
            scout = SweepClimb(name, layout, start, self.conditions)
        except OutsideSector:
            return self.source.spins @ self.directions
        while scout.rounds < 3 and not scout.stopped and scout.work < 0.03 * scout.settings.seconds:
            scout.advance()
        return moment_of(scout.state)


def moment_of(state: BlockTree) -> Float[np.ndarray, " 3"]:
    """⟨Σ S_i⟩ in the input's frame."""
    if state.group in (U1, SU2):
        return state.rotation[2] * (state.member if state.group is SU2 else state.total) / 2
    return Correlations(state).spins().sum(axis=0)
