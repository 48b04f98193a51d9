"""The training loop. It is a generator and does no I/O."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hzlib.model.network import Network
from hzlib.optim.optimizer import Optimizer, Update
from hzlib.store.pool_reader import Draw
from hzlib.train.roles import curvature_of, took_part
from hzlib.train.state import TrainState
from hzlib.train.step import Outcome, Stepper
from hzlib.train.walkers import Parked

Source = Callable[[int], tuple[Sequence[Draw], Sequence[Parked | None]]]
"""A step's draws, and the walkers that were last parked for them."""


class Report(NamedTuple):
    """The state after a step, its rows of metrics, and the walkers to park before the next."""

    state: TrainState
    rows: list[dict[str, Any]]
    walkers: dict[int, Parked]  # by index in the pool


def training_steps(
    state: TrainState, stepper: Stepper, optimizer: Optimizer, source: Source
) -> Iterator[Report]:
    """Step after step. It ends only when L-BFGS can go no lower.

    A step that is not finite moves on in the pool, and changes no weight, moment or walker.
    """
    while True:
        started = time.perf_counter()
        draws, walkers = source(state.step)
        outcome = stepper(as_type(state.network, "float32"), draws, walkers, state.step)
        network, moments, ok = _updated(state, stepper, optimizer, draws, outcome)
        ok = bool(ok)
        if stepper.fixed_routes and not ok and math.isfinite(outcome.loss):
            return
        seconds = time.perf_counter() - started
        walltime = state.walltime + seconds
        times = {"step_walltime": round(seconds, 5), "walltime": round(walltime, 5)}
        rows = [{"step": state.step, **row, **times, "skipped": int(not ok)} for row in outcome.rows]
        # A system that was drawn on the fly never returns.
        moved = zip(draws, outcome.walkers, strict=True)
        parked = {draw.index: one for draw, one in moved if ok and one and draw.shard}
        state = TrainState(state.step + 1, network, moments, 0 if ok else state.skipped + 1, walltime)
        yield Report(state, rows, parked)


def as_type(network: Network, dtype: str) -> Network:
    """The network with parameters of this type; the same object if they have it already."""
    return network if jax.tree.leaves(network)[0].dtype == dtype else _cast(network, dtype)


@partial(jax.jit, static_argnums=1)
def _cast(network: Network, dtype: str) -> Network:
    return jax.tree.map(lambda leaf: leaf.astype(jnp.dtype(dtype)), network)


def _updated(
    state: TrainState,
    stepper: Stepper,
    optimizer: Optimizer,
    draws: Sequence[Draw],
    outcome: Outcome,
) -> Update:
    def objective(network: Network) -> tuple[float, Network]:
        trial = stepper(network, draws, outcome.walkers, state.step)
        return trial.loss, trial.gradient

    return optimizer.update(
        state.network,
        state.optimizer,
        outcome.gradient,
        loss=np.float32(outcome.loss),
        took_part=None if stepper.router.loss_weight else took_part(state.network),
        curvature=None if outcome.probe is None else _curvature(outcome.probe),
        objective=objective,
    )


_curvature = jax.jit(curvature_of)
