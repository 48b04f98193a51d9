"""The race of sectors: each is optimised for a few steps, then the better half for longer."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hzlib.clock import Clock
from hzlib.vmc.state import Projection

_FIRST_STEPS, _MOST_STEPS = 6, 40


def race(
    states: list[Projection],
    favourites: int,
    stepped: Callable[[Projection], Projection],
    clock: Clock,
    most_steps: float,
) -> tuple[Projection, bool]:
    """The winner, and whether there was time for all to start. The first `favourites` always do."""
    if len(states) == 1:
        return states[0], True
    # Complex tensors need kernels of their own, whose compilation may use up the time.
    first = np.iscomplexobj(states[0].tensors[0])
    rest = sorted(states[favourites:], key=lambda one: np.iscomplexobj(one.tensors[0]) != first)
    size = max(len(one.sector.flips) for one in states)
    runners = [(one.sector, _repeated(one, size)) for one in (*states[:favourites], *rest)]
    rounds, steps, everyone = math.ceil(math.log2(len(states))), _FIRST_STEPS, True
    for done in range(rounds):
        own = clock.share(0.5 if done + 1 < rounds else 1)
        for place, (sector, state) in enumerate(runners):
            if done and clock.expired():
                return _restored(runners[0]), everyone
            if not done and place >= favourites and own.expired():
                runners, everyone = runners[:place], False
                break
            while len(state.history) < steps:
                state = stepped(state)
            runners[place] = sector, state
        runners.sort(key=lambda runner: _recent(runner[1]))
        runners = runners[: -(-len(runners) // 2)]
        if len(runners) == 1:
            break
        steps = int(max(steps, min(2 * steps, _MOST_STEPS, most_steps)))
    return _restored(runners[0]), everyone


def _repeated(state: Projection, size: int) -> Projection:
    """With its elements listed several times, so that one program serves groups of every order."""
    sector, times = state.sector, size // len(state.sector.flips)
    arrays: dict[str, Any] = {
        name: np.repeat(getattr(sector, name), times, axis=0) for name in sector._fields[:3]
    }
    return dataclasses.replace(state, sector=sector._replace(**arrays))


def _restored(runner: tuple) -> Projection:
    return dataclasses.replace(runner[1], sector=runner[0])


def _recent(state: Projection) -> float:
    energies = state.history[len(state.history) // 2 :, 1]
    return float(np.nan_to_num(energies.mean(), nan=np.inf))
