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
from hzlib.optim.optimizer import Optimizer
from hzlib.optim.rule import all_finite
from hzlib.train.draws import Draw
from hzlib.train.roles import took_part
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
    mask = None if stepper.router_weight else took_part(state.network)
    line = None
    while True:
        started = time.perf_counter()
        draws, walkers = source(state.step)
        outcome = line and line.known(state.network)
        if not outcome:
            outcome = stepper(as_type(state.network, "float32"), draws, walkers, state.step)
        line = _Line(stepper, draws, outcome.walkers, state.step) if stepper.fixed_routes else None
        network, moments, ok = optimizer.update(
            state.network,
            state.optimizer,
            outcome.gradient,
            loss=outcome.loss,
            took_part=mask,
            curvature=outcome.curvature,
            objective=line,
        )
        ok = bool(ok)
        if line and not ok and math.isfinite(outcome.loss) and _all_finite(outcome.gradient):
            return
        seconds = time.perf_counter() - started
        walltime = state.walltime + seconds
        ending = {"step_walltime": round(seconds, 5), "walltime": round(walltime, 5)}
        rows = [{"step": state.step, **row, **ending, "skipped": 1 - ok} for row in outcome.rows]
        # A system that was drawn on the fly never returns.
        moved = zip(draws, outcome.walkers, strict=True)
        parked = {draw.index: one for draw, one in moved if ok and one and draw.shard}
        skipped = 0 if ok else state.skipped + 1
        state = TrainState(state.step + 1, network, moments, skipped, walltime)
        yield Report(state, rows, parked)


def as_type(network: Network, dtype: str) -> Network:
    """The network with parameters of this type; the same object if they have it already."""
    return network if jax.tree.leaves(network)[0].dtype == dtype else _cast(network, dtype)


class _Line:
    """The objective of a line search. Its last trial is usually where the next step begins."""

    def __init__(
        self, stepper: Stepper, draws: Sequence[Draw], routes: Sequence[Parked | None], step: int
    ) -> None:
        self._evaluate = partial(stepper, draws=draws, walkers=routes, step=step)
        self._last: tuple[Network, Outcome] | None = None

    def __call__(self, network: Network) -> tuple[float, Network]:
        outcome = self._evaluate(network)
        self._last = network, outcome
        return outcome.loss, outcome.gradient

    def known(self, network: Network) -> Outcome | None:
        if self._last and jax.tree.all(jax.tree.map(np.array_equal, network, self._last[0])):
            return self._last[1]
        return None


_all_finite = jax.jit(all_finite)


@partial(jax.jit, static_argnums=1)
def _cast(network: Network, dtype: str) -> Network:
    return jax.tree.map(lambda leaf: leaf.astype(jnp.dtype(dtype)), network)
