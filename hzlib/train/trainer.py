"""A training run from its settings to its weights. A `Journal` keeps what it makes."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jax.sharding import Mesh

from hzlib.config.training import ModelSettings, RouterSettings, SamplerSettings, TrainSettings
from hzlib.errors import HzlibError
from hzlib.model.network import Network
from hzlib.optim.optimizer import Optimizer
from hzlib.progress import with_bar
from hzlib.train.comparison import energy_change
from hzlib.train.draws import Draw, Pool
from hzlib.train.interrupts import EXIT_STATUS, Abandoned, Termination
from hzlib.train.loop import Report, as_type, training_steps
from hzlib.train.processes import ProcessGroup
from hzlib.train.progress import Progress
from hzlib.train.roles import parameter_roles
from hzlib.train.state import TrainState
from hzlib.train.step import Stepper
from hzlib.train.verdict import Verdict
from hzlib.train.walkers import Parked

log = logging.getLogger(__name__)

_MOST_SKIPS_IN_A_ROW = 5
# L-BFGS evaluates every system several times a step.
_MOST_FIXED_SYSTEMS = 64


class Learner(Protocol):
    """What a `Journal` needs to put a model and its optimiser's state on the devices."""

    template: Any  # the shapes and placement of that state

    def prepared(self, model: Any) -> Any:
        """A model from the host, as the steps take it."""

    def init(self, model: Any) -> Any:
        """The optimiser's state before the first step."""


class Journal(Protocol):
    """Where a run is kept. All processes of the group call each method together."""

    group: ProcessGroup
    saving_seconds: float

    @property
    def saved_model(self) -> object:
        """Where the last checkpoint's weights are, for messages."""

    def start(self, learner: Learner, first_model: Callable[[], Any]) -> TrainState:
        """The saved state on the devices present, or else a new one."""

    def walkers(
        self, draws: Sequence[Draw], unvisited: Callable[[Draw], Parked | None]
    ) -> list[Parked | None]:
        """The walkers that were last parked for each draw."""

    def record(self, report: Report, stop: bool) -> bool:
        """Keep a step's walkers and rows. Tells whether any process wishes to `stop`."""

    def save(self, state: TrainState) -> None:
        """Make a checkpoint."""

    def conclude(self, verdict: Verdict) -> None:
        """Keep what came of the run. Process 0 alone calls it."""


class Trainer:
    """The step, the optimiser and the batches that the settings ask for."""

    def __init__(
        self,
        pool: Pool,
        mesh: Mesh,
        *,
        seed: int,
        model: ModelSettings,
        router: RouterSettings,
        sampler: SamplerSettings,
        train: TrainSettings,
    ) -> None:
        name, self._pool, self._train = train.optimizer.name, pool, train
        self._batch = _fixed_batch(pool, train) if name == "lbfgs" else pool.batch
        self._stepper = Stepper(
            router=router,
            sampler=sampler,
            estimator=train.estimator,
            bond_dimension=train.bond_dimension,
            seed=seed,
            mesh=mesh,
            probing=name == "kfac",
            fixed_routes=name == "lbfgs",
        )
        dtype = train.optimizer.parameter_type
        like = Network(model.width, model.layers, rng=np.random.default_rng(0))
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, dtype), like)
        self._optimizer = Optimizer(
            train.optimizer_for_start, shapes, parameter_roles(shapes), mesh
        )
        self.identity: dict[str, Any] = {
            "seed": seed,
            "model": model.model_dump(),
            "router": router.model_dump(),
            "sampler": sampler.model_dump(),
            "pool": {"systems": len(pool), "digest": pool.digest},
            "train": train.model_dump(include={"batch", "bond_dimension", "estimator"})
            | {"optimizer": self._optimizer.record()},
        }
        """What a run that goes on from a checkpoint must have in common with it."""

    def fit(
        self,
        run: Journal,
        first_network: Callable[[], Network],
        burnt_in: Callable[[Draw], Parked | None],
    ) -> Network | None:
        """The weights after `train.steps` steps, in process 0. On SIGTERM it saves and exits.

        The pretrained weights stay if training has made them worse on the pool.
        """
        train, group = self._train, run.group

        def source(step: int) -> tuple[list[Draw], list[Parked | None]]:
            draws = self._batch(step)
            return draws, run.walkers(draws, burnt_in if train.estimator == "vmc" else _no_walkers)

        with Termination() as termination:
            state = run.start(self._optimizer, first_network)
            if group.rank == 0:
                _warn_of_odd_settings(train)
                log.info(
                    "Training with %s from step %d to %d, on %d %s device(s) in %d process(es)",
                    *(train.optimizer.name, state.step, train.steps, self._optimizer.mesh.size),
                    *(jax.default_backend(), group.size),
                )
            reports = training_steps(state, self._stepper, self._optimizer, source)
            remedy = (
                "Lower train.optimizer.learning_rate (for kfac, raise its damping), and check the "
                "systems that the warnings name. To keep what was learnt, set `train.init: {}`."
            )
            state = follow(
                reports, state, run, termination, train.steps, train.checkpoint_every, remedy
            )
        network = as_type(state.network, "float32")
        if group.rank:
            return None
        network = jax.device_get(network)
        verdict = Verdict(train.init, state.step, 0, None, True, str(run.saved_model))
        if train.init != "random":
            systems, change = energy_change(first := first_network(), network, self._pool)
            kept = change <= 0 or train.init != "pretrained"
            verdict = verdict._replace(systems=systems, change=change, kept=kept)
            _announce(verdict)
            network = network if kept else first
        run.conclude(verdict)
        return network


def _no_walkers(_: Draw) -> None:
    return None


def follow(
    reports: Iterator[Report],
    state: TrainState,
    run: Journal,
    termination: Termination,
    steps: int,
    checkpoint_every: int,
    remedy: str,
) -> TrainState:
    """Record and save the loop's steps until the last one.

    `remedy` is for steps that are not finite, with {} for the last checkpoint's model.
    """
    progress = Progress(steps)
    reports = with_bar(reports, "train", steps, state.step)
    stopping = any(run.group.each(lambda: termination.requested))
    while state.step < steps and not stopping:
        try:
            # Several processes cannot agree on a stop in the middle of a step.
            with termination.abandoning(run.group.size == 1):
                report = next(reports, None)
        except Abandoned:
            stopping = True
            break
        if report is None:
            log.info("L-BFGS has converged after %d steps: it finds no lower energy.", state.step)
            break
        state, stopping = report.state, run.record(report, termination.requested)
        if run.group.rank == 0:
            progress.note(report)
        if state.skipped >= _MOST_SKIPS_IN_A_ROW:
            raise HzlibError(
                f"Training stopped at step {state.step}: {state.skipped} steps in a row were not "
                f"finite. {remedy.format(run.saved_model)}"
            )
        if state.step % checkpoint_every == 0:
            run.save(state)
    run.save(state)
    if stopping and state.step < steps:
        log.warning("Stopped by SIGTERM and saved at step %d. Run again to go on.", state.step)
        raise SystemExit(EXIT_STATUS)
    if run.group.rank == 0:
        log.info("Trained for %.1f s; checkpoints took %.2f s", state.walltime, run.saving_seconds)
    return state


def _announce(verdict: Verdict) -> None:
    assert verdict.change is not None
    line = "On %d systems of the pool, training changed the model's energy by %+.3f%%."
    if verdict.kept:
        log.info(line, verdict.systems, 100 * verdict.change)
        return
    log.warning(
        f"{line} So train/model.eqx keeps the pretrained weights; the adapted ones are in %s. "
        "More steps, or `train.estimator: exact`, may do better.",
        *(verdict.systems, 100 * verdict.change, verdict.checkpoint),
    )


def _warn_of_odd_settings(train: TrainSettings) -> None:
    settings = train.optimizer.resolved()
    for key in train.optimizer.unused():
        log.warning("train.optimizer.%s is ignored: %s does not use it.", key, settings["name"])
    if settings.get("schedule") == "cosine" and train.steps > 2 * settings["decay_steps"]:
        log.warning(
            "The rate reaches its floor at step %d of %d. For a new run of this length, raise "
            "train.optimizer.decay_steps.",
            *(settings["decay_steps"], train.steps),
        )


def _fixed_batch(pool: Pool, train: TrainSettings) -> Callable[[int], list[Draw]]:
    """L-BFGS's systems: each of the pool's as it is first drawn, at every step."""
    size = len(pool)
    reason = "train.optimizer.name: lbfgs searches along lines, so it needs a fixed objective"
    if pool.on_the_fly:
        raise HzlibError(f"{reason}, but pool.on_the_fly never draws a system twice. Turn it off.")
    if size > max(_MOST_FIXED_SYSTEMS, train.batch):
        raise HzlibError(
            f"{reason}: the whole pool, of {size} systems, in every evaluation. Lower pool.size to "
            f"{_MOST_FIXED_SYSTEMS} or fewer, or accept the cost with `train.batch: {size}`."
        )
    first: dict[int, Draw] = {}
    # With pool.include_share, some systems return before others have come.
    for position in itertools.takewhile(lambda _: len(first) < size, itertools.count()):
        draw = pool.draw(position)
        first.setdefault(draw.index, draw)
    return lambda _: list(first.values())
