"""The energy extrapolated to an exact state, and the other columns that say how good a state is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.dmrg.result import RefinedState, Stage
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import SU2

# The error falls a little more slowly than the discarded weight of a growing bond, whose newest
# states have not yet gained all their weight. The power is fitted to the open 6×6 lattice.
_POWERS = {"variance": 1.0, "discarded_weight": 0.9}
# The least error, and the largest that is reported, as shares of the distance extrapolated. On
# tori of 36 spins, the discarded weight misjudges that distance by up to a factor of two.
_LEAST_ERRORS, _MOST_ERROR = {"variance": 0.25, "discarded_weight": 0.4}, 1.0


class Extrapolation(NamedTuple):
    """energy(x) = energy + slope × x, for x the stages' variance or discarded weight^0.9."""

    energy: float
    error: float
    slope: float
    variable: str
    points: Float[np.ndarray, "stages 2"]  # x and energy


def extrapolated(stages: Sequence[Stage]) -> Extrapolation | None:
    """The line through the last two stages; None if the stage before them does not bear it out."""
    for variable, power in _POWERS.items():
        # A sweep that was cut short has no weight of its own, and repeats the one before.
        distinct = {getattr(one, variable): one.energy for one in reversed(stages[1:])}
        points = np.array([*distinct.items()][2::-1], float).reshape(-1, 2) ** [power, 1]
        if len(points) < 3 or not (np.diff(points, axis=0) < 0).all():
            continue
        slopes = np.diff(points[:, 1]) / np.diff(points[:, 0])
        distance = slopes[1] * points[2, 0]
        # The change of slope would recur on the way to x = 0.
        error = np.hypot(_LEAST_ERRORS[variable], 0.5 * np.log(slopes[1] / slopes[0])) * distance
        if (
            error <= _MOST_ERROR * distance
            and (energy := points[2, 1] - distance) < stages[-1].energy
        ):
            name = variable if power == 1 else f"{variable}^{power}"
            return Extrapolation(float(energy), float(error), float(slopes[1]), name, points)
    return None


def accuracy_columns(
    system: Hamiltonian, state: RefinedState
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Columns and arrays, by name."""
    last = state.stages[-1] if state.stages else Stage(0, state.energy, 0.0)
    row: dict[str, Any] = {
        "conserved": state.state.group.name,
        "discarded_weight": last.discarded_weight,
    }
    if state.state.group is SU2:
        row |= {"total_spin": state.total_spin, "multiplets": state.state.multiplets}
    if last.variance is not None:
        row |= {"variance": last.variance, "variance_error": 0.0}
        if abs(energy := state.energy - system.offset) > 1e-10 * system.n_sites * system.scale:
            row |= {
                "v_score": system.n_sites * last.variance / energy / energy,
                "v_score_error": 0.0,
            }
    arrays = {
        f"stages/{name}": np.array(
            [getattr(one, name) for one in state.stages], int if k == 0 else float
        )
        for k, name in enumerate(Stage._fields)
    }
    fit = None if state.converged else extrapolated(state.stages)
    row |= {
        "energy_extrapolated": fit and fit.energy,
        "energy_extrapolated_error": fit and fit.error,
    }
    if fit:
        row["extrapolated_in"] = fit.variable
        arrays["extrapolation/x"], arrays["extrapolation/energy"] = fit.points.T
        arrays["extrapolation/slope"] = np.array(fit.slope)
    return row, arrays
