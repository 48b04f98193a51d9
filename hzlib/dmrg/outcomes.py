"""From a climb, or a bare state, to what is returned."""

from collections.abc import Mapping

from hzlib.dmrg.climb import Climb, Conditions, Round
from hzlib.dmrg.result import RefinedState, Stage
from hzlib.network.block_state import BlockTree
from hzlib.network.environments import expectation
from hzlib.network.expectation import energy_of
from hzlib.systems.hamiltonian import Hamiltonian

CLEARLY_LOWER = -1e-12
"""The `tie` under which rounding cannot make an entrant win."""

BUDGETS = {
    "time": "the time ran out; raise `seconds`",
    "sweeps": "the sweeps ran out; raise `max_sweeps`",
    "bond": "χ reached its limit; raise `max_bond`",
    "cutoff": "the cutoff keeps χ from growing; lower `cutoff`",
    "memory": "χ reached what the memory holds; give it more memory, or set `max_bond`",
    "goal": "no other start has confirmed the energy; raise `seconds`, or try another `seed`",
}


def state_of(
    system: Hamiltonian,
    state: BlockTree,
    conditions: Conditions,
    shape: str,
    converged: bool,
    energy: float | None = None,
) -> RefinedState:
    """`energy`, if known, is without the offset."""
    energy = float((energy_of(system, state) if energy is None else energy) + system.offset)
    return RefinedState(
        state,
        energy,
        system.fingerprint,
        stages=(Stage(state.bond_dimension, energy, conditions.clock.elapsed),),
        converged=converged,
        seconds=conditions.clock.elapsed,
        warnings=() if converged else (f"Not converged: {BUDGETS['time']}.",),
        method=conditions.settings.method,
        shape=shape,
        sz=system.sz,
    )


def state_from(climb: Climb, confirmed: bool) -> RefinedState:
    problem, settings, stages = climb.problem, climb.settings, stages_of(climb)
    converged, reason = bool(confirmed) and climb.converged, climb.stopped or "time"
    if reason == "bond" and not climb.held_back and climb.limit != settings.max_bond:
        reason = "memory" if climb.cap == climb.limit else "cutoff"
    energy = problem.in_input_units(contracted(climb, climb.history[-1]))
    return RefinedState(
        climb.state,
        energy,
        problem.source.fingerprint,
        stages=(*stages[:-1], stages[-1]._replace(energy=energy)),
        seconds=climb.clock.elapsed,
        converged=converged,
        warnings=() if converged else (f"Not converged: {BUDGETS[reason]}.",),
        method=settings.method,
        shape=climb.name,
        sz=problem.source.sz,
        error=float(climb.error * problem.source.scale) if climb.error < float("inf") else None,
        device=climb.device,
    )


def contracted(climb: Climb, result: Round) -> float:
    """The round's ⟨H⟩ in double precision and with no penalty, in the problem's units."""
    if not result.single and not climb.conditions.lower:
        return result.value
    return expectation(climb.layout.operator, result.state) + climb.problem.field_energy


def best_rounds(climb: Climb) -> list[Round]:
    """The last round at each χ, by rising χ and falling energy."""
    rounds: list[Round] = []
    for result in climb.history:
        bond = result.state.bond_dimension
        rounds = [*(one for one in rounds if one.state.bond_dimension < bond), result]
    return rounds


def stages_of(climb: Climb) -> tuple[Stage, ...]:
    return tuple(
        Stage(
            one.state.bond_dimension,
            climb.problem.in_input_units(one.value),
            one.seconds,
            one.discarded_weight,
        )
        for one in best_rounds(climb)
    )


def best_of(
    system: Hamiltonian,
    state: RefinedState,
    conditions: Conditions,
    entrants: Mapping[str, BlockTree],
    tie: float = CLEARLY_LOWER,
) -> RefinedState:
    """`state`, unless an entrant is lower, by more than −`tie` for each site in H's scale."""
    for name, entrant in entrants.items():
        if entrant.bond_dimension <= (conditions.settings.max_bond or entrant.bond_dimension):
            other = state_of(system, entrant, conditions, name, state.converged)
            if other.energy < state.energy + tie * system.scale * system.n_sites:
                state = other
    return state
