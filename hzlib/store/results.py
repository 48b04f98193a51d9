"""What is known about a solved system, and the file that holds it: results.h5."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hzlib.store.hdf5 import creating, reading
from hzlib.systems.hamiltonian import Hamiltonian

VERSION = 1
FORMULA_STARTS = ("=", "+", "-", "@")
_NESTED = ("levels", "expectations", "expectations_error")  # stored as JSON
COLUMNS = (
    "tag",
    "n_sites",
    "energy",
    "energy_error",
    "energy_per_site",
    "model_energy",
    "mc_energy",
    "mc_error",
    "tau",
    "r_hat",
    "variance",
    "v_score",
    "reference_energy",
    "relative_gap",
    "bond_dimension",
    "seconds",
    "converged",
    "warnings",
)


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """A row of the summary, and the arrays that do not fit in one.

    The row holds None (empty), truth values, numbers, text, and short lists of numbers;
    `warnings` is a list of sentences. A slash in an array's name makes a subgroup.
    """

    row: dict[str, Any]
    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def with_columns(self, columns: dict[str, Any]) -> "Result":
        """The result with these columns; their warnings join its own."""
        warnings = [*self.row["warnings"], *columns.get("warnings", ())]
        return Result(self.row | columns | {"warnings": warnings}, self.arrays)


def describe(system: Hamiltonian) -> dict[str, Any]:
    """The columns that say which system a row is about."""
    labels = {name: getattr(system, name) for name in ("category", "units", "sweep", "ensemble")}
    given = {name: text for name, text in labels.items() if text}
    row = {"tag": system.tag, "n_sites": system.n_sites, **given}
    # A parameter may have any name, that of a column too.
    taken = {*COLUMNS, *labels, "error"}
    for name, value in system.parameters.items():
        row[f"parameter_{name}" if name in taken else name] = value
    return row


def failure(system: Hamiltonian, reason: str) -> Result:
    """The result of a system that could not be solved."""
    warnings = [*system.warnings, reason]
    return Result({**describe(system), "converged": False, "warnings": warnings, "error": reason})


def save_results(
    path: Path,
    results: Iterable[Result],
    attributes: Mapping[str, Any] | None = None,
    texts: Mapping[str, str] | None = None,
) -> None:
    """Write a group `systems/<id>` for each result, and `attributes` and `texts` at the root."""
    with creating(path, "results", VERSION) as file:
        file.attrs.update(attributes or {})
        file.update(texts or {})
        systems = file.create_group("systems", track_order=True)
        for index, result in enumerate(results):
            # Tags are users' text and may hold slashes, so groups are numbered instead.
            group = systems.create_group(f"{index:05d}", track_order=True)
            for name, value in (dict.fromkeys(COLUMNS) | result.row).items():
                group.attrs[name] = _to_attribute(name, value)
            for name, array in result.arrays.items():
                group.create_dataset(name, data=array)


def load_results(path: Path) -> list[Result]:
    """The results in a file, in the order in which they were saved."""
    with reading(path, "results", VERSION) as file:
        return [_read_result(group) for group in file["systems"].values()]


def _read_result(group: h5py.Group) -> Result:
    arrays = {}

    def collect(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset):
            arrays[name] = item[()]

    group.visititems(collect)
    return Result({name: _from_attribute(name, item) for name, item in group.attrs.items()}, arrays)


def _to_attribute(name: str, value: Any) -> Any:
    if name == "warnings":
        return "\n".join(" ".join(storable(warning).split()) for warning in value or ())
    if value is None:
        return math.nan
    if isinstance(value, str):
        return storable(value)
    if name == "degeneracy" and value > 2**62:
        return float(value) if value < 1e308 else math.inf
    return value if np.asarray(value).dtype.kind in "biufc" else json.dumps(value, default=str)


def _from_attribute(name: str, stored: Any) -> Any:
    if name == "warnings":
        return stored.splitlines()
    if name in _NESTED and isinstance(stored, str) and stored.startswith(("[{", "{")):
        return json.loads(stored)
    value = stored if isinstance(stored, str) else np.asarray(stored).tolist()
    return None if isinstance(value, float) and math.isnan(value) else value


def storable(text: str) -> str:
    """HDF5 takes neither NUL nor lone surrogates, which are written as escapes."""
    return text.replace("\0", "\\x00").encode("utf-8", "backslashreplace").decode()


def spreadsheet_text(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would take it for a formula."""
    return storable(f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text)
