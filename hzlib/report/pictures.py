"""What the page draws of one system, cut down to an allowance of bytes.

Most arrays become whole numbers, in units of 1 / UNIT, since those compress well.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float, Int

Arrays = Mapping[str, np.ndarray]

UNIT = 10_000
# What one number takes in the page, compressed.
_BYTES_PER_NUMBER = 3
# More than these cannot be told apart on a screen.
_MOST_BONDS = 20_000
_LARGEST_SIDE = 256


def pictures(arrays: Arrays, allowance: int) -> dict[str, Any]:
    """The data of each picture, in order of importance while they fit. `omitted` names the rest."""
    drawn: dict[str, Any] = {"unit": UNIT, "omitted": []}
    room = allowance // _BYTES_PER_NUMBER
    if "stages/energy" in arrays:
        drawn["stages"] = list(
            zip(arrays["stages/bond_dimension"], arrays["stages/energy"], strict=True)
        )
    for name, needs, picture in (
        ("projection", "symmetry/history", _projection),
        ("tree", "tree/children", _tree),
        ("correlations", "correlations", _correlations),
        ("spins", "spin", _spins),
        ("entropies", "entropy/sites", _entropies),
        ("structure factor", "structure_factor/values", _structure_factor),
    ):
        if needs in arrays:
            data = picture(arrays, room)
            if (size := sum(map(np.size, data.values()))) <= room:
                drawn[name], room = data, room - size
            else:
                drawn["omitted"].append(name)
    return drawn


def _projection(arrays: Arrays, room: int) -> dict[str, Any]:
    """Seconds, and the mean energy with its error, in a few runs of steps."""
    history = arrays["symmetry/history"]
    history = history[np.isfinite(history[:, 1])]
    runs = np.array_split(history, count) if (count := min(len(history) // 4, 40)) else []
    errors = [run[:, 1].std(ddof=1) / len(run) ** 0.5 for run in runs]
    return {"curve": [(*run.mean(0), error) for run, error in zip(runs, errors, strict=True)]}


def _tree(arrays: Arrays, room: int) -> dict[str, Any]:
    """The tree, and the strongest bonds of the coupling graph."""
    coupling = arrays["coupling"]
    kept = np.sort(np.argsort(-coupling, kind="stable")[: min(_MOST_BONDS, room // 10)])
    kept = kept[coupling[kept] > 0]
    data = {
        "children": arrays["tree/children"],
        "bonds": arrays["tree/bonds"],
        "pairs": arrays["pairs"][kept],
        "strengths": _whole(coupling[kept] / coupling[kept].max(initial=0)),
        "coupled": np.count_nonzero(coupling),
    }
    if "positions" in arrays and (places := _in_a_plane(arrays["positions"])) is not None:
        data["places"] = _whole(places)
    if "bond_correlations" in arrays:
        data["products"] = _whole(np.einsum("baa->b", arrays["bond_correlations"][kept]))
    return data


def _in_a_plane(
    positions: Float[np.ndarray, "sites space"],
) -> Float[np.ndarray, "sites 2"] | None:
    """Places in the unit square, a third axis drawn obliquely. None for sites along one axis."""
    positions = positions[:, np.ptp(positions, axis=0) > 0]
    if positions.shape[1] not in (2, 3):
        return None
    places = positions @ np.array([[1, 0], [0, 1], [0.37, 0.26]])[: positions.shape[1]]
    return (places - places.min(0)) / np.ptp(places, axis=0).max()


def _correlations(arrays: Arrays, room: int) -> dict[str, Any]:
    """⟨S_i^a S_j^a⟩ for j < i, among as many of the first sites as fit in most of the room."""
    correlations = arrays["correlations"]
    side = min(len(correlations), _LARGEST_SIDE, max(2, math.isqrt(room // 2)))
    below = correlations[np.tril_indices(side, -1)]
    return {"side": side, "values": _whole(np.einsum("paa->ap", below))}


def _spins(arrays: Arrays, room: int) -> dict[str, Any]:
    return {"values": _whole(arrays["spin"].T)}


def _entropies(arrays: Arrays, room: int) -> dict[str, Any]:
    """Each distinct (sites under a cut, von Neumann, Rényi-2), without the root."""
    entropies = _whole(arrays["entropy/von_neumann"]), _whole(arrays["entropy/renyi2"])
    return {"cuts": np.unique(np.column_stack([arrays["entropy/sites"], *entropies])[:-1], axis=0)}


def _structure_factor(arrays: Arrays, room: int) -> dict[str, Any]:
    """Σ_a S^a(q) on its grid; in three dimensions, the plane through the peak."""
    grid, values = arrays["structure_factor/wavevectors"], arrays["structure_factor/values"].sum(1)
    axes = np.flatnonzero(np.ptp(grid, axis=0))
    plane = (grid[:, axes[2:]] == grid[values.argmax(), axes[2:]]).all(1)
    return {
        "axes": axes,
        "range": [grid.min(), grid.max()],
        "plane": grid[values.argmax(), axes[2:]],
        "values": _whole(values[plane]),
    }


def _whole(values: Float[np.ndarray, "*shape"]) -> Int[np.ndarray, "*shape"]:
    return np.rint(UNIT * np.nan_to_num(values)).astype(np.int64)
