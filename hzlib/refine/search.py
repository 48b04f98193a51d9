"""The search for one level: race the contestants, climb with the winner, and challenge it."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from hzlib.refine.climb import TRUSTED, Climb, ExactClimb, SweepClimb, Terms
from hzlib.refine.costs import exact_work, memory_needed, sweep_work
from hzlib.refine.layout import Layout
from hzlib.refine.partners import partners, superposed
from hzlib.refine.problem import Problem, sectors_of
from hzlib.refine.product import mean_fields, product_tree, sector_tree
from hzlib.refine.shapes import SMALL
from hzlib.tree.expectation import tree_energy
from hzlib.tree.overlap import overlap
from hzlib.tree.state import Tree, random_tree

# Larger random states take too many sweeps to lose their domain walls.
_RANDOM_UP_TO = 64
_RESTARTS = 6
_QUICK = 2.5  # work for which it is not worth truncating
# How many times as slowly the product states are annealed, in each round of restarts.
_EFFORTS = (2, 4, 8, 16, 32)


def climb_of(name: str, layout: Layout, tree: Tree, terms: Terms) -> Climb:
    """A climb by the chosen method. Only sweeps find excited states."""
    if terms.lower or terms.settings.method == "sweep":
        cheap = exact_cost(layout, terms) < min(_QUICK, terms.settings.seconds / 3)
        small = layout.problem.n_sites <= SMALL and exact_cost(layout, terms) < np.inf
        return (ExactClimb if cheap or small else SweepClimb)(name, layout, tree, terms)
    from hzlib.refine.gradients import LbfgsClimb, VmcClimb

    return {"lbfgs": LbfgsClimb, "vmc": VmcClimb}[terms.settings.method](name, layout, tree, terms)


def exact_cost(layout: Layout, terms: Terms) -> float:
    """The work of a climb that ends with nothing truncated; infinite if a limit forbids it."""
    is_complex, settings = not layout.problem.real, terms.settings
    work = exact_work(layout, is_complex)
    if work == np.inf or layout.largest_leg > (settings.max_bond or np.inf):
        return np.inf
    fits = memory_needed(layout, layout.largest_leg, True, len(terms.lower)) <= terms.memory
    return work if fits else np.inf


def product_start(layout: Layout, vectors: np.ndarray) -> Tree:
    problem, children = layout.problem, layout.children
    if problem.ups is None:
        return problem.to_input_frame(product_tree(children, vectors))
    return problem.to_input_frame(sector_tree(children, vectors, problem.ups))


def random_start(layout: Layout, rng: np.random.Generator) -> Tree:
    problem = layout.problem
    if problem.ups is None:
        return problem.to_input_frame(random_tree(layout.children, 8, rng, real=problem.real))
    vectors = rng.normal(size=(problem.n_sites, 3)) * [1, not problem.real, 1]
    return product_start(layout, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def race(climbs: Sequence[Climb], report: Callable[[Climb], None]) -> Climb:
    """The contestant that gets lowest for the same work. All but two drop out early."""
    if exact := [climb for climb in climbs if isinstance(climb, ExactClimb)]:
        return min(exact, key=lambda climb: (exact_cost(climb.layout, climb.terms), climb.value))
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
        layout = min(layouts, key=lambda layout: exact_cost(layout, terms))
        cost = exact_cost(layout, terms)
        while not champion.stopped and champion.work < cost / 2:
            champion.advance()
            report(champion)
        if not champion.stopped and 2 * cost < terms.clock.left:
            start = (
                champion.tree() if layout is champion.layout else random_start(layout, terms.rng)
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
        outcome = _challenge(champion, free_layout, tried)
        if isinstance(outcome, bool):
            return champion, outcome
        report(champion := outcome)


def _challenge(champion: Climb, layout: Layout, tried: set[int]) -> Climb | bool:
    """A lower climb, from where sweeps cannot go: other sectors, and other valleys.

    Failing that, whether the champion stands. Where there are many valleys, that takes a second
    climb that ends at the same energy.
    """
    terms, problem, margin = champion.terms, layout.problem, 10 * TRUSTED * champion.magnitude

    def run(layout: Layout, start: Tree) -> Climb:
        climb = climb_of(champion.name, layout, start, terms)
        while not climb.stopped and not wins(climb) and _may_win(climb, champion):
            climb.advance()
        return climb

    def wins(climb: Climb) -> bool:
        return climb.value < champion.value - 2 * champion.goal

    if champion.stopped == "goal" and (sectors := sectors_of(problem)) is not None:
        for ups in sorted(_neighbouring_sectors(champion, sectors) - tried):
            tried.add(ups)
            other = Layout(dataclasses.replace(sectors, ups=ups), layout.children, terms.xp)
            vectors = mean_fields(other.problem, terms.rng, terms.clock.expired)[0]
            if wins(climb := run(other, product_start(other, vectors))):
                return climb
            if climb.stopped in ("time", "sweeps"):
                return False

    def tunnel(others: Iterable[Tree]) -> Climb | None:
        """A superposition of the champion with another state of its energy, if that is lower."""
        bond = 2 * champion.history[-1].bond_dimension
        affordable = sweep_work(layout, bond, champion.is_complex) < max(6, 3 * champion.work)
        if isinstance(champion, SweepClimb) and bond <= champion.limit and affordable:
            for other in others:
                if not terms.clock.expired() and abs(overlap(tree, other)) < 0.9:
                    climb = SweepClimb(champion.name, layout, superposed(tree, other), terms)
                    climb.probe()
                    if wins(climb):
                        return climb
        return None

    tree = champion.tree()
    if problem.n_sites <= _RANDOM_UP_TO and (lower := tunnel(partners(problem.source, tree))):
        return lower
    agreed = 0.0  # the work of the climbs that have ended at the champion's energy
    for effort in _EFFORTS:
        valleys = mean_fields(problem, terms.rng, terms.clock.expired, effort)[:_RESTARTS]
        rugged = len(valleys) > 1
        starts = [product_start(layout, one) for one in valleys if rugged or champion.given]
        if problem.n_sites <= _RANDOM_UP_TO:
            starts.insert(1, random_start(layout, terms.rng))
        for start in starts:
            if wins(climb := run(layout, start)):
                return climb
            if climb.stopped in ("time", "sweeps"):
                return False
            if climb.value < champion.value + margin:
                agreed += climb.work
                if problem.n_sites <= _RANDOM_UP_TO and (lower := tunnel([climb.tree()])):
                    return lower
            if agreed > max(1.5, 0.3 * champion.work):
                return True
        if agreed or not rugged or not champion.converged or champion.problem is not problem:
            return True
    return False


def _may_win(climb: Climb, champion: Climb) -> bool:
    lowest = climb.value - 3 * climb.error
    return climb.rounds < 3 or lowest < champion.value - 3 * TRUSTED * champion.magnitude


def _neighbouring_sectors(champion: Climb, sectors: Problem) -> set[int]:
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
    return near
