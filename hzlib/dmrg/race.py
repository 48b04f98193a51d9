"""The race between tree shapes."""

from collections.abc import Callable, Sequence

from hzlib.dmrg.climb import Climb
from hzlib.dmrg.costs import sweep_work


def race(climbs: Sequence[Climb], report: Callable[[Climb], None]) -> Climb:
    """The contestant that gets lowest for the same work. All but two drop out early."""
    running, seconds = list(climbs), climbs[0].settings.seconds
    # Until arithmetic outweighs the cost of the calls, a round says little about a shape.
    length = max(0.4, 0.005 * seconds, 4 * sweep_work(climbs[0].layout, 4, False))
    length = min(length, 0.3 * seconds / len(climbs))
    for distance, places in (length / 4, 2), (length, 1):
        while len(running) > places:
            behind = [climb for climb in running if not climb.stopped and climb.work < distance]
            if not behind or any(climb.stopped in ("goal", "time") for climb in running):
                break
            min(behind, key=lambda climb: climb.work).advance()
            report(min(climbs, key=lambda climb: climb.value))
        if any(climb.stopped in ("goal", "time") for climb in running):
            return min(climbs, key=lambda climb: climb.value)
        leader, *others = sorted(running, key=lambda climb: climb.value_after(distance))
        # A chain starts slowly but its cost grows only as χ³, so it gets the second place.
        others.sort(key=lambda climb: not climb.layout.topology.is_chain)
        running = [leader, *others][:places]
    return running[0]
