"""`make gpu-check`: every GPU path, against the CPU's answer. Needs no Snakemake and no network.

A check is a module here whose `run(trial)` returns readings by name. It runs twice, each time in a
process of its own: on the device under test, and then on one CPU device as the reference.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hzlib.errors import HzlibError

CHECKS = (
    "training",
    "exact_training",
    "projection",
    "evaluation",
    "sweeps",
    "state_vectors",
    "family",
)
_ERRORS_APART = 5


class Trial(NamedTuple):
    folder: Path  # shared by the two runs of a check
    is_reference: bool
    large: bool  # whether the device under test is a GPU; else it is two host devices


class Reading(NamedTuple):
    """Two agree within five of their joint errors, plus `tolerance` times the largest value."""

    value: ArrayLike
    error: ArrayLike = 0.0
    tolerance: float = 0.0


def discrepancy(tested: Reading, reference: Reading) -> float:
    """The largest difference over the one allowed. Only a number up to 1 passes."""
    first, second = np.asarray(tested.value, float), np.asarray(reference.value, float)
    if first.shape != second.shape or not np.isfinite([first, second]).all():
        return np.inf
    allowed = _ERRORS_APART * np.hypot(tested.error, reference.error)
    allowed = allowed + reference.tolerance * np.abs(second).max()
    return float(np.max(np.abs(first - second) / (allowed + 1e-300)))


def require(condition: object, failure: str) -> None:
    """For what one run can tell by itself."""
    if not condition:
        raise HzlibError(failure)
