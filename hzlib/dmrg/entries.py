"""How a contestant enters: its kind of climb."""

import numpy as np

from hzlib.dmrg.climb import Climb, Conditions, ExactClimb, SweepClimb
from hzlib.dmrg.costs import exact_work, memory_needed
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.shapes import SMALL_BITS
from hzlib.network.block_state import BlockTree

_QUICK = 2.5  # work for which it is not worth truncating


def climb_of(name: str, layout: Layout, start: BlockTree, conditions: Conditions) -> Climb:
    """A climb by the chosen method. Only sweeps find excited states. Raises OutsideSector."""
    if conditions.lower or conditions.settings.method == "sweep":
        kind = ExactClimb if is_solved_exactly(layout, conditions) else SweepClimb
        return kind(name, layout, start, conditions)
    from hzlib.dmrg.gradients import LbfgsClimb, VmcClimb

    climbs = {"lbfgs": LbfgsClimb, "vmc": VmcClimb}
    return climbs[conditions.settings.method](name, layout, start, conditions)


def is_solved_exactly(layout: Layout, conditions: Conditions) -> bool:
    cost = exact_cost(layout, conditions)
    small = layout.topology.bits[-1] <= SMALL_BITS and cost < _QUICK * 4
    return small or cost < min(_QUICK, conditions.settings.seconds / 3)


def exact_cost(layout: Layout, conditions: Conditions) -> float:
    """The work of solving all sectors with nothing truncated; infinite if a limit forbids it."""
    work, settings = exact_work(layout), conditions.settings
    if work == np.inf or layout.largest_leg > (settings.max_bond or np.inf):
        return np.inf
    if settings.max_sweeps == 0 or (settings.method != "sweep" and not conditions.lower):
        return np.inf
    fits = memory_needed(layout, np.inf, True, len(conditions.lower)) <= conditions.memory
    return work if fits else np.inf
