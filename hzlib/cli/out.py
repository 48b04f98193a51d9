"""What the commands share of `--out`: rows are saved as they come, and never cost an answer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hzlib.cli.common import warn
from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError, WriteError
from hzlib.model.weights import PRETRAINED
from hzlib.report.write import write_report
from hzlib.solver.solve import Request
from hzlib.store.digests import file_digest
from hzlib.store.lock import exclusive
from hzlib.store.refinements import Lineages, course
from hzlib.store.results import Result
from hzlib.store.solves import SolveFolder
from hzlib.store.states import AnyState, save_state
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.lines import firsts


class Out:
    """Make it before solving, `add` each result, and `finish` once the answers are printed."""

    def __init__(self, path: Path) -> None:
        self.folder = SolveFolder(path)
        self.folder.claim()
        self._error: HzlibError | None = None

    def add(
        self, system: Hamiltonian, question: str, result: Result, state: Path | None = None
    ) -> None:
        """See `SolveFolder.add`. A failure is raised by `finish`."""
        try:
            self.folder.add(system, question, result, state)
            if state is not None and not state.exists() and not result.row.get("error"):
                raise HzlibError(
                    f"{state}: the state could not be written. Free some space, and run again."
                )
        except HzlibError as error:
            self._error = self._error or error

    def finish(self, settings: Mapping[str, Any], seed: int = 0) -> None:
        """Write the report, with the rows of this run and of all the others."""
        if self._error:
            raise self._error
        with exclusive(self.folder.path, quiet=True):
            rows = self.folder.rows()
            write_report(
                self.folder.report,
                (row.result for row in rows),
                systems=[row.system for row in rows],
                settings=settings,
                seed=seed,
            )
        warn(f"The report is in {self.folder.report}")


class SolveOut(Out):
    """With the states of `hzlib solve`, from which a later run goes on."""

    def __init__(
        self, path: Path, systems: Sequence[Hamiltonian], request: Request, model: Path | None
    ) -> None:
        super().__init__(path)
        self._systems, self._settings = systems, request.refinement
        self._firsts = firsts(systems, self._settings.along)
        weights = file_digest(model or PRETRAINED)
        self.lineages = Lineages.opened(self.folder.states, weights, request.seed, self._settings)
        # Results of another model are other results.
        self._question = course(self._settings) + (weights if model else "")

    def add_solved(self, row: int, result: Result) -> None:
        system = self._systems[row]
        saved = self.lineages(system, self._systems[self._firsts[row]])
        self.add(system, self._question, result, saved.path(self._settings))


class ExactOut(Out):
    """With the states of `hzlib exact`."""

    def __init__(self, path: Path, settings: FinetuneSettings) -> None:
        super().__init__(path)
        self._question = f"exact.{course(settings)}"

    def add_exact(self, system: Hamiltonian, state: AnyState, result: Result) -> None:
        path = self.folder.states / f"{system.fingerprint}.{self._question}.h5"
        with suppress(WriteError):  # `add` finds the file missing
            save_state(path, state, system)
        self.add(system, self._question, result, path)
