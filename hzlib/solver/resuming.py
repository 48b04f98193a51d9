"""Which of a system's saved states a refinement goes on from."""

import dataclasses
from collections.abc import Iterable
from typing import Protocol

from hzlib.config.refinement import FinetuneSettings
from hzlib.levels.state import Levels
from hzlib.store.states import AnyState
from hzlib.vmc.state import ProjectedState


class Checkpoints(Protocol):
    """The saved states of one system: one for each choice of the settings other than `seconds`."""

    def load(self, settings: FinetuneSettings) -> AnyState | None:
        """The state that was saved with these settings."""

    def others(self, settings: FinetuneSettings) -> Iterable[AnyState]:
        """The states that were saved with other settings."""

    def save(self, settings: FinetuneSettings, state: AnyState) -> None:
        """Keep the state, unless a better one is there."""


def earlier_state(checkpoints: Checkpoints | None, settings: FinetuneSettings) -> AnyState | None:
    """The state of these very settings, with the time that it has used.

    Else the lowest one that they could have reached. That is only a start, and uses up no time.
    """
    # A count of sweeps promises the same result on every run, whatever ran before.
    if checkpoints is None or settings.max_sweeps is not None:
        return None
    if own := checkpoints.load(settings):
        return own
    starts = (state for state in checkpoints.others(settings) if _within_reach(state, settings))
    lowest = min(starts, key=lambda state: state.energy, default=None)
    return lowest and dataclasses.replace(lowest, converged=False, seconds=0.0)


def _within_reach(state: AnyState, settings: FinetuneSettings) -> bool:
    if isinstance(state, Levels):
        return False
    if isinstance(state, ProjectedState):
        suits = settings.symmetry and not (settings.fixes_sector or state.projection.chosen)
        largest = max(state.bond_dimension, state.plain.bond_dimension)
    else:
        suits, largest = not settings.symmetry, state.bond_dimension
    return suits and largest <= (settings.max_bond or largest)
