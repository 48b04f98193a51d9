"""All that training carries from step to step, but for the parked walkers."""

from typing import NamedTuple

from hzlib.model.network import Network
from hzlib.optim.optimizer import OptimizerState


class TrainState(NamedTuple):
    """After `step` steps. Random keys and the pool's position follow from the seed and the step."""

    step: int
    network: Network
    optimizer: OptimizerState
    skipped: int = 0  # steps in a row that were not finite
    walltime: float = 0.0  # seconds in the steps so far, over all resumptions
