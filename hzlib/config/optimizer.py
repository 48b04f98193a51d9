"""Settings of the optimiser."""

from typing import Literal

from hzlib.config.base import Section


class OptimizerSettings(Section):
    """Which optimiser trains the network."""

    name: Literal["kfac", "muon", "adamw", "adam", "amsgrad", "adan", "sgd", "rmsprop", "lbfgs"] = (
        "muon"
    )
