"""Checkpoints of a training run. Each is complete once its manifest is there, and two are kept."""

import json
import logging
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from jaxtyping import PyTree

from hzlib.errors import HzlibError
from hzlib.store.checksums import Checksum, Checksums, checksum_problem
from hzlib.store.digests import digest, file_digest
from hzlib.store.metrics import METRICS
from hzlib.store.parking import WALKERS
from hzlib.store.pieces import assemble, write_share
from hzlib.store.records import check_format, write_record
from hzlib.train.processes import ProcessGroup

log = logging.getLogger(__name__)

KIND, VERSION = "checkpoint", 2
MANIFEST, MODEL = "manifest.json", "model.eqx"
_NAMED_DIFFERENCES = 6


class Checkpoint(NamedTuple):
    """A manifest: all that is needed to go on after `step` steps."""

    step: int
    identity: dict[str, Any]  # what a run that goes on from here must have in common with it
    progress: dict[str, Any]
    files: Checksums
    pieces: dict[str, list[str]]  # of the optimiser's state, in each file


class Checkpoints:
    """The checkpoints in one run's folder. All processes of the group call each method together."""

    def __init__(self, folder: Path, group: ProcessGroup, identity: Mapping[str, Any]) -> None:
        self.folder, self._group = folder, group
        self._identity = json.loads(json.dumps(identity))

    def newest(self) -> Checkpoint | None:
        """The last sound checkpoint, or None for a new run. Changes nothing on disk."""
        problems: list[str] = []
        for step in reversed(self._group.first(self._steps)):
            checkpoint, problem = self._checked(step)
            if checkpoint:
                for warning in problems * (self._group.rank == 0):
                    log.warning("%s. Going back to the checkpoint of step %d.", warning, step)
                return checkpoint
            # At step 0 there is no work to lose.
            if step or problems:
                problems.append(f"{self._place(step)} is damaged or incomplete: {problem}")
        if problems:
            raise HzlibError(
                f"No checkpoint can be resumed. {'. '.join(problems)}. Restore the files, or move "
                f"{self.folder} away to start anew; `train.init` can take a {MODEL} from it."
            )
        return None

    def changes(self) -> tuple[int, str] | None:
        """The last step of this folder's run, and how ours differs. One process may call it."""
        for step in reversed(self._steps()):
            if content := self._manifest(step):
                return step, _listed(_differences(content["identity"], self._identity))
        return None

    def model_path(self, step: int) -> Path:
        return self._place(step) / MODEL

    def optimizer_state(self, checkpoint: Checkpoint, template: PyTree) -> PyTree:
        """The optimiser's state, split as `template` says, whatever split it was saved in."""
        rank, files = self._group.rank, checkpoint.files
        own_last = sorted(checkpoint.pieces.items(), key=lambda one: files[one[0]].writer == rank)
        return assemble(self.folder, dict(own_last), template)

    def save(
        self,
        step: int,
        progress: Mapping[str, Any],
        write_model: Callable[[Path], None],
        optimizer_state: PyTree,
        flush_rest: Callable[[], Checksums],
    ) -> None:
        """Each process writes its share; `flush_rest` writes and lists its walkers and metrics."""
        rank, place = self._group.rank, self._place(step).name

        def write_own() -> tuple[Checksums, dict[str, list[str]]]:
            name = f"{place}/optimizer-{rank}.eqx"
            pieces = write_share(self.folder / name, optimizer_state)
            files = flush_rest() | {name: Checksum(file_digest(self.folder / name), rank)}
            if rank == 0:
                write_model(self.model_path(step))
                files[f"{place}/{MODEL}"] = Checksum(file_digest(self.model_path(step)), 0)
            return files, {name: pieces}

        def commit() -> None:
            files = {name: checksum for share, _ in shares for name, checksum in share.items()}
            pieces = {name: members for _, share in shares for name, members in share.items()}
            content = Checkpoint(step, self._identity, dict(progress), files, pieces)._asdict()
            content["checksum"] = digest(VERSION, content)
            write_record(self._place(step) / MANIFEST, KIND, VERSION, content)
            self._prune(step)

        shares = self._group.each(write_own)
        self._group.first(commit)

    def rewind(self, step: int) -> None:
        """Remove what was written after the checkpoint at `step`, from which the run goes on."""
        self._group.first(lambda: self._prune(step))

    def _checked(self, step: int) -> tuple[Checkpoint | None, str | None]:
        if (content := self._group.first(lambda: self._manifest(step))) is None:
            return None, f"{MANIFEST} is missing or fails its checksum"
        files = {name: Checksum(*checksum) for name, checksum in content.pop("files").items()}
        checkpoint = Checkpoint(**content, files=files)
        if listed := _listed(_differences(checkpoint.identity, self._identity)):
            raise HzlibError(
                f"{self._place(step)} belongs to another run: {listed}. Put those settings back, "
                f"or choose another outdir; `train.init: {self.model_path(step)}` takes only the "
                "weights."
            )

        def check_share() -> str | None:
            rank, size = self._group.rank, self._group.size
            share = (
                (name, checksum)
                for name, checksum in files.items()
                if checksum.writer % size == rank
            )
            return next(
                filter(None, (checksum_problem(self.folder, *file) for file in share)), None
            )

        problem = next(filter(None, self._group.each(check_share)), None)
        return (None if problem else checkpoint), problem

    def _manifest(self, step: int) -> dict[str, Any] | None:
        path = self._place(step) / MANIFEST
        try:
            content = json.loads(path.read_bytes())
            header = {key: content.pop(key) for key in ("format", "version", "checksum")}
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return None
        # The checksum covers the version, which tells damage from the work of another hzlib.
        if header["checksum"] != digest(header["version"], content):
            return None
        check_format(path, {**header, "format": f"hzlib {KIND}"}, KIND, VERSION)
        return content

    def _prune(self, newest: int) -> None:
        steps = self._steps()
        manifests = ((step, self._manifest(step)) for step in reversed(steps) if step <= newest)
        kept = dict([(step, content) for step, content in manifests if content][:2])
        for step in steps:
            if step not in kept:
                (self._place(step) / MANIFEST).unlink(missing_ok=True)
                shutil.rmtree(self._place(step))
        needed = {name for content in kept.values() for name in content["files"]}
        for part in WALKERS, METRICS:
            for path in (self.folder / part).glob("*"):
                if f"{part}/{path.name}" not in needed:
                    path.unlink()

    def _steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d{9})", path.name) for path in self.folder.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    def _place(self, step: int) -> Path:
        return self.folder / f"step-{step:09d}"


def _listed(differences: Iterator[str]) -> str:
    named = list(islice(differences, _NAMED_DIFFERENCES))
    more = sum(1 for _ in differences)
    return "; ".join([*named, f"and {more} more"] if more else named)


def _differences(saved: Any, wanted: Any, name: str = "") -> Iterator[str]:
    if isinstance(saved, dict) and isinstance(wanted, dict):
        for key in wanted | saved:
            inner = f"{name}.{key}" if name else key
            yield from _differences(saved.get(key, "absent"), wanted.get(key, "absent"), inner)
    elif saved != wanted:
        yield f"{name} was {saved} and is now {wanted}"
