"""The energy extrapolated to an exact state, and the other columns that say how good a state is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hzlib.dmrg.result import RefinedState, Stage
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import SU2

_POINTS = 4


class Extrapolation(NamedTuple):
    """energy(x) = energy + slope × x, where x is the stages' `variance` or `discarded_weight`."""

    energy: float
    error: float
    slope: float
    variable: str
    points: np.ndarray  # x and energy


def extrapolated(stages: Sequence[Stage]) -> Extrapolation | None:
    for variable in "variance", "discarded_weight":
        points = np.array(
            [(getattr(one, variable), one.energy) for one in stages[1:][-_POINTS:]], float
        )
        if len(points) >= 3 and np.isfinite(points).all() and (np.diff(points, axis=0) < 0).all():
            slope, energy = np.polyfit(points[:, 0], points[:, 1], 1)
            if energy < points[-1, 1]:
                return Extrapolation(energy, (points[-1, 1] - energy) / 3, slope, variable, points)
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
