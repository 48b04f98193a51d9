"""The train rule: train the network on the pool, from the last checkpoint if there is one."""

import contextlib
import itertools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from hzlib.config.training import ModelSettings, RouterSettings, SamplerSettings, TrainSettings
from hzlib.errors import HzlibError
from hzlib.model.network import Network
from hzlib.optim.optimizer import Optimizer
from hzlib.progress import with_bar
from hzlib.store.burn_in import read_burn_in
from hzlib.store.lock import exclusive
from hzlib.store.manifest import read_manifest
from hzlib.store.metrics import COLUMNS, write_metrics
from hzlib.store.models import save_model, starting_model
from hzlib.store.pool_reader import Draw, PoolReader
from hzlib.store.team import Team
from hzlib.train.comparison import energy_change
from hzlib.train.devices import start_devices
from hzlib.train.interrupts import EXIT_STATUS, Abandoned, Termination
from hzlib.train.loop import Report, as_type, training_steps
from hzlib.train.progress import Progress
from hzlib.train.roles import parameter_roles
from hzlib.train.run import Run
from hzlib.train.state import TrainState
from hzlib.train.step import Stepper
from hzlib.train.walkers import Parked

log = logging.getLogger(__name__)

_MOST_SKIPS_IN_A_ROW = 5
# L-BFGS evaluates every system several times a step.
_MOST_FIXED_SYSTEMS = 64


def initial_model(
    model_out: Path, metrics_out: Path, *, seed: int, model: ModelSettings, init: str
) -> None:
    """The outputs of a training of no steps."""
    save_model(starting_model(model, init, seed), model_out)
    write_metrics(metrics_out, COLUMNS)


def train(
    pool: Path,
    burn_in: Path | None,
    state: Path,
    model_out: Path,
    metrics_out: Path,
    *,
    seed: int,
    model: ModelSettings,
    router: RouterSettings,
    sampler: SamplerSettings,
    train: TrainSettings,
) -> None:
    """Train until step `train.steps`, with checkpoints in the folder `state`.

    Under srun, every task calls this with the same arguments. On SIGTERM it saves and exits.
    """
    mesh = start_devices(train.devices)
    team = Team.present()
    name = train.optimizer.name
    stepper = Stepper(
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
    shapes = jax.eval_shape(lambda: as_type(Network.random(model, 0), dtype))
    optimizer = Optimizer(train.optimizer_for_start, shapes, parameter_roles(shapes), mesh)
    burnt_in = Path(train.reuse_mcmc) if train.reuse_mcmc else burn_in

    def unvisited(draw: Draw) -> Parked | None:
        if burnt_in is None or train.estimator == "exact":
            return None
        return read_burn_in(burnt_in, draw, router, sampler)

    with contextlib.ExitStack() as stack:
        reader = stack.enter_context(PoolReader(pool, seed, train.batch))
        batch = _fixed_batch(pool, len(reader), seed, train) if name == "lbfgs" else reader.batch
        team.first(lambda: stack.enter_context(exclusive(state)))
        identity: dict[str, Any] = {
            "seed": seed,
            "model": model.model_dump(),
            "router": router.model_dump(),
            "sampler": sampler.model_dump(),
            "pool": {"systems": len(reader), "digest": reader.digest},
            "train": train.model_dump(include={"batch", "bond_dimension", "estimator"})
            | {"optimizer": optimizer.record()},
        }
        run = Run(state, team, identity, train.steps)
        termination = stack.enter_context(Termination())
        current = run.start(optimizer, lambda: starting_model(model, train.init, seed), metrics_out)
        stack.callback(run.close)

        def source(step: int) -> tuple[list[Draw], list[Parked | None]]:
            draws = batch(step)
            return draws, run.walkers(draws, unvisited)

        if team.rank == 0:
            _warn_of_odd_settings(train)
            log.info(
                "Training with %s from step %d to %d, on %d %s device(s) in %d process(es)",
                *(name, current.step, train.steps, mesh.size, jax.default_backend(), team.size),
            )
        reports = training_steps(current, stepper, optimizer, source)
        current = _follow(reports, current, run, termination, train)

        def finish() -> None:
            network = jax.device_get(as_type(current.network, "float32"))
            if train.init == "pretrained":
                network = _unless_worse(
                    network, starting_model(model, train.init, seed), reader, run
                )
            save_model(network, model_out)

        team.first(finish)


def _follow(
    reports: Iterator[Report],
    state: TrainState,
    run: Run,
    termination: Termination,
    train: TrainSettings,
) -> TrainState:
    """Record and save the loop's steps until the last one."""
    progress = Progress(train.steps)
    reports = with_bar(reports, "train", train.steps, state.step)
    stopping = any(run.team.each(lambda: termination.requested))
    while state.step < train.steps and not stopping:
        try:
            # Several processes cannot agree on a stop in the middle of a step.
            with termination.abandoning(run.team.size == 1):
                report = next(reports, None)
        except Abandoned:
            stopping = True
            break
        if report is None:
            log.info("L-BFGS has converged after %d steps: it finds no lower energy.", state.step)
            break
        state, stopping = report.state, run.record(report, termination.requested)
        if run.team.rank == 0:
            progress.note(report)
        if state.skipped >= _MOST_SKIPS_IN_A_ROW:
            raise HzlibError(
                f"Training stopped at step {state.step}: {state.skipped} steps in a row were not "
                "finite. Lower train.optimizer.learning_rate (for kfac, raise its damping), and "
                "check the systems that the warnings name. To keep what was learnt, set "
                f"`train.init: {run.saved_model}`."
            )
        if state.step % train.checkpoint_every == 0:
            run.save(state)
    run.save(state)
    if stopping and state.step < train.steps:
        log.warning("Stopped by SIGTERM and saved at step %d. Run again to go on.", state.step)
        raise SystemExit(EXIT_STATUS)
    if run.team.rank == 0:
        log.info("Trained for %.1f s; checkpoints took %.2f s", state.walltime, run.saving_seconds)
    return state


def _unless_worse(adapted: Network, shipped: Network, reader: PoolReader, run: Run) -> Network:
    """The adapted weights if they are better on the pool, and else the shipped ones."""
    systems, change = energy_change(shipped, adapted, reader)
    verdict = "On %d systems of the pool, training changed the model's energy by %+.3f%%."
    if change <= 0:
        log.info(verdict, systems, 100 * change)
        return adapted
    log.warning(
        f"{verdict} So train/model.eqx keeps the pretrained weights; the adapted ones are in %s. "
        "More steps, or `train.estimator: exact`, may do better.",
        *(systems, 100 * change, run.saved_model),
    )
    return shipped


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


def _fixed_batch(
    pool: Path, size: int, seed: int, train: TrainSettings
) -> Callable[[int], list[Draw]]:
    """L-BFGS's systems: each of the pool's as it is first drawn, at every step."""
    reason = "train.optimizer.name: lbfgs searches along lines, so it needs a fixed objective"
    if read_manifest(pool).on_the_fly:
        raise HzlibError(f"{reason}, but pool.on_the_fly never draws a system twice. Turn it off.")
    if size > max(_MOST_FIXED_SYSTEMS, train.batch):
        raise HzlibError(
            f"{reason}: the whole pool, of {size} systems, in every evaluation. Lower pool.size to "
            f"{_MOST_FIXED_SYSTEMS} or fewer, or accept the cost with `train.batch: {size}`."
        )
    first: dict[int, Draw] = {}
    with PoolReader(pool, seed, 1) as reader:
        # With pool.include_share, some systems return before others have come.
        for position in itertools.takewhile(lambda _: len(first) < size, itertools.count()):
            (draw,) = reader.batch(position)
            first.setdefault(draw.index, draw)
    return lambda _: list(first.values())
