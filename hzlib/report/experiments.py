"""Magnetisation, thermodynamics and spectra: a section for each, with a row for each system."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hzlib.report.advice import grouped_warnings
from hzlib.report.encoding import as_json, packed, rounded
from hzlib.report.meanings import meanings
from hzlib.store.results import Result

# A map over q and ω keeps this many digits of its peak. Curves keep every digit.
_DIGITS = 7


def experiment_sections(
    results: Sequence[Result], settings: Mapping[str, Any], allowance: int
) -> list[dict[str, Any]]:
    """A system's arrays are left out if they outgrow its share of `allowance` bytes."""
    by_name: dict[str, list[Result]] = {}
    for result in results:
        by_name.setdefault(result.row["experiment"], []).append(result)
    share = allowance // max(len(results), 1)
    return [_section(name, members, settings, share) for name, members in by_name.items()]


def _section(
    name: str, results: Sequence[Result], settings: Mapping[str, Any], share: int
) -> dict[str, Any]:
    rows = [result.row for result in results]
    filled = (key for row in rows for key, value in row.items() if value is not None)
    columns = [key for key in dict.fromkeys(filled) if key != "experiment"]
    arrays = (packed(as_json(_drawn(result.arrays)).encode()) for result in results)
    return {
        "name": name,
        "columns": columns,
        "meanings": meanings(columns, ()),
        "rows": [[row.get(key) for key in columns] for row in rows],
        "warnings": grouped_warnings(rows, settings),
        "pictures": [text if len(text) <= share else None for text in arrays],
    }


def _drawn(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name: _map(array) if np.ndim(array) > 2 else array for name, array in arrays.items()}


def _map(values: np.ndarray) -> dict[str, Any]:
    peak = np.abs(values[np.isfinite(values)]).max(initial=0)
    return rounded(values, _DIGITS - math.ceil(math.log10(max(peak, 1e-200))))
