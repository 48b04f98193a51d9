"""The contracted variance at each χ."""

import dataclasses

from hzlib.dmrg.climb import Climb
from hzlib.dmrg.costs import variance_memory, variance_work
from hzlib.dmrg.outcomes import best_rounds, contracted
from hzlib.dmrg.result import RefinedState
from hzlib.network.environments import expectation
from hzlib.network.squares import squared

# The work that the variances may take: this share of the climb's, and at least this much.
_SHARE, _LEAST = 0.15, 1.0


def with_variances(state: RefinedState, climb: Climb) -> RefinedState:
    """⟨H²⟩ − ⟨H⟩² of the last stage, and then of the others from the first, while it is cheap."""
    rounds, stages, problem = best_rounds(climb), list(state.stages), climb.problem
    least = min(_LEAST, climb.settings.seconds / 4)
    allowed = max(least, _SHARE * climb.work)
    square, last = None, len(rounds) - 1
    for k in [last, *range(1, last)]:
        size = climb.layout, rounds[k].state.multiplets, climb.is_complex
        if k == last and climb.error == 0:
            climb.dmrg.energy()  # where nothing is truncated, the residual is all of it
            variance = climb.dmrg.residual**2
        elif variance_memory(*size) < climb.conditions.memory and (
            climb.settings.variance or variance_work(*size) <= allowed
        ):
            allowed -= variance_work(*size)
            square = square or squared(climb.layout.operator)
            mean = contracted(climb, rounds[k]) - problem.field_energy
            variance = max(expectation(square, rounds[k].state) - mean**2, 0.0)
        else:
            if k == last:  # without it, the others serve no extrapolation
                allowed = least
            continue
        scale = problem.source.scale
        stages[k] = stages[k]._replace(variance=scale * (scale * variance))
        if state.converged:  # then the earlier stages say little
            allowed = min(allowed, _SHARE * climb.work)
    return dataclasses.replace(state, stages=tuple(stages))
