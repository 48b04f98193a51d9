"""Sweeps as points against their parameters, each a mean over disorder where there are seeds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hzlib.report.meanings import without_coupling
from hzlib.store.results import COLUMNS, Result, describe
from hzlib.systems.hamiltonian import Hamiltonian

# What is drawn against a parameter: columns of the summary, and what `trends` adds.
QUANTITIES = (
    *("energy_per_site", "energy_derivative", "fidelity_susceptibility", "gap", "cut"),
    *("total_spin", "total_sz", "total_s2", "renyi2", "largest_entropy", "structure_peak"),
)
_OBSERVABLES = QUANTITIES[QUANTITIES.index("total_sz") :]
_NO_SPIN = 1e-6


class Point(NamedTuple):
    row: int
    parameters: Mapping[str, Any]
    values: Mapping[str, Any]


def parameters_of(system: Hamiltonian) -> dict[str, Any]:
    """The swept values, by the names of their columns."""
    described = list(describe(system).items())
    own = described[len(described) - len(system.parameters) :]
    return {name: value for name, value in own if name not in COLUMNS}


def trends(result: Result) -> dict[str, float]:
    """One number for each of the arrays that tell phases apart."""
    arrays, numbers = result.arrays, {}
    if "entropy/von_neumann" in arrays:
        numbers["largest_entropy"] = arrays["entropy/von_neumann"].max()
    if "structure_factor/values" in arrays:
        totals, n_sites = arrays["structure_factor/values"].sum(1), result.row["n_sites"]
        numbers["structure_peak"] = totals.max() / n_sites
        if (errors := arrays.get("structure_factor/values_error")) is not None:
            # The components share their samples, and the sum of their errors holds even so.
            numbers["structure_peak_error"] = errors[totals.argmax()].sum() / n_sites
    for suffix in "", "_error":
        if (peak := result.row.get(f"structure_factor_peak{suffix}")) is not None:
            numbers[f"structure_peak{suffix}"] = peak / result.row["n_sites"]
    return numbers


def sweeps(points: Sequence[Point]) -> list[dict[str, Any]]:
    """Each sweep's parameters and quantities, and its ensembles or single systems."""
    grouped: dict[Any, dict[Any, list[Point]]] = {}
    for point in points:
        ensemble = point.values.get("ensemble")
        names = tuple(name for name in point.parameters if not (ensemble and name == "seed"))
        sweep = grouped.setdefault((point.values.get("sweep") or ensemble or "", names), {})
        at = tuple(point.parameters[name] for name in names)
        # Specs that share a name but not a size are not one ensemble.
        key = ensemble or point.row, point.values["n_sites"], at
        sweep.setdefault(key, []).append(point)
    described = []
    for (name, names), ensembles in grouped.items():
        members = [point for ensemble in ensembles.values() for point in ensemble]
        keys = (key for one in QUANTITIES for key in (one, *(f"{one}_{name}" for name in names)))
        present = [
            key
            for key in keys
            if without_coupling(key) in QUANTITIES and _is_worth_drawing(members, key)
        ]
        described.append(
            {
                "name": name,
                "parameters": names,
                "quantities": [(key, without_coupling(key)) for key in present],
                "points": [_averaged(one, key[-1], present) for key, one in ensembles.items()],
            }
        )
    return described


def _is_worth_drawing(points: Sequence[Point], key: str) -> bool:
    """A total spin that vanishes by symmetry would be drawn as its rounding errors."""
    values = _numbers(points, key)
    if "total" in key:
        return any(abs(value) > _NO_SPIN for value in values)
    return bool(values) or any(_withheld(point, key) for point in points)


def _withheld(point: Point, key: str) -> str | None:
    """The warning that says why the value is missing."""
    names = (
        (f"`{key}`", "The fidelity between") if key == "fidelity_susceptibility" else (f"`{key}`",)
    )
    warnings = (text for text in point.values.get("warnings") or () if "withheld" in text)
    return next((text for text in warnings if any(name in text for name in names)), None)


def _why_missing(point: Point, key: str) -> str | None:
    """Observables may be withheld all together, by a warning that names none of them."""
    warnings = point.values.get("warnings") or () if key in _OBSERVABLES else ()
    general = (text for text in warnings if "are withheld" in text)
    return point.values.get("error") or _withheld(point, key) or next(general, None)


def _averaged(ensemble: Sequence[Point], at: Sequence[Any], keys: Sequence[str]) -> dict[str, Any]:
    midpoints, first = _numbers(ensemble, "fidelity_midpoint"), ensemble[0]
    means = [_mean(ensemble, key) for key in keys]
    return {
        "at": at,
        "midpoint": midpoints[0] if midpoints else None,
        "rows": [point.row for point in ensemble],
        "branch": first.values.get("branch") if len(ensemble) == 1 else None,
        "unconverged": sum(not point.values.get("converged") for point in ensemble),
        "values": means,
        "withheld": [
            None if mean else _why_missing(first, key)
            for key, mean in zip(keys, means, strict=True)
        ],
    }


def _mean(ensemble: Sequence[Point], key: str) -> tuple[float, float | None, int] | None:
    """The mean, its standard error, and the count. A lone value has its own error, if any."""
    values = _numbers(ensemble, key)
    if len(values) < 2:
        own = ensemble[0].values.get(f"{key}_error") if len(ensemble) == 1 else None
        return (values[0], own or None, 1) if values else None
    scale = max(map(abs, values)) or 1.0  # squares in the input's units may overflow
    error = scale * np.std(np.divide(values, scale), ddof=1) / math.sqrt(len(values))
    return float(np.mean(values)), float(error), len(values)


def _numbers(points: Sequence[Point], key: str) -> list[float]:
    values = (point.values.get(key) for point in points if key not in point.parameters)
    return [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
