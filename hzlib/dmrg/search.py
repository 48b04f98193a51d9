"""The search for one level: race the contestants, climb with the winner, and challenge it."""

from collections.abc import Callable, Sequence

import numpy as np

from hzlib.dmrg import entries
from hzlib.dmrg.challenge import Challenge
from hzlib.dmrg.climb import Climb, ExactClimb, SweepClimb
from hzlib.dmrg.costs import sweep_work
from hzlib.dmrg.layout import Layout


def race(climbs: Sequence[Climb], report: Callable[[Climb], None]) -> Climb:
    """The contestant that gets lowest for the same work. All but two drop out early."""
    if exact := [climb for climb in climbs if isinstance(climb, ExactClimb)]:
        return min(
            exact, key=lambda climb: (entries.exact_cost(climb.layout, climb.terms), climb.value)
        )
    running, first = list(climbs), climbs[0]
    # Until arithmetic outweighs the cost of the calls, a round says little about a shape.
    length = max(0.4, 0.005 * first.terms.settings.seconds, 4 * sweep_work(first.layout, 4, False))
    length = min(length, 0.3 * first.terms.settings.seconds / len(climbs))
    for distance, places in (length / 4, 2), (length, 1):
        while len(running) > places:
            behind = [climb for climb in running if not climb.stopped and climb.work < distance]
            if not behind or any(climb.stopped in ("goal", "time") for climb in running):
                break
            min(behind, key=lambda climb: climb.work).advance()
            report(min(climbs, key=lambda climb: climb.value))
        if any(climb.stopped in ("goal", "time") for climb in running):
            return min(climbs, key=lambda climb: climb.value)
        leader, *others = sorted(running, key=lambda climb: _value_after(climb, distance))
        # A chain starts slowly but its cost grows only as χ³, so it gets the second place.
        running = [leader, *sorted(others, key=lambda climb: not climb.layout.is_chain)][:places]
    return running[0]


def _value_after(climb: Climb, work: float) -> float:
    works, values = np.array([(step.work, step.value) for step in climb.history]).T
    return float(np.interp(np.log(work), np.log(works + 1e-6), values))


def finish(
    champion: Climb, report: Callable[[Climb], None], layouts: Sequence[Layout] = ()
) -> tuple[Climb, bool]:
    """Climb to the top, then see whether another start gets lower.

    A climb by sweeps that drags on gives way to an exact one on the best of `layouts`.
    Returns the best climb, and whether the challenges confirm it.
    """
    terms = champion.terms
    if type(champion) is SweepClimb and layouts:
        layout = min(layouts, key=lambda layout: entries.exact_cost(layout, terms))
        cost = entries.exact_cost(layout, terms)
        while not champion.stopped and champion.work < cost / 2:
            champion.advance()
            report(champion)
        if not champion.stopped and 2 * cost < terms.clock.left:
            start = (
                champion.tree()
                if layout is champion.layout
                else entries.random_start(layout, terms.rng)
            )
            exact, confirmed = finish(ExactClimb("exact", layout, start, terms), lambda _: None)
            if confirmed or exact.value < champion.value:
                return exact, confirmed
    free_layout, tried = champion.layout, set[int]()
    while True:
        while not champion.stopped:
            champion.advance()
            report(champion)
        if champion.stopped not in ("goal", "bond") or champion.error == 0:
            return champion, champion.error == 0
        outcome = Challenge(champion, free_layout, tried).outcome()
        if isinstance(outcome, bool):
            return champion, outcome
        report(champion := outcome)
