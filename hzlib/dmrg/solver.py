"""The lowest states of one Hamiltonian."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from hzlib.clock import Clock, OutOfTime
from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import available_memory, blas_threads, using_threads
from hzlib.dmrg import parts, search
from hzlib.dmrg.classical import classical_search
from hzlib.dmrg.climb import GOAL, Climb, OutsideSector, Terms
from hzlib.dmrg.costs import EXACT_UP_TO, largest_bond, memory_needed
from hzlib.dmrg.entries import climb_of, product_start
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.levels import check_request, with_excited_states
from hzlib.dmrg.outcomes import BUDGETS, CLEARLY_LOWER, best_of, stages_of, state_from, state_of
from hzlib.dmrg.problem import Problem, pose
from hzlib.dmrg.product import classical_axes, mean_fields, product_energy, product_tree
from hzlib.dmrg.shapes import SMALL, candidate_shapes
from hzlib.errors import HzlibError
from hzlib.network.graph import components, coupling_graph, spread_order
from hzlib.network.state import Children, Tree, balanced_shape, chain_shape
from hzlib.store.states import RefinedState, Stage
from hzlib.systems.hamiltonian import Hamiltonian

_MOST_PARTS = 500
_SMALL_BOND = 16
_PREPARED_AT_ONCE = 200  # sites
Report = Callable[[Callable[[], RefinedState], Stage], None]
"""Called after each round with a function that builds the best state, and with its stage."""


def refine(
    system: Hamiltonian,
    settings: FinetuneSettings,
    *,
    seed: int = 0,
    entrants: Mapping[str, Tree] | None = None,
    keep_shape: bool = False,
    spent: float = 0.0,
    report: Report = lambda state, stage: None,
) -> RefinedState:
    """The lowest state in the sector `system.sz`, and the next ones if `settings` ask for them.

    `entrants` race against shapes of our own, or with `keep_shape` go on alone. `spent` seconds of
    the budget are gone already.
    """
    check_request(system, settings)
    clock, rng = Clock.start(settings.seconds, spent), np.random.default_rng(seed)
    memory = 0.8 * available_memory() if system.n_sites > SMALL else np.inf
    threads = blas_threads()
    with using_threads(1):
        terms = Terms(settings, clock, rng, memory, threads)
        first = dataclasses.replace(terms, clock=clock.share(min(1, 1.5 / settings.states)))
        state = _ground_state(system, first, entrants or {}, keep_shape, report)
        if settings.states > 1:
            state = with_excited_states(system, state, terms)
    return dataclasses.replace(state, seconds=clock.elapsed)


def _ground_state(
    system: Hamiltonian,
    terms: Terms,
    entrants: Mapping[str, Tree],
    keep_shape: bool,
    report: Report,
) -> RefinedState:
    if system.n_sites == 1 and system.sz is not None:
        up = product_tree(chain_shape([0]), np.array([[0, 0, 2 * system.sz]]))
        return state_of(system, up, terms, "product", True)
    if system.sz is None and (axes := classical_axes(system)) is not None:
        return _classical(system, axes, terms, entrants, keep_shape, report)
    if system.sz is None and not keep_shape and terms.settings.states == 1:
        pieces = components(coupling_graph(system))
        if len(pieces) > 1 and sum(len(sites) > 1 for sites in pieces) <= _MOST_PARTS:
            state = _part_by_part(system, pieces, terms, report)
            return best_of(system, state, terms, entrants)

    def tell(climb: Climb) -> None:
        report(lambda: state_from(climb, False), stages_of(climb)[-1])

    problem = pose(system)
    vectors = mean_fields(problem, terms.rng, terms.clock.share(0.15).expired)[0]
    if terms.settings.max_bond == 1 and system.sz is None:
        return _unrefined(problem, terms, entrants, keep_shape, vectors, "bond")
    try:
        climbs = _contestants(problem, terms, entrants, keep_shape, vectors)
    except OutOfTime:
        return _unrefined(problem, terms, entrants, keep_shape, vectors, "time")
    winner = search.race(climbs, tell)
    # A loser may have been ahead when it dropped out, and the time may end before it is passed.
    runner_up = min(climbs, key=lambda climb: climb.value)
    layouts = [climb.layout for climb in climbs if system.n_sites <= EXACT_UP_TO]
    raced = {climb.name for climb in climbs if climb.given}
    del climbs
    champion, confirmed = search.finish(winner, tell, layouts)
    if runner_up.value < champion.value - GOAL * champion.magnitude:
        runner_up.stopped, runner_up.error = champion.stopped, np.inf
        champion = runner_up
    # An entrant need not lie in the sector.
    late = {
        name: tree for name, tree in entrants.items() if name not in raced and system.sz is None
    }
    return best_of(system, state_from(champion, confirmed), terms, late)


def _contestants(
    problem: Problem,
    terms: Terms,
    entrants: Mapping[str, Tree],
    keep_shape: bool,
    vectors: np.ndarray,
) -> list[Climb]:
    """Raises OutOfTime if the preparations for a large system leave no time for a sweep."""
    large = problem.n_sites > _PREPARED_AT_ONCE and problem.ups is None
    check_time = terms.clock.share(0.8).check if large else lambda: None
    layouts = {}
    if not keep_shape:
        own = candidate_shapes(problem.system, terms.settings.max_bond, terms.rng, check_time)
        layouts = {name: Layout(problem, one, check_time) for name, one in own.items()}
    # In a long run an entrant's head start soon counts for nothing. Only its shape may then be of
    # use, where ours is a bisection too, and its complex tensors would slow a real problem down.
    settings = terms.settings
    short = keep_shape or settings.max_sweeps or (settings.max_bond or np.inf) <= _SMALL_BOND
    for name, tree in entrants.items() if short or "halves" in layouts else ():
        if large and layouts:
            # A route with heavy cuts must not use up the time of the shapes that are ready.
            with suppress(OutOfTime):
                layouts[name] = Layout(problem, tree.children, terms.clock.share(0.2).check)
        else:
            layouts[name] = Layout(problem, tree.children, check_time)
    _check_memory(list(layouts.values()), terms)
    climbs = []
    for name, layout in layouts.items():
        check_time()
        if name in entrants and (short or not problem.real):
            with suppress(OutsideSector):
                climbs.append(climb_of(name, layout, entrants[name], terms))
                continue
        climbs.append(climb_of(name, layout, product_start(layout, vectors), terms))
    return climbs


def _unrefined(
    problem: Problem,
    terms: Terms,
    entrants: Mapping[str, Tree],
    keep_shape: bool,
    vectors: np.ndarray,
    budget: str,
) -> RefinedState:
    system, vectors = problem.source, vectors @ problem.rotation
    tree = product_tree(_any_shape(system, terms, entrants, keep_shape), vectors)
    state = state_of(system, tree, terms, "product", False, product_energy(system, vectors))
    state = best_of(system, state, terms, entrants)
    return dataclasses.replace(state, warnings=(f"Not converged: {BUDGETS[budget]}.",))


def _any_shape(
    system: Hamiltonian, terms: Terms, entrants: Mapping[str, Tree], keep_shape: bool
) -> Children:
    """For a product state. Every shape holds it, but it is measured, and may be a later start."""
    if keep_shape:
        return next(iter(entrants.values())).children
    if system.n_sites > _PREPARED_AT_ONCE:
        return balanced_shape(spread_order(coupling_graph(system)))
    return next(iter(candidate_shapes(system, None, terms.rng, lambda: None).values()))


def _check_memory(layouts: Sequence[Layout], terms: Terms) -> None:
    problem, settings = layouts[0].problem, terms.settings
    kind, wanted = (not problem.real, settings.states - 1), settings.max_bond or 2
    needed = min(memory_needed(layout, wanted, *kind) for layout in layouts)
    if needed > terms.memory:
        fitting = max(largest_bond(layout, terms.memory, *kind) for layout in layouts)
        remedy = f"Set max_bond (--max-bond) to {fitting} or less" if wanted > 2 else "Free some"
        raise HzlibError(
            f"{problem.source.tag}: χ = {wanted} needs {needed / 1e9:.3g} GB of memory, and "
            f"{terms.memory / 1e9:.3g} GB can be used. {remedy}."
        )


def _classical(
    system: Hamiltonian,
    axes: np.ndarray,
    terms: Terms,
    entrants: Mapping[str, Tree],
    keep_shape: bool,
    report: Report,
) -> RefinedState:
    children = _any_shape(system, terms, entrants, keep_shape)
    for vectors, energy, converged in classical_search(
        system.normalised(), axes, terms.rng, terms.clock
    ):
        tree = product_tree(children, vectors)
        state = state_of(system, tree, terms, "product", converged, energy * system.scale)
        report(partial(best_of, system, state, terms, entrants), state.stages[-1])
    return best_of(system, state, terms, entrants, tie=1e-13 if keep_shape else CLEARLY_LOWER)


def _part_by_part(
    system: Hamiltonian, pieces: list[np.ndarray], terms: Terms, report: Report
) -> RefinedState:
    """Each part in its own units, the largest last, with the time that the others leave."""
    alone = [sites for sites in pieces if len(sites) == 1]
    pieces = sorted((sites for sites in pieces if len(sites) > 1), key=len)
    pieces = [np.concatenate(alone), *pieces] if alone else pieces
    solved: dict[str, RefinedState] = {}
    states: list[RefinedState] = []
    waiting = system.n_sites

    def tell(build: Callable[[], RefinedState], stage: Stage) -> None:
        if len(states) == len(pieces) - 1:
            whole = stage.energy + system.offset + sum(state.energy for state in states)
            report(
                lambda: parts.combined(system, pieces, [*states, build()]),
                stage._replace(energy=whole),
            )

    for sites in pieces:
        part = parts.restricted(system, sites)
        if part.fingerprint not in solved:
            own = dataclasses.replace(terms, clock=terms.clock.share(len(sites) / waiting))
            solved[part.fingerprint] = _ground_state(part, own, {}, False, tell)
        states.append(solved[part.fingerprint])
        waiting -= len(sites)
    return parts.combined(system, pieces, states)
