"""The lowest states of one Hamiltonian."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import comb

import numpy as np

from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.refine import parts, search
from hzlib.refine.backend import accelerator
from hzlib.refine.budget import Clock, OutOfTime, available_memory, blas_threads, using_threads
from hzlib.refine.classical import classical_search
from hzlib.refine.climb import GOAL, Climb, OutsideSector, Terms
from hzlib.refine.costs import EXACT_UP_TO, largest_bond, memory_needed
from hzlib.refine.entries import climb_of, product_start, random_start
from hzlib.refine.graph import components, coupling_graph, spread_order
from hzlib.refine.layout import Layout
from hzlib.refine.problem import Problem, pose
from hzlib.refine.product import classical_axes, mean_fields, product_energy, product_tree
from hzlib.refine.shapes import SMALL, candidate_shapes
from hzlib.store.states import RefinedState, Stage
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tree.expectation import tree_energy
from hzlib.tree.state import Children, Tree, balanced_shape, chain_shape

# Levels closer than this, relative to the energy, are one level.
_DEGENERATE = 1e-8
_COUNTED_UP_TO = 16
_MOST_PARTS = 500
_PREPARED_AT_ONCE = 200  # sites
_BUDGETS = {
    "time": "the time ran out; raise `seconds`",
    "sweeps": "the sweeps ran out; raise `max_sweeps`",
    "bond": "χ reached its limit; raise `max_bond`",
    "memory": "χ reached what the memory holds",
    "goal": "no other start has confirmed the energy; raise `seconds`",
}

Report = Callable[[Callable[[], RefinedState], Stage], None]
"""Called after each round with a function that builds the best state, and with its stage."""


def check_request(system: Hamiltonian, settings: FinetuneSettings) -> None:
    """Refuse more levels than there are."""
    n_sites = system.n_sites
    total = 2**n_sites if system.sz is None else comb(n_sites, round(n_sites / 2 + system.sz))
    if settings.states > total:
        raise HzlibError(
            f"{system.tag}: there are only {total} states, not {settings.states}. Ask for fewer."
        )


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
    with accelerator() as xp, using_threads(1):
        terms = Terms(settings, clock, rng, memory, threads, xp)
        first = dataclasses.replace(terms, clock=clock.share(min(1, 1.5 / settings.states)))
        state = _ground_state(system, first, entrants or {}, keep_shape, report)
        if settings.states > 1:
            state = _with_excited_states(system, state, terms)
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
        return _state_of(system, up, terms, "product", True)
    if system.sz is None and (axes := classical_axes(system)) is not None:
        return _classical(system, axes, terms, entrants, keep_shape, report)
    if system.sz is None and not keep_shape and terms.settings.states == 1:
        pieces = components(coupling_graph(system))
        if len(pieces) > 1 and sum(len(sites) > 1 for sites in pieces) <= _MOST_PARTS:
            state = _part_by_part(system, pieces, terms, report)
            return _best_of(system, state, terms, entrants)

    def tell(climb: Climb) -> None:
        report(lambda: _state_from(climb, False), _stages(climb)[-1])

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
    del climbs
    champion, confirmed = search.finish(winner, tell, layouts)
    if runner_up.value < champion.value - GOAL * champion.magnitude:
        runner_up.stopped, runner_up.error = champion.stopped, np.inf
        champion = runner_up
    return _state_from(champion, confirmed)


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
    shapes = {name: tree.children for name, tree in entrants.items()}
    if not keep_shape:
        own = candidate_shapes(problem.system, terms.settings.max_bond, terms.rng, check_time)
        shapes = own | shapes
    layouts = {name: Layout(problem, one, terms.xp, check_time) for name, one in shapes.items()}
    _check_memory(list(layouts.values()), terms)
    climbs = []
    for name, layout in layouts.items():
        check_time()
        if name in entrants:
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
    state = _state_of(system, tree, terms, "product", False, product_energy(system, vectors))
    state = _best_of(system, state, terms, entrants)
    return dataclasses.replace(state, warnings=(f"Not converged: {_BUDGETS[budget]}.",))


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
        state = _state_of(system, tree, terms, "product", converged, energy * system.scale)
        report(partial(_best_of, system, state, terms, entrants), state.stages[-1])
    return _best_of(system, state, terms, entrants, tie=1e-13 if keep_shape else 0.0)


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


def _best_of(
    system: Hamiltonian,
    state: RefinedState,
    terms: Terms,
    entrants: Mapping[str, Tree],
    tie: float = 0.0,
) -> RefinedState:
    """`state`, unless an entrant that took no part in finding it is as low."""
    for name, tree in entrants.items():
        other = _state_of(system, tree, terms, name, state.converged)
        allowed = tree.bond_dimension <= (terms.settings.max_bond or np.inf)
        if allowed and other.energy < state.energy + tie * system.scale * system.n_sites:
            state = other
    return state


def _with_excited_states(system: Hamiltonian, ground: RefinedState, terms: Terms) -> RefinedState:
    """Each level minimises H + penalty × Σ |lower⟩⟨lower|.

    If all the levels asked for are degenerate, a small system's search goes on, to count them.
    """
    wanted, levels = terms.settings.states, [ground]
    width = _DEGENERATE * max(abs(ground.energy - system.offset), system.scale)
    while len(levels) < wanted or _counts_on(system, levels, width, terms):
        clock = terms.clock.share(1 / max(wanted - len(levels), 1))
        lower = [level.tree for level in levels]
        level = _next_level(system, dataclasses.replace(terms, clock=clock, lower=lower))
        if len(levels) >= wanted and not level.converged:
            break
        levels = sorted([*levels, level], key=lambda level: level.energy)
    # Rounding must not put another state in the place of an equal ground state.
    first = ground if ground.energy <= levels[0].energy + 1e-3 * width else levels[0]
    degeneracy = sum(bool(level.energy <= levels[0].energy + width) for level in levels)
    if first is not ground:  # its energy includes what is left of the penalty
        energy = float(tree_energy(system, first.tree).total + system.offset)
        levels[0] = first = dataclasses.replace(first, energy=energy)
    warnings = list(first.warnings)
    converged = all(level.converged for level in levels[:wanted])
    if first.converged and not converged:
        warnings.append("Not converged: an excited state, whose energy may be too high or too low.")
    if converged and degeneracy == len(levels) and not _all_levels(system, len(levels)):
        warnings.append(
            f"The ground state is at least {degeneracy}-fold degenerate; raise `states`."
        )
    excited = [level for level in levels if level is not first][: wanted - 1]
    return dataclasses.replace(
        first,
        excited=tuple(level.tree for level in excited),
        energies=(first.energy, *(max(level.energy, first.energy) for level in excited)),
        degeneracy=degeneracy if converged else None,
        converged=converged,
        warnings=tuple(warnings),
    )


def _counts_on(system: Hamiltonian, levels: list[RefinedState], width: float, terms: Terms) -> bool:
    degenerate = levels[-1].energy <= levels[0].energy + width
    affordable = system.n_sites <= SMALL and len(levels) <= _COUNTED_UP_TO
    return (
        degenerate
        and affordable
        and not (_all_levels(system, len(levels)) or terms.clock.expired())
    )


def _all_levels(system: Hamiltonian, count: int) -> bool:
    n_sites = system.n_sites
    return count == (
        2**n_sites if system.sz is None else comb(n_sites, round(n_sites / 2 + system.sz))
    )


def _next_level(system: Hamiltonian, terms: Terms) -> RefinedState:
    ground = terms.lower[0]
    if system.n_sites == 1:
        flipped = Tree(ground.children, (), np.array([-ground.top[1], ground.top[0]]).conj())
        return _state_of(system, flipped, terms, "product", True)
    problem = pose(system)
    # Turning m spins gives 2ᵐ states, none higher than the terms of those spins allow.
    strengths = np.linalg.norm(problem.system.field, axis=1)
    np.add.at(strengths, system.pairs, np.linalg.norm(problem.exchange, axis=(1, 2))[:, None])
    penalty = np.sort(strengths)[-2 * len(terms.lower).bit_length() :].sum() + 1
    terms = dataclasses.replace(terms, penalty=float(penalty))
    layout = Layout(problem, ground.children, terms.xp)
    starts = [random_start(layout, terms.rng)]
    if system.n_sites > SMALL:
        vectors = mean_fields(problem, terms.rng, terms.clock.share(0.15).expired)[0]
        starts += [product_start(layout, vectors), terms.lower[-1]]
        if system.sz is None:  # the partner of a state that breaks a symmetry
            starts += [product_start(layout, -vectors)]
    climbs = [climb_of("excited", layout, start, terms) for start in starts]
    return _state_from(*search.finish(search.race(climbs, lambda _: None), lambda _: None))


def _state_of(
    system: Hamiltonian,
    tree: Tree,
    terms: Terms,
    shape: str,
    converged: bool,
    energy: float | None = None,
) -> RefinedState:
    """`energy`, if known, is without the offset."""
    energy = float((tree_energy(system, tree).total if energy is None else energy) + system.offset)
    return RefinedState(
        tree,
        energy,
        system.fingerprint,
        stages=(Stage(tree.bond_dimension, energy, terms.clock.elapsed),),
        converged=converged,
        seconds=terms.clock.elapsed,
        warnings=() if converged else (f"Not converged: {_BUDGETS['time']}.",),
        method=terms.settings.method,
        shape=shape,
        sz=system.sz,
    )


def _state_from(climb: Climb, confirmed: bool) -> RefinedState:
    source, settings = climb.problem.source, climb.terms.settings
    converged, reason = bool(confirmed) and climb.converged, climb.stopped or "time"
    if reason == "bond" and climb.limit != settings.max_bond:
        reason = "memory"
    return RefinedState(
        climb.tree(),
        climb.problem.in_input_units(climb.value),
        source.fingerprint,
        stages=_stages(climb),
        seconds=climb.terms.clock.elapsed,
        converged=converged,
        warnings=() if converged else (f"Not converged: {_BUDGETS[reason]}.",),
        method=settings.method,
        shape=climb.name,
        sz=source.sz,
    )


def _stages(climb: Climb) -> tuple[Stage, ...]:
    """The best energy at each χ, and when it was first reached."""
    stages: list[Stage] = []
    for step in climb.history:
        stage = Stage(step.bond_dimension, climb.problem.in_input_units(step.value), step.seconds)
        if not stages or stage.energy < stages[-1].energy:
            stages = [*(one for one in stages if one.bond_dimension < stage.bond_dimension), stage]
    return tuple(stages)
