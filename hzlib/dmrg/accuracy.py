"""What a DMRG paper reports: the variance at each χ, and the energy extrapolated beyond them."""

import dataclasses

from hzlib.dmrg.climb import Climb
from hzlib.dmrg.costs import variance_memory, variance_work
from hzlib.dmrg.outcomes import best_rounds, contracted
from hzlib.dmrg.result import RefinedState
from hzlib.network.environments import expectation
from hzlib.network.squares import squared

# The work that the variances may take: this share of the climb's, and at least this much.
_SHARE, _LEAST = 0.15, 3.0


def with_variances(state: RefinedState, climb: Climb) -> RefinedState:
    """⟨H²⟩ − ⟨H⟩² of the last stage, and then of the others from the first, while it is cheap."""
    rounds, stages, problem = best_rounds(climb), list(state.stages), climb.problem
    allowed, square = max(min(_LEAST, climb.settings.seconds / 4), _SHARE * climb.work), None
    for k in [len(rounds) - 1, *range(1, len(rounds) - 1)]:
        size = climb.layout, rounds[k].state.multiplets, climb.is_complex
        if climb.error == 0 and k == len(rounds) - 1 and not climb.conditions.lower:
            climb.dmrg.energy()  # where nothing is truncated, the residual is all of it
            variance = climb.dmrg.residual**2
        elif variance_memory(*size) < climb.conditions.memory and (
            climb.settings.variance or variance_work(*size) <= allowed
        ):
            allowed, square = (
                allowed - variance_work(*size),
                square or squared(climb.layout.operator),
            )
            value = (stages[k].energy - problem.source.offset) / problem.source.scale
            if rounds[k].single and k < len(rounds) - 1 or abs(problem.source.offset) > 0:
                value = contracted(climb, rounds[k])
            variance = expectation(square, rounds[k].state) - (value - problem.field_energy) ** 2
        else:
            continue
        stages[k] = stages[k]._replace(
            variance=max(variance, 0.0) * problem.source.scale * problem.source.scale
        )
        if climb.converged:
            allowed = min(allowed, _SHARE * climb.work)
    return dataclasses.replace(state, stages=tuple(stages))
