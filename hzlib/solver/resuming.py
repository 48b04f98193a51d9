"""Which of a system's saved states a refinement goes on from."""

import dataclasses
from collections.abc import Iterable
from typing import Protocol

from hzlib.config.refinement import FinetuneSettings
from hzlib.store.states import RefinedState


class Checkpoints(Protocol):
    """The saved states of one system: one for each choice of the settings other than `seconds`."""

    def load(self, settings: FinetuneSettings) -> RefinedState | None:
        """The state that was saved with these settings."""

    def others(self, settings: FinetuneSettings) -> Iterable[RefinedState]:
        """The states that were saved with other settings."""

    def save(self, settings: FinetuneSettings, state: RefinedState) -> None:
        """Keep the state, unless a better one is there."""


def earlier_state(
    checkpoints: Checkpoints | None, settings: FinetuneSettings
) -> RefinedState | None:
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


def _within_reach(state: RefinedState, settings: FinetuneSettings) -> bool:
    projection = state.projection
    if (projection is not None) != settings.symmetry or settings.fixes_sector:
        return False
    largest = max(state.bond_dimension, (projection or state).bond_dimension)
    return largest <= (settings.max_bond or largest) and not (projection and projection.chosen)
