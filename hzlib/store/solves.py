"""The folder of `--out`. Each run adds its rows, and the report is made from all of them.

`rows/<key>.h5` is one result, with its Hamiltonian and the name of its file in `states/`.
"""

import dataclasses
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.store.digests import digest
from hzlib.store.hdf5 import reading
from hzlib.store.lock import exclusive
from hzlib.store.records import CAMPAIGN
from hzlib.store.refinements import adopt_format_1, course
from hzlib.store.results import VERSION, Result, load_results, save_results
from hzlib.systems.formats.native import from_native, to_native
from hzlib.systems.hamiltonian import Hamiltonian

# What the start of each file holds if hzlib wrote it.
_SIGNATURES = {"summary.csv": b"tag,n_sites,energy,", "index.html": b"hzlib"}


@dataclasses.dataclass(frozen=True)
class Row:
    """Where one result stands. A row that was made before `rows/` existed has no `system`."""

    path: Path
    added: int  # nanoseconds; the summary is in this order
    system: Hamiltonian | None
    state: Path | None

    @property
    def result(self) -> Result:
        return load_results(self.path)[0]


class SolveFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report, self.states, self._rows = path / "report", path / "states", path / "rows"

    def claim(self) -> None:
        """Refuse, before any work, a folder that cannot be written or that would lose a file."""
        if (self.path / CAMPAIGN).exists():
            raise HzlibError(
                f"--out: {self.path} is a campaign's folder, whose report would be replaced. "
                "Choose another folder, or add the systems to the campaign."
            )
        for path in filter(_is_foreign, [*self._report_files(), *self._rows.glob("*.h5")]):
            raise HzlibError(
                f"--out: hzlib did not write {path}, and will not replace it. "
                "Move it, or choose another folder."
            )
        if (self.report / "results.h5").exists():
            with exclusive(self.path, quiet=True):
                self._split_report()
        for folder in self.path, self.report, self.states, self._rows:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise HzlibError(
                    f"--out: cannot make the folder {folder} ({error.strerror}). Choose another."
                ) from None
            if not os.access(folder, os.W_OK):
                raise HzlibError(f"--out: {folder} is not writable. Choose another folder.")

    def add(self, system: Hamiltonian, question: str, result: Result, state: Path | None) -> None:
        """Keep a result. It joins the row of the same system and `question`, if there is one.

        `question` names the settings that tell two results apart, which a time budget does not.
        """
        path = self._row_path(system.tag, system.fingerprint, question)
        with exclusive(self.path, quiet=True):
            before = self._row(path) if path.exists() else None
            attributes = {
                "added": before.added if before else time.time_ns(),
                "state": state.name if state else "",
            }
            result = _joined(before.result, result) if before else result
            save_results(path, [result], attributes, {"system": json.dumps(to_native(system))})

    def rows(self) -> list[Row]:
        """In the order in which they were first added."""
        return sorted(map(self._row, self._rows.glob("*.h5")), key=lambda row: row.added)

    def _row_path(self, *identity: Any) -> Path:
        return self._rows / f"{digest(*identity)}.h5"

    def _row(self, path: Path) -> Row:
        with reading(path, "results", VERSION) as file:
            system = from_native(json.loads(file["system"][()])) if "system" in file else None
            state = self.states / file.attrs["state"] if file.attrs["state"] else None
            return Row(path, int(file.attrs["added"]), system, state)

    def _report_files(self) -> Iterator[Path]:
        return filter(Path.exists, (self.report / name for name in ("results.h5", *_SIGNATURES)))

    def _split_report(self) -> None:
        """Give each row of a report that has no `rows/` a file of its own."""
        if self._rows.exists():
            return
        results, aside = self.report / "results.h5", self.path / ".rows.part"
        aside.mkdir(exist_ok=True)
        question = course(
            FinetuneSettings(**json.loads(_attributes(results)["config"])["finetune"])
        )
        states = adopt_format_1(self.states)
        for number, result in enumerate(load_results(results)):
            name, fingerprint = states.get(result.row["seconds"], ("", number))
            path = aside / self._row_path(result.row["tag"], fingerprint, question).name
            save_results(path, [result], {"added": number, "state": name})
        aside.rename(self._rows)


def _joined(before: Result, new: Result) -> Result:
    """The result of the lower state; of one state, all that either run has measured."""
    old, energy = before.row.get("energy"), new.row.get("energy")
    if new.row.get("error") and not before.row.get("error"):
        return before
    if old is not None and energy is not None and abs(energy - old) > 1e-10 * abs(old):
        # A run that went on from the earlier state has more seconds, and may be sampled.
        further = (new.row.get("seconds") or 0) >= (before.row.get("seconds") or 0)
        return new if energy < old or further else before
    given = {name: value for name, value in new.row.items() if value is not None}
    kept = {name: value for name, value in before.row.items() if name != "error"}
    return Result(kept | given, before.arrays | new.arrays)


def _attributes(path: Path) -> dict[str, Any]:
    with reading(path, "results", VERSION) as file:
        return dict(file.attrs)


def _is_foreign(path: Path) -> bool:
    try:
        if path.suffix == ".h5":
            return not _attributes(path)
        with path.open("rb") as file:
            signed = _SIGNATURES[path.name] in file.read(4096)
    except (HzlibError, OSError):
        return True
    return not (signed and path.with_name("results.h5").exists())
