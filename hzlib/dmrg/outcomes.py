"""From a climb, or a bare tree, to the state that is returned."""

from collections.abc import Mapping

import numpy as np

from hzlib.dmrg.climb import Climb, Terms
from hzlib.network.expectation import tree_energy
from hzlib.network.state import Tree
from hzlib.store.states import RefinedState, Stage
from hzlib.systems.hamiltonian import Hamiltonian

CLEARLY_LOWER = -1e-12
"""The `tie` under which rounding cannot make an entrant win."""

BUDGETS = {
    "time": "the time ran out; raise `seconds`",
    "sweeps": "the sweeps ran out; raise `max_sweeps`",
    "bond": "χ reached its limit; raise `max_bond`",
    "memory": "χ reached what the memory holds",
    "goal": "no other start has confirmed the energy; raise the budgets",
}


def state_of(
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
        warnings=() if converged else (f"Not converged: {BUDGETS['time']}.",),
        method=terms.settings.method,
        shape=shape,
        sz=system.sz,
    )


def state_from(climb: Climb, confirmed: bool) -> RefinedState:
    source, settings = climb.problem.source, climb.terms.settings
    converged, reason = bool(confirmed) and climb.converged, climb.stopped or "time"
    if reason == "bond" and climb.limit != settings.max_bond:
        reason = "memory"
    return RefinedState(
        climb.tree(),
        climb.problem.in_input_units(climb.value),
        source.fingerprint,
        stages=stages_of(climb),
        seconds=climb.terms.clock.elapsed,
        converged=converged,
        warnings=() if converged else (f"Not converged: {BUDGETS[reason]}.",),
        method=settings.method,
        shape=climb.name,
        sz=source.sz,
    )


def stages_of(climb: Climb) -> tuple[Stage, ...]:
    """The best energy at each χ, and when it was first reached."""
    stages: list[Stage] = []
    for step in climb.history:
        stage = Stage(step.bond_dimension, climb.problem.in_input_units(step.value), step.seconds)
        if not stages or stage.energy < stages[-1].energy:
            stages = [*(one for one in stages if one.bond_dimension < stage.bond_dimension), stage]
    return tuple(stages)


def best_of(
    system: Hamiltonian,
    state: RefinedState,
    terms: Terms,
    entrants: Mapping[str, Tree],
    tie: float = CLEARLY_LOWER,
) -> RefinedState:
    """`state`, unless an entrant is lower, by more than −`tie` for each site in H's scale."""
    for name, tree in entrants.items():
        other = state_of(system, tree, terms, name, state.converged)
        allowed = tree.bond_dimension <= (terms.settings.max_bond or np.inf)
        if allowed and other.energy < state.energy + tie * system.scale * system.n_sites:
            state = other
    return state
