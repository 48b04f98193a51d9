"""The files of one training run: its checkpoints, parked walkers and metrics."""

import contextlib
import io
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hzlib.errors import HzlibError
from hzlib.store.checkpoint import Checkpoint, Checkpoints
from hzlib.store.checksums import Checksums, write_arrays
from hzlib.store.lock import exclusive
from hzlib.store.metrics import MetricsLog, write_outcome
from hzlib.store.models import load_model, save_model
from hzlib.store.parking import Parking
from hzlib.train.draws import Draw
from hzlib.train.loop import Report
from hzlib.train.processes import ProcessGroup
from hzlib.train.state import TrainState
from hzlib.train.trainer import Learner
from hzlib.train.verdict import Verdict
from hzlib.train.walkers import Parked

log = logging.getLogger(__name__)


class ModelFiles(NamedTuple):
    """How a checkpoint's model is read and written."""

    load: Callable[[Path], Any]
    save: Callable[[Any, Path], None]


_GENERAL = ModelFiles(load_model, save_model)


@contextlib.contextmanager
def opened_run(
    folder: Path,
    metrics: Path,
    group: ProcessGroup,
    identity: Mapping[str, Any],
    steps: int,
    models: ModelFiles = _GENERAL,
) -> Iterator["Run"]:
    """The run in `folder`, which no other job may write meanwhile."""
    with contextlib.ExitStack() as stack:
        group.first(lambda: stack.enter_context(exclusive(folder)))
        run = Run(folder, metrics, group, identity, steps, models)
        yield stack.enter_context(contextlib.closing(run))


class Run:
    """A trainer's `Journal` on disk. Each process touches only its own files."""

    parking: Parking
    metrics: MetricsLog | None = None  # process 0 keeps it

    def __init__(
        self,
        folder: Path,
        metrics: Path,
        group: ProcessGroup,
        identity: Mapping[str, Any],
        steps: int,
        models: ModelFiles = _GENERAL,
    ) -> None:
        """Find the checkpoint to go on from, in a run that is to have `steps` steps."""
        self.group, self.saving_seconds, self._metrics_path = group, 0.0, metrics
        self._checkpoints, self._models = Checkpoints(folder, group, identity), models
        self._found: Checkpoint | None = self._checkpoints.newest()
        if self._found and self._found.step > steps:
            log.warning(
                "%s is already at step %d. It is kept, and a run of %d steps is made beside it.",
                *(folder, self._found.step, steps),
            )
            self._checkpoints = Checkpoints(folder / f"until-{steps}", group, identity)
            self._found = self._checkpoints.newest()
        elif not self._found and group.rank == 0:
            _mention_predecessor(folder, identity)
        self._saved = self._found.step if self._found else -1

    @property
    def saved_model(self) -> Path:
        """The weights of the last checkpoint."""
        return self._checkpoints.model_path(self._saved)

    def start(self, learner: Learner, first_model: Callable[[], Any]) -> TrainState:
        """The saved state on the devices present, or else a new one."""
        found, checkpoints = self._found, self._checkpoints
        stored = self._models.load(checkpoints.model_path(found.step)) if found else first_model()
        network = learner.prepared(stored)
        if found:
            moments = checkpoints.optimizer_state(found, learner.template)
            state = TrainState(found.step, network, moments, **found.progress)
        else:
            state = TrainState(0, network, learner.init(network))

        def open_files() -> None:
            folder, files = checkpoints.folder, found.files if found else None
            folder.mkdir(parents=True, exist_ok=True)
            self.parking = Parking(folder, self.group, state.step, files)
            if self.group.rank == 0:
                self.metrics = MetricsLog(self._metrics_path, folder, files)

        checkpoints.rewind(self._saved)
        self.group.each(open_files)
        # At step 0 too: it shows at once that saving works, and is there to fall back on.
        self.save(state)
        return state

    def close(self) -> None:
        if hasattr(self, "parking"):
            self.parking.close()

    def walkers(
        self, draws: Sequence[Draw], unvisited: Callable[[Draw], Parked | None]
    ) -> list[Parked | None]:
        """Each draw's walkers, read by the process that owns them and handed to all."""

        def own(draw: Draw) -> Parked:
            if draw.shard is None or not self.parking.owns(draw.index):
                return {}
            return self.parking.get(draw.index) or unvisited(draw) or {}

        if self.group.size == 1:
            return [own(draw) or None for draw in draws]

        def packed() -> bytes:
            arrays = {f"{at}/{k}": x for at, draw in enumerate(draws) for k, x in own(draw).items()}
            write_arrays(buffer := io.BytesIO(), arrays)
            return buffer.getvalue()

        walkers: list[Parked] = [{} for _ in draws]
        for share in self.group.each_bytes(packed):
            for member, array in np.load(io.BytesIO(share)).items():
                at, _, name = member.partition("/")
                walkers[int(at)][name] = array
        return [one or None for one in walkers]

    def record(self, report: Report, stop: bool) -> bool:
        """Park a step's walkers and log its rows. Tells whether any process wishes to `stop`."""

        def write() -> bool:
            for index, walkers in report.walkers.items():
                self.parking.put(index, walkers)
            if self.metrics:
                self.metrics.append(report.rows)
            return stop

        return any(self.group.each(write))

    def save(self, state: TrainState) -> None:
        """Make a checkpoint, unless this step has one."""

        def flush_rest() -> Checksums:
            metrics = self.metrics.flush(state.step) if self.metrics else {}
            return self.parking.flush(state.step) | metrics

        if state.step != self._saved:
            started = time.perf_counter()
            progress = {"skipped": state.skipped, "walltime": state.walltime}
            write_model = partial(self._models.save, state.network)
            self._checkpoints.save(state.step, progress, write_model, state.optimizer, flush_rest)
            self._saved = state.step
            self.saving_seconds += time.perf_counter() - started

    def conclude(self, verdict: Verdict) -> None:
        write_outcome(self._metrics_path, verdict)


def _mention_predecessor(folder: Path, identity: Mapping[str, Any]) -> None:
    """A campaign gives other settings another folder. Say why training starts again."""
    # Another run's folder may be unreadable, or changing, and that must not stop this one.
    with contextlib.suppress(HzlibError, OSError):
        others = {place.parent for place in folder.parent.glob("*/step-*")} - {folder}
        last = max(others, key=lambda other: other.stat().st_mtime, default=None)
        if last and (found := Checkpoints(last, ProcessGroup(), identity).changes()):
            log.warning(
                "Training starts from step 0: %s. The earlier run is kept in %s, at step %d.",
                found[1] or "train.init, train.reuse_mcmc or the burn-in has changed",
                *(last, found[0]),
            )
