"""What training came to, and metrics.csv as curves of at most a hundred points."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hzlib.store.metrics import read_outcome

_FEWEST_POINTS, _MOST_POINTS = 30, 100
# With fewer visits than this, a system has no curve of its own.
_LEAST_VISITS = 3


class Training(NamedTuple):
    """Points are (step, mean, the mean's error). Systems go by their names in metrics.csv."""

    outcome: dict[str, Any] | None = None
    curves: Mapping[str, np.ndarray] = {}
    by_system: Mapping[str, np.ndarray] = {}


def read_training(path: Path) -> Training:
    import pandas as pd

    table = pd.read_csv(path, usecols=lambda name: name != "system")
    # Read apart, since a tag such as "NA" is no missing value.
    table["system"] = pd.read_csv(path, usecols=["system"], dtype=str, na_filter=False)["system"]
    if "skipped" in table:
        table = table[table["skipped"] == 0]
    if table.empty:
        return Training()
    steps, sites = table["step"].to_numpy(float), table.get("n_sites", np.nan)
    per_site = table["energy"] / sites
    by_name = per_site.groupby(table["system"])
    # Systems differ by more than training gains, so each is also compared with itself.
    progress = (per_site - by_name.transform("mean")).where(by_name.transform("size") > 1)
    quantities = {
        "progress": progress,
        "energy_per_site": per_site,
        "spread": table["energy_std"] / sites**0.5,
        "route_entropy": table.get("route_entropy", np.nan),
        "acceptance": table.get("acceptance", np.nan),
        "step_walltime": table["step_walltime"],
    }
    curves = {
        name: points
        for name, values in quantities.items()
        if (points := _binned(steps, np.broadcast_to(values, steps.shape)))[:, 1].any()
    }
    energies = table["energy"].to_numpy(float)
    by_system = {
        name: _binned(steps[rows], energies[rows])
        for name, rows in table.groupby("system").indices.items()
        if len(rows) >= _LEAST_VISITS
    }
    verdict = read_outcome(path)
    return Training(verdict._asdict() if verdict else None, curves, by_system)


def _binned(steps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Means over equal runs of rows, with the error from their scatter (NaN for a run of one)."""
    steps, values = steps[np.isfinite(values)], values[np.isfinite(values)]
    points = np.clip(2 * len(values) ** 0.5, _FEWEST_POINTS, _MOST_POINTS)
    bins = np.arange(len(values)) // max(1, math.ceil(len(values) / points))
    counts = np.bincount(bins)
    means = np.bincount(bins, values) / counts
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.sqrt(np.bincount(bins, (values - means[bins]) ** 2) / (counts * (counts - 1)))
    return np.column_stack([np.bincount(bins, steps) / counts, means, errors])
