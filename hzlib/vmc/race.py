"""The race of sectors: each is optimised for a few steps, and those that could win for longer."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from hzlib.clock import Clock
from hzlib.vmc.state import Projection, Sector

_FIRST_STEPS, _MOST_STEPS = 6, 200
# A sector may yet fall by this many times its recent fall. Closer than the tie, either will do.
_STILL_TO_FALL, _TIE = 2.0, 1e-4


def race(
    states: list[Projection],
    favourites: int,
    stepped: Callable[[Projection], tuple[Projection, float]],
    clock: Clock,
    most_steps: float,
) -> tuple[Projection, bool]:
    """The winner, and whether all others are ruled out. The first `favourites` always start.

    `stepped` also gives the variance.
    """
    if len(states) == 1:
        return states[0], True
    # Complex tensors need kernels of their own, whose compilation may use up the time.
    first = np.iscomplexobj(states[0].tensors[0])
    rest = sorted(states[favourites:], key=lambda one: np.iscomplexobj(one.tensors[0]) != first)
    size = max(len(one.sector.flips) for one in states)
    runners: list[tuple[Sector, Projection, list[float]]] = [
        (one.sector, _repeated(one, size), []) for one in (*states[:favourites], *rest)
    ]
    steps, most_steps, everyone = _FIRST_STEPS, min(most_steps, _MOST_STEPS), True
    opening = clock.share(0.5 if len(states) > 2 else 1)
    while True:
        for place, (sector, state, variances) in enumerate(runners):
            if steps > _FIRST_STEPS and clock.expired():
                return _restored(runners[0]), False
            if steps == _FIRST_STEPS and place >= favourites and opening.expired():
                runners, everyone = runners[:place], False
                break
            while len(state.history) < steps:
                state, variance = stepped(state)
                variances.append(variance)
            runners[place] = sector, state, variances
        runners.sort(key=lambda runner: _recent(runner[1]))
        leader, *others = runners
        runners = [leader, *(one for one in others if _could_beat(one, leader))]
        if len(runners) == 1 or steps >= most_steps:
            return _restored(leader), everyone and len(runners) == 1
        steps = int(min(2 * steps, most_steps))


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


def _fall(state: Projection) -> float:
    """From the first half of its steps to the second."""
    return float(state.history[: len(state.history) // 2, 1].mean()) - _recent(state)


def _could_beat(runner: tuple, leader: tuple) -> bool:
    """A level lies within σ of a state's energy, so a rough state may fall far, however slowly."""
    state, lowest = runner[1], _recent(leader[1])
    late = state.history[len(state.history) // 2 :, 1]
    own, leading = (np.mean(one[2][-len(late) :]) ** 0.5 for one in (runner, leader))
    reach = max(0, _STILL_TO_FALL * _fall(state), own - leading)
    reach += 2 * late.std(ddof=1) / len(late) ** 0.5
    return _recent(state) - reach < lowest - _TIE * abs(lowest)
