"""What the page draws of one system, cut down to an allowance of bytes."""

import itertools
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.report.encoding import rounded

Arrays = Mapping[str, np.ndarray]
Torus = Float[np.ndarray, "periods space"] | None

# The decimals of observables, and the bytes that one then takes in the page.
_FINE, _COARSE = (10, 7), (4, 3)
_LEAST_FOR_FINE = 200_000
# More than these cannot be told apart on a screen.
_MOST_BONDS = 20_000
_LARGEST_SIDE = 256
_OBLIQUE = np.array([[1, 0], [0, 1], [0.37, 0.26]])


def pictures(arrays: Arrays, allowance: int, torus: Torus = None) -> dict[str, Any]:
    """The data of each picture, in order of importance while they fit. `omitted` names the rest.

    Arrays of floats are rounded to `decimals`. Lists keep every digit, as energies need.
    """
    decimals, cost = _FINE if allowance >= _LEAST_FOR_FINE else _COARSE
    drawn: dict[str, Any] = {"decimals": decimals, "omitted": []}
    room = allowance // cost
    for name, needs, picture in (
        ("stages", "stages/energy", _stages),
        ("extrapolation", "extrapolation/x", _extrapolation),
        ("projection", "symmetry/history", _projection),
        ("tree", "tree/children", _tree),
        ("graph", "pairs", partial(_graph, torus=torus)),
        ("correlations", "correlations", _correlations),
        ("spins", "spin", _spins),
        ("entropies", "entropy/sites", _entropies),
        ("structure factor", "structure_factor/values", _structure_factor),
    ):
        if needs not in arrays:
            continue
        data = picture(arrays, room)
        if (size := sum(map(np.size, data.values()))) > room:
            drawn["omitted"].append(name)
            continue
        room -= size
        drawn[name] = {
            key: rounded(part, decimals) if _is_floats(part) else part for key, part in data.items()
        }
    return drawn


def _is_floats(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype.kind == "f"


def _stages(arrays: Arrays, room: int) -> dict[str, Any]:
    return {name: arrays[f"stages/{name}"].tolist() for name in ("bond_dimension", "energy")}


def _extrapolation(arrays: Arrays, room: int) -> dict[str, Any]:
    return {name: arrays[f"extrapolation/{name}"].tolist() for name in ("x", "energy", "slope")}


def _projection(arrays: Arrays, room: int) -> dict[str, Any]:
    """Seconds, and the mean energy with its error, in a few runs of steps."""
    history = arrays["symmetry/history"]
    history = history[np.isfinite(history[:, 1])]
    runs = np.array_split(history, count) if (count := min(len(history) // 4, 40)) else []
    errors = [run[:, 1].std(ddof=1) / len(run) ** 0.5 for run in runs]
    return {"curve": [(*run.mean(0), error) for run, error in zip(runs, errors, strict=True)]}


def _tree(arrays: Arrays, room: int) -> dict[str, Any]:
    return {"children": arrays["tree/children"], "bonds": arrays["tree/bonds"]}


def _graph(arrays: Arrays, room: int, torus: Torus) -> dict[str, Any]:
    """The strongest bonds, and the sites' places along a line or in a plane.

    A third axis is drawn obliquely. The bonds `wrapped` cross a periodic boundary, and their
    second site's nearest image lies `shifts` from it.
    """
    coupling = arrays["coupling"]
    kept = np.sort(np.argsort(-coupling, kind="stable")[: min(_MOST_BONDS, room // 10)])
    kept = kept[coupling[kept] > 0]
    pairs = arrays["pairs"][kept]
    data = {
        "pairs": pairs,
        "strengths": coupling[kept] / coupling[kept].max(initial=0),
        "coupled": np.count_nonzero(coupling),
    }
    for name in "bond_correlations", "bond_correlations_error":
        if name in arrays:
            data[name] = np.einsum("baa->b", arrays[name][kept])
    positions = arrays.get("positions", np.zeros((1, 0)))
    extended = np.ptp(positions, axis=0) > 0
    if (count := extended.sum()) in (1, 2, 3):
        # A power of ten keeps the digits of any unit of length.
        unit = 10.0 ** math.floor(math.log10(np.ptp(positions, axis=0).max()))
        flatten = _OBLIQUE[:count, : min(count, 2)] / unit
        data |= {"places": (positions - positions.min(0))[:, extended] @ flatten, "length": unit}
        if torus is not None and len(torus):
            shifts = _shifts(positions[pairs[:, 1]] - positions[pairs[:, 0]], torus)
            wrapped = np.flatnonzero(shifts.any(1))
            data |= {"wrapped": wrapped, "shifts": shifts[wrapped][:, extended] @ flatten}
    return data


def _shifts(
    vectors: Float[np.ndarray, "bonds space"], torus: Float[np.ndarray, "periods space"]
) -> Float[np.ndarray, "bonds space"]:
    """The period that makes each vector shortest; none where that is as short."""
    steps = itertools.product((0, -1, 1), repeat=len(torus))
    periods = np.array(list(steps)) @ torus
    lengths = np.linalg.norm(vectors[:, None] + periods, axis=2)
    return periods[(lengths <= (1 + 1e-9) * lengths.min(1, keepdims=True)).argmax(1)]


def _correlations(arrays: Arrays, room: int) -> dict[str, Any]:
    """⟨S_i^a S_j^a⟩ for j < i, among as many of the first sites as fit in most of the room."""
    present = _with_error(arrays, "correlations")
    fitting = math.isqrt(room // (2 * len(present)))
    side = min(len(arrays["correlations"]), _LARGEST_SIDE, max(2, fitting))
    below = np.tril_indices(side, -1)
    return {"side": side} | {key: np.einsum("paa->ap", one[below]) for key, one in present.items()}


def _spins(arrays: Arrays, room: int) -> dict[str, Any]:
    return {key: one.T for key, one in _with_error(arrays, "spin").items()}


def _entropies(arrays: Arrays, room: int) -> dict[str, Any]:
    """Each cut of the tree, which the root is not."""
    names = "sites", "von_neumann", "renyi2"
    return {name: arrays[f"entropy/{name}"][:-1] for name in names}


def _structure_factor(arrays: Arrays, room: int) -> dict[str, Any]:
    """Σ_a S^a(q) with q in units of π; in three dimensions, in the plane through the grid's peak.

    The wavevectors are a grid with `lines` along its axes, and then any `others`.
    """
    wavevectors = arrays["structure_factor/wavevectors"] / np.pi
    # The components share their samples, and the sum of their errors holds even so.
    sums = {key: one.sum(1) for key, one in _with_error(arrays, "structure_factor/values").items()}
    axes = np.flatnonzero(np.ptp(wavevectors, axis=0))
    q, totals = wavevectors[:, axes], sums["values"]
    side = 1 + np.argmax(np.diff(q[:, -1], append=-np.inf) <= 0)
    size = side ** len(axes)
    through = q[totals[:size].argmax(), 2:]
    # Of the equal peaks, the nearest to the origin, and on its positive side.
    peaks = q[totals >= totals.max() - 1e-9 * abs(totals.max())]
    peak = peaks[np.argmin(np.linalg.norm(peaks, axis=1) - 1e-3 * peaks.sum(1))]
    shown = np.flatnonzero(np.isclose(q[:, 2:], through).all(1))
    return {
        "axes": axes,
        "plane": through.tolist(),
        "lines": [np.unique(q[:size, k]).tolist() for k in range(min(len(axes), 2))],
        "others": q[shown[shown >= size], :2],
        "peak": [*peak, totals.max()],
    } | {key: one[shown] for key, one in sums.items()}


def _with_error(arrays: Arrays, name: str) -> dict[str, np.ndarray]:
    both = {"values": arrays[name], "errors": arrays.get(f"{name}_error")}
    return {key: array for key, array in both.items() if array is not None}
