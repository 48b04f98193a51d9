"""A family's training, through the loop and the `Journal` of the general model."""

import dataclasses
import hashlib
import logging
import time
from collections.abc import Iterator
from typing import Any

import jax
from jax.sharding import Mesh

from hzlib.family.model import FamilyModel
from hzlib.family.step import Moments, Stepper, at_rest
from hzlib.optim.sharding import placed, replicated
from hzlib.train.interrupts import Termination
from hzlib.train.loop import Report
from hzlib.train.state import TrainState
from hzlib.train.trainer import Journal, follow

log = logging.getLogger(__name__)


class FamilyTrainer:
    """The step from a start, and the optimiser's state as a `Journal` wants it."""

    def __init__(self, start: FamilyModel, samples: int, seed: int, mesh: Mesh) -> None:
        self._start, self._mesh, self._tag = start, mesh, start.layout.sweep.tag
        self._stepper = Stepper(start.layout, samples, seed, mesh)
        self.template = jax.tree.map(
            lambda like: jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=replicated(mesh)),
            at_rest(start),
        )
        sweep, leaves = start.layout.sweep, b"".join(one.tobytes() for one in start.tensors)
        self.identity: dict[str, Any] = {
            "seed": seed,
            "samples": samples,
            "bond_dimension": start.bond_dimension,
            "corners": [corner.fingerprint for corner in sweep.corners],
            "branches": [(one.sector.numbers, one.ranges) for one in start.layout.branches],
            "start": hashlib.sha256(leaves).hexdigest()[:16],
        }
        """What a run that goes on from a checkpoint must have in common with it."""

    def prepared(self, model: FamilyModel) -> FamilyModel:
        return placed(dataclasses.replace(model, layout=self._start.layout), replicated(self._mesh))

    def init(self, model: FamilyModel) -> Moments:
        return placed(at_rest(jax.device_get(model)), replicated(self._mesh))

    def fit(self, run: Journal, steps: int, checkpoint_every: int) -> FamilyModel:
        """The model after `steps` steps. On SIGTERM it saves and exits."""
        remedy = "Choose another `train.family.bond_dimension` or `seed`, or more samples."
        with Termination() as termination:
            state = run.start(self, lambda: self._start)
            if run.group.rank == 0:
                log.info(
                    "Training %s from step %d to %d, on %d %s device(s) in %d process(es)",
                    *(self._tag, state.step, steps, self._mesh.size),
                    *(jax.default_backend(), run.group.size),
                )
            reports = self.steps(state)
            state = follow(reports, state, run, termination, steps, checkpoint_every, remedy)
        return jax.device_get(state.network)

    def steps(self, state: TrainState) -> Iterator[Report]:
        """Step after step, with a row for each anchor."""
        layout = self._start.layout
        labels = [layout.sweep.label(place) for place in layout.anchors]
        while True:
            started = time.perf_counter()
            model, moments, found = self._stepper(state.network, state.optimizer, state.step)
            seconds = time.perf_counter() - started
            walltime, skipped = state.walltime + seconds, int(not found.finite)
            rows: list[dict[str, Any]] = [
                {
                    "step": state.step,
                    "system": labels[k],
                    "energy": system.offset + system.scale * float(found.energy[k]),
                    "energy_std": system.scale * float(found.variance[k]) ** 0.5,
                    "step_walltime": round(seconds, 5),
                    "walltime": round(walltime, 5),
                    "n_sites": system.n_sites,
                    "branch": int(layout.owners[k]),
                    "skipped": skipped,
                }
                for k, system in enumerate(self._stepper.systems)
            ]
            in_a_row = skipped * (state.skipped + 1)
            state = TrainState(state.step + 1, model, moments, in_a_row, walltime)
            yield Report(state, rows, {})
