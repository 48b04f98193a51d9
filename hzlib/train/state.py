"""All that training carries from step to step, but for the parked walkers."""

from typing import Any, NamedTuple


class TrainState(NamedTuple):
    """After `step` steps. Random keys and the pool's position follow from the seed and the step."""

    step: int
    network: Any  # the general `Network`, or a `FamilyModel`
    optimizer: Any  # its optimiser's state
    skipped: int = 0  # steps in a row that were not finite
    walltime: float = 0.0  # seconds in the steps so far, over all resumptions
