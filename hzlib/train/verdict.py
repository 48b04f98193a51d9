"""What came of a training run."""

from typing import NamedTuple


class Verdict(NamedTuple):
    init: str  # `train.init`
    steps: int
    systems: int  # how many were compared
    change: float | None  # the mean relative change of their energies; None after a random start
    kept: bool  # whether the model file holds the trained weights
    checkpoint: str  # where those are
