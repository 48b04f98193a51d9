"""An experiment's folder: its results as CSV and HDF5, and notes for a later run."""

import csv
import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hzlib.errors import HzlibError
from hzlib.store.atomic import written_aside
from hzlib.store.hdf5 import creating, reading
from hzlib.store.records import CAMPAIGN
from hzlib.store.results import Result, load_results, save_results, spreadsheet_text

VERSION = 1
# The rest of a result's row stands beside each of its points in the CSV.
_NOT_IN_CSV = ("experiment", "question", "seconds", "warnings", "sweep", "ensemble", "stepped")


class SavedNotes:
    """An array for each name, in a file of its own. One that is lost is merely computed again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, name: str, /) -> Any:
        with suppress(HzlibError), reading(self._path(name), "note", VERSION) as file:
            return file["values"][()]
        return None

    def __setitem__(self, name: str, values: np.ndarray, /) -> None:
        with suppress(HzlibError), creating(self._path(name), "note", VERSION) as file:
            file.create_dataset("values", data=values, fletcher32=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.h5"


class ExperimentFolder:
    """`<parent>/thermal/` holds thermal.csv and thermal.h5, and likewise for the others."""

    def __init__(self, parent: Path, name: str) -> None:
        self.path = parent / name
        self.table, self.results = self.path / f"{name}.csv", self.path / f"{name}.h5"
        self.page, self.notes = self.path / "index.html", self.path / "notes"

    def claim(self) -> None:
        """Refuse, before any work, a folder that cannot be written or that would lose a file."""
        if (self.path.parent / CAMPAIGN).exists():
            raise HzlibError(
                f"out: {self.path.parent} is a campaign's folder. Choose another, or add the "
                f"section `{self.path.name}` to the campaign."
            )
        if foreign := self.foreign_file():
            raise HzlibError(
                f"out: hzlib did not write {foreign}, and will not replace it. "
                "Move it, or choose another folder."
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise HzlibError(
                f"out: cannot make the folder {self.path} ({error.strerror}). Choose another."
            ) from None
        if not os.access(self.path, os.W_OK):
            raise HzlibError(f"out: {self.path} is not writable. Choose another folder.")

    def foreign_file(self) -> Path | None:
        """The HDF5 file is written first, so without one of ours the others are not ours."""
        with suppress(HzlibError):
            if any("experiment" in result.row for result in load_results(self.results)):
                return None
        return next(filter(os.path.lexists, [self.results, self.table, self.page]), None)

    def joined(self, new: Result) -> list[Result]:
        """The results that are here, with one that may answer the same `question` as well."""
        kept = load_results(self.results) if self.results.exists() else []
        by_question = {result.row.get("question", k): result for k, result in enumerate(kept)}
        before = by_question.get(new.row["question"])
        if before is None or _merit(new) >= _merit(before):
            by_question[new.row["question"]] = new
        return list(by_question.values())

    def write(self, results: Sequence[Result], settings: Mapping[str, Any]) -> None:
        save_results(self.results, results, {"config": json.dumps(settings, default=str)})
        rows = [
            {"result": index} | _beside(result.row) | point
            for index, result in enumerate(results)
            for point in list(table_rows(result)) or [{}]
        ]
        columns = list(dict.fromkeys(name for row in rows for name in row))
        with (
            written_aside(self.table) as aside,
            aside.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(map(spreadsheet_text, columns))
            writer.writerows([row.get(name) for name in columns] for row in rows)


def _merit(result: Result) -> tuple[int, float]:
    """More values, and then smaller errors."""
    errors = [own.ravel() for name, own in result.arrays.items() if name.endswith("_error")]
    joined = np.concatenate([np.zeros(0), *errors])
    return int(np.isfinite(joined).sum()), -float(np.nansum(joined))


def _beside(row: Mapping[str, Any]) -> dict[str, Any]:
    cells = {name: one for name, one in row.items() if one is not None and name not in _NOT_IN_CSV}
    return {
        name: spreadsheet_text(one) if isinstance(one, str) else one for name, one in cells.items()
    }


def table_rows(result: Result) -> Iterator[dict[str, Any]]:
    """One for each field, temperature, or q and ω. A value that is withheld is None."""
    arrays = {name: array for name, array in result.arrays.items() if "/" not in name}
    if "omega" in arrays:
        q, omega = arrays["q"], arrays["omega"]
        columns = {
            f"q{axis}": own.repeat(len(omega)) for axis, own in zip("xyz", q.T, strict=False)
        }
        columns["omega"] = np.tile(omega, len(q))
        for index, axis in enumerate("xyz"):
            for suffix in "", "_error":
                own = arrays[f"structure_factor{suffix}"][..., index]
                columns[f"structure_factor_{axis}{axis}{suffix}"] = own.ravel()
        arrays = columns | {"sum_rule": arrays["sum_rule"].repeat(len(omega))}
    # A file lists its arrays by name, and a table starts with what is varied.
    arrays = dict(sorted(arrays.items(), key=lambda one: one[0] not in ("temperatures", "fields")))
    for cells in zip(*(array.tolist() for array in arrays.values()), strict=True):
        yield {name: None if np.isnan(x) else x for name, x in zip(arrays, cells, strict=True)}
