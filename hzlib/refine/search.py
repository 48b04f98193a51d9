"""The search for one level: race the contestants, climb with the winner, and challenge it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from hzlib.refine.basis import random_sector_tree
from hzlib.refine.climb import GOAL, TRUSTED, Climb, OutsideSector, SweepClimb, Terms
from hzlib.refine.costs import sweep_work
from hzlib.refine.layout import Layout
from hzlib.refine.problem import Problem, sectors_of
from hzlib.refine.product import mean_fields, product_tree
from hzlib.tree.expectation import tree_energy
from hzlib.tree.state import Tree, random_tree

# Larger random states take too many sweeps to lose their domain walls.
_RANDOM_UP_TO = 64
_RESTARTS = 6


def climb_of(name: str, layout: Layout, tree: Tree, terms: Terms) -> Climb:
    """A climb by the chosen method. Only sweeps find excited states."""
    if terms.lower or terms.settings.method == "sweep":
        return SweepClimb(name, layout, tree, terms)
    from hzlib.refine.gradients import LbfgsClimb, VmcClimb

    return {"lbfgs": LbfgsClimb, "vmc": VmcClimb}[terms.settings.method](name, layout, tree, terms)


def product_start(layout: Layout, vectors: np.ndarray) -> Tree:
    return layout.problem.to_input_frame(product_tree(layout.children, vectors))


def random_start(layout: Layout, rng: np.random.Generator) -> Tree:
    problem = layout.problem
    if problem.ups is None:
        return problem.to_input_frame(random_tree(layout.children, 8, rng, real=problem.real))
    return problem.to_input_frame(random_sector_tree(layout.children, problem.ups, rng))


def race(climbs: Sequence[Climb], report: Callable[[Climb], None]) -> Climb:
    """The contestant that gets lowest for the same work. Half of them drop out early."""
    running, first = list(climbs), climbs[0]
    # Until arithmetic outweighs the cost of the calls, a round says little about a shape.
    length = max(0.8, 8 * sweep_work(first.layout, 4, False))
    length = min(length, 0.3 * first.terms.settings.seconds / len(climbs))
    for distance, places in (length / 3, 2), (length, 1):
        while len(running) > places:
            behind = [climb for climb in running if not climb.stopped and climb.work < distance]
            if not behind or any(climb.stopped in ("goal", "time") for climb in running):
                break
            min(behind, key=lambda climb: climb.work).advance()
            report(min(climbs, key=lambda climb: climb.value))
        if any(climb.stopped in ("goal", "time") for climb in running):
            return min(climbs, key=lambda climb: climb.value)
        running = sorted(running, key=lambda climb: _value_after(climb, distance))[:places]
    return running[0]


def _value_after(climb: Climb, work: float) -> float:
    works, values = np.array([(step.work, step.value) for step in climb.history]).T
    return float(np.interp(np.log(work), np.log(works + 1e-6), values))


def finish(champion: Climb, report: Callable[[Climb], None]) -> tuple[Climb, bool]:
    """Climb to the top, then see whether another start gets lower.

    Returns the best climb, and whether every challenge was seen through.
    """
    while not champion.stopped:
        champion.advance()
        report(champion)
    if champion.stopped not in ("goal", "bond") or champion.error == 0:
        return champion, champion.error == 0
    tried: set[int] = set()
    while True:
        for challenger in _challengers(champion, tried):
            while not challenger.stopped and _may_win(challenger, champion):
                challenger.advance()
            if challenger.value < champion.value - 10 * GOAL * champion.magnitude:
                report(champion := challenger)
                break
            if challenger.stopped in ("time", "sweeps"):
                return champion, False
        else:
            return champion, True
        if champion.stopped in ("time", "sweeps"):
            return champion, False


def _may_win(challenger: Climb, champion: Climb) -> bool:
    if challenger.rounds < 3 or challenger.value < champion.value:
        return True
    return (
        challenger.value - 3 * challenger.error < champion.value - 3 * TRUSTED * champion.magnitude
    )


def _challengers(champion: Climb, tried: set[int]) -> Iterator[Climb]:
    """Starts that lead where sweeps cannot go: other sectors, and other valleys."""
    layout, terms, problem = champion.layout, champion.terms, champion.problem
    if champion.stopped == "goal" and (sectors := sectors_of(problem)) is not None:
        for ups in _neighbouring_sectors(champion, sectors):
            if ups not in tried:
                tried.add(ups)
                other = Layout(dataclasses.replace(sectors, ups=ups), layout.children, terms.xp)
                vectors = mean_fields(other.problem, terms.rng, terms.clock.expired)[0]
                yield climb_of(champion.name, other, product_start(other, vectors), terms)
    if not problem.sector_is_asked and problem.ups is not None:
        return
    starts = mean_fields(problem, terms.rng, terms.clock.expired)[:_RESTARTS]
    # A landscape with one valley has been searched already.
    for vectors in starts if len(starts) > 1 or champion.given else ():
        yield climb_of(champion.name, layout, product_start(layout, vectors), terms)
    if problem.n_sites <= _RANDOM_UP_TO:
        with suppress(OutsideSector):
            yield climb_of(champion.name, layout, random_start(layout, terms.rng), terms)


def _neighbouring_sectors(champion: Climb, sectors: Problem) -> list[int]:
    """The numbers of up spins next to the champion's, less those that symmetry makes equal."""
    source, n_sites = sectors.source, sectors.n_sites
    along = np.tile(sectors.rotation[2], (n_sites, 1))
    probe = dataclasses.replace(source, pairs=[], exchange=[], field=along, sz=None)
    mean = n_sites / 2 + tree_energy(probe, champion.tree()).total
    near = {round(mean) + step for step in (-1, 0, 1)} & set(range(n_sites + 1))
    if abs(mean - round(mean)) < 1e-3 and not champion.terms.lower:
        near.discard(round(mean))
    if not source.field.any() and not champion.terms.lower:
        near = {max(ups, n_sites - ups) for ups in near if abs(n_sites - ups - mean) > 1e-3}
    return sorted(near)
