"""metrics.csv: written as training goes, and rebuilt from a checkpoint when it resumes."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hzlib.errors import HzlibError
from hzlib.store.atomic import written_aside
from hzlib.store.checksums import Checksum, Checksums
from hzlib.store.digests import file_digest
from hzlib.store.records import read_record, write_record
from hzlib.store.results import spreadsheet_text
from hzlib.train.verdict import Verdict

METRICS = "metrics"
_OUTCOME, _KIND, _VERSION = "outcome.json", "training outcome", 1
COLUMNS = "step", "system", "energy", "energy_std", "step_walltime", "walltime"
Row = Mapping[str, Any]


class MetricsLog:
    """Each checkpoint saves the rows since the last one, so `path` itself may be lost or torn."""

    def __init__(self, path: Path, folder: Path, files: Checksums | None = None) -> None:
        """Write the rows of the checkpoint that lists `files`, and no others, to `path`."""
        self._path, self._folder = path, folder
        self._parts = {
            k: checksum for k, checksum in (files or {}).items() if k.startswith(f"{METRICS}/")
        }
        self._recent: list[Row] = []
        self._columns = dict.fromkeys(COLUMNS)
        if self._parts:
            self._columns = dict.fromkeys(next(self._read(max(self._parts))))
        self._rebuild()

    def append(self, rows: Sequence[Row]) -> None:
        rows = [{**row, "system": spreadsheet_text(row["system"])} for row in rows]
        self._recent += rows
        if new := {key: None for row in rows for key in row if key not in self._columns}:
            self._columns |= new
            self._rebuild()
            return
        with self._path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self._columns).writerows(rows)

    def flush(self, step: int) -> Checksums:
        """The files that the checkpoint at `step` needs."""
        if self._recent:
            name = f"{METRICS}/{step:09d}.csv"
            write_metrics(self._folder / name, self._columns, self._recent)
            self._parts[name] = Checksum(file_digest(self._folder / name), 0)
            self._recent.clear()
        return dict(self._parts)

    def _rebuild(self) -> None:
        saved = (row for name in sorted(self._parts) for row in self._read(name))
        write_metrics(self._path, self._columns, saved, self._recent)

    def _read(self, name: str) -> Iterator[Row]:
        with (self._folder / name).open(newline="", encoding="utf-8") as file:
            yield from csv.DictReader(file)


def write_outcome(metrics: Path, verdict: Verdict) -> None:
    """Beside the finished run's metrics, with its checkpoint's path counted from the `outdir`."""
    checkpoint = os.path.relpath(verdict.checkpoint, metrics.parent.parent)
    content = verdict._replace(checkpoint=checkpoint)._asdict()
    write_record(
        metrics.with_name(_OUTCOME), _KIND, _VERSION, content | {"metrics": file_digest(metrics)}
    )


def read_outcome(metrics: Path) -> Verdict | None:
    """None unless the run that wrote these metrics has finished."""
    try:
        content = read_record(metrics.with_name(_OUTCOME), _KIND, _VERSION)
        return Verdict(**content) if content.pop("metrics") == file_digest(metrics) else None
    except (HzlibError, OSError):
        return None


def write_metrics(path: Path, columns: Iterable[str] = COLUMNS, *parts: Iterable[Row]) -> None:
    """A whole table: the header, then the rows of each part."""
    with written_aside(path) as aside, aside.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(columns))
        writer.writeheader()
        for rows in parts:
            writer.writerows(rows)
