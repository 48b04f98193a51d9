"""The lowest state of one Hamiltonian, by DMRG."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from hzlib.clock import Clock, OutOfTime
from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import available_memory, blas_threads, using_threads
from hzlib.dmrg import parts
from hzlib.dmrg.accuracy import with_variances
from hzlib.dmrg.classical import classical_search
from hzlib.dmrg.climb import Climb, Conditions
from hzlib.dmrg.costs import check_memory
from hzlib.dmrg.field import PREPARED_AT_ONCE, Field
from hzlib.dmrg.outcomes import BUDGETS, CLEARLY_LOWER, best_of, stages_of, state_from, state_of
from hzlib.dmrg.problem import OutsideSector, families, pose
from hzlib.dmrg.product import as_spin_halves, classical_axes, product_energy
from hzlib.dmrg.result import RefinedState, Stage
from hzlib.dmrg.search import Search
from hzlib.dmrg.shapes import Shapes
from hzlib.dmrg.starts import product_tree, tree_of_sites
from hzlib.errors import HzlibError
from hzlib.network.assembly import site_energies
from hzlib.network.block_state import BlockTree, plain
from hzlib.network.graph import components, coupling_graph, spread_order
from hzlib.network.state import Children, Tree, balanced_shape
from hzlib.systems.conserved import conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import NONE, U1

_MOST_PARTS = 500
Entrants = Mapping[str, BlockTree]
Report = Callable[[Callable[[], RefinedState], Stage], None]
"""Called after each round with a function that builds the best state, and with its stage."""


def refine(
    system: Hamiltonian,
    settings: FinetuneSettings,
    *,
    seed: int = 0,
    entrants: Entrants | None = None,
    keep_shape: bool = False,
    spent: float = 0.0,
    report: Report = lambda state, stage: None,
) -> RefinedState:
    """The lowest state with `system.sz` and `settings.total_spin`, where those are set.

    `entrants` race against shapes of our own, or with `keep_shape` go on alone. `spent` seconds of
    the budget are gone already.
    """
    notes: tuple[str, ...] = ()
    if settings.method != "sweep" and not (
        system.is_quadratic_spin_half and settings.total_spin is None
    ):
        notes = (
            f"The method {settings.method} takes only spins ½ with two-site terms, and no "
            "`total_spin`. Sweeps were used instead.",
        )
        settings = settings.model_copy(update={"method": "sweep"})
    conditions = conditions_for(settings, Clock.start(settings.seconds, spent), seed)
    with using_threads(1):
        state = _ground_state(system, conditions, entrants or {}, keep_shape, report)
    return dataclasses.replace(state, warnings=(*state.warnings, *notes))


def gains_from_an_entrant(system: Hamiltonian, settings: FinetuneSettings) -> bool:
    """Whether a tree with no symmetry may be of use to the race, and is worth waiting for."""
    is_short = settings.max_sweeps or settings.max_bond or settings.method != "sweep"
    return (
        bool(is_short)
        or system.n_sites > PREPARED_AT_ONCE
        or conserved(system).group != "SU(2)"
        or bool(system.field.any())
    )


def with_entrant(state: RefinedState, name: str, tree: Tree, energy: float) -> RefinedState:
    """`state`, unless it has not converged and this late entrant is lower."""
    if state.converged or state.energy <= energy:
        return state
    stages = (Stage(tree.bond_dimension, energy, state.seconds),)
    return dataclasses.replace(state, state=plain(tree), energy=energy, stages=stages, shape=name)


def conditions_for(
    settings: FinetuneSettings, clock: Clock, seed: int | np.random.Generator
) -> Conditions:
    """With this process's memory and threads."""
    memory = 0.8 * available_memory()
    return Conditions(settings, clock, np.random.default_rng(seed), memory, blas_threads())


def _ground_state(
    system: Hamiltonian,
    conditions: Conditions,
    entrants: Entrants,
    keep_shape: bool,
    report: Report,
) -> RefinedState:
    settings = conditions.settings
    is_free = system.sz is None and settings.total_spin is None
    if is_free and (axes := classical_axes(system)) is not None:
        return _classical(system, axes, conditions, entrants, keep_shape, report)
    pieces = components(coupling_graph(system))
    if len(pieces) == system.n_sites and (is_free or system.n_sites == 1):
        children = _any_shape(system, conditions, entrants, keep_shape)
        return _lone_spins(system, conditions, children)
    is_split = len(pieces) > 1 and sum(len(sites) > 1 for sites in pieces) <= _MOST_PARTS
    if is_free and is_split and not keep_shape:
        state = _part_by_part(system, pieces, conditions, report)
        return best_of(system, state, conditions, entrants)

    problems = families(system, settings.total_spin)
    if settings.method != "sweep":
        problems = [pose(system)] if is_free else [one for one in problems if one.group is U1]
    field = Field(problems, conditions, entrants, keep_shape)
    if settings.max_bond == 1 and is_free and system.is_quadratic_spin_half:
        return _unrefined(field, "bond")

    def tell(climb: Climb) -> None:
        report(lambda: state_from(climb, False), stages_of(climb)[-1])

    try:
        check_memory(list(field.layouts(field.favourite).values()), settings, conditions.memory)
        best, confirmed = Search(field, tell).run()
    except OutOfTime:
        return _unrefined(field, "time")
    except OutsideSector:
        raise HzlibError(
            f"{system.tag}: no state of this sector has bonds of at most {settings.max_bond} "
            "states. Raise `max_bond`."
        ) from None
    state = with_variances(state_from(best, confirmed), best)
    # An entrant need not lie in the sector.
    may_order = is_free and problems[-1].group is NONE and not state.converged
    late = {name: one for name, one in entrants.items() if may_order and name not in field.raced}
    return best_of(system, state, conditions, late)


def _unrefined(field: Field, budget: str) -> RefinedState:
    system, conditions, directions = field.source, field.conditions, field.directions
    children = _any_shape(system, conditions, field.entrants, field.keep_shape)
    product = plain(product_tree(children, directions, system.spins))
    energy = product_energy(system, directions) if system.is_quadratic_spin_half else None
    state = state_of(system, product, conditions, "product", False, energy)
    state = best_of(system, state, conditions, field.entrants)
    return dataclasses.replace(state, warnings=(f"Not converged: {BUDGETS[budget]}.",))


def _any_shape(
    system: Hamiltonian, conditions: Conditions, entrants: Entrants, keep_shape: bool
) -> Children:
    """For a product state. Every shape holds it, but it is measured, and may be a later start."""
    if keep_shape:
        return next(iter(entrants.values())).children
    graph = coupling_graph(system)
    if system.n_sites > PREPARED_AT_ONCE or not graph.nnz:
        return balanced_shape(spread_order(graph))
    shapes = Shapes(system, None, conditions.rng, lambda: None)
    return shapes[shapes.candidates(NONE)[0]]


def _lone_spins(system: Hamiltonian, conditions: Conditions, children: Children) -> RefinedState:
    """No term joins two sites."""
    states, energy = [], 0.0
    for own in site_energies(system):
        states.append(np.linalg.eigh(np.real_if_close(own))[1][:, 0])
        if system.sz is not None:
            states[-1] = np.eye(len(own))[round((len(own) - 1) / 2 - system.sz)]
        energy += np.vdot(states[-1], own @ states[-1]).real
    product = plain(tree_of_sites(children, states))
    return _as_eigenstate(state_of(system, product, conditions, "product", True, energy))


def _as_eigenstate(state: RefinedState) -> RefinedState:
    stage = state.stages[-1]._replace(discarded_weight=0.0, variance=0.0)
    return dataclasses.replace(state, stages=(stage,))


def _classical(
    system: Hamiltonian,
    axes: np.ndarray,
    conditions: Conditions,
    entrants: Entrants,
    keep_shape: bool,
    report: Report,
) -> RefinedState:
    children, halves = _any_shape(system, conditions, entrants, keep_shape), as_spin_halves(system)
    for directions, energy, converged in classical_search(
        halves.normalised(), axes, conditions.rng, conditions.clock
    ):
        product = plain(product_tree(children, directions, system.spins))
        state = state_of(system, product, conditions, "product", converged, energy * halves.scale)
        state = _as_eigenstate(state)
        report(partial(best_of, system, state, conditions, entrants), state.stages[-1])
    return best_of(system, state, conditions, entrants, tie=1e-13 if keep_shape else CLEARLY_LOWER)


def _part_by_part(
    system: Hamiltonian, pieces: Sequence[np.ndarray], conditions: Conditions, report: Report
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

    for part in (parts.restricted(system, sites) for sites in pieces):
        if part.fingerprint not in solved:
            own = dataclasses.replace(
                conditions, clock=conditions.clock.share(part.n_sites / waiting)
            )
            solved[part.fingerprint] = _ground_state(part, own, {}, False, tell)
        states.append(solved[part.fingerprint])
        waiting -= part.n_sites
    return parts.combined(system, pieces, states)
