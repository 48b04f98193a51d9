"""Settings of the network, the sampler, the burn-in and the training."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hzlib.config.base import Section
from hzlib.config.optimizer import OptimizerSettings


class ModelSettings(Section):
    """The architecture, which a checkpoint records."""

    width: int = Field(64, ge=8, multiple_of=4, description="features for each site")
    layers: int = Field(2, ge=1, description="attention layers of the trunk")
    bond_dimension: int = Field(8, ge=2, description="χ of the emitted trees")


class RouterSettings(Section):
    """How routes are drawn and rewarded in training."""

    routes: int = Field(8, ge=2, description="routes sampled for each system and step")
    beam: int = Field(16, ge=1, description="width of the search for the most likely route")
    temperature: float = Field(1.0, gt=0, description="divides the router's logits")
    loss_weight: float = Field(1.0, ge=0, description="weight of the router's part of the loss")


class SamplerSettings(Section):
    """The walkers that training keeps for each system."""

    walkers: int = Field(16, ge=2, description="walkers for each route")
    replicas: int = Field(3, ge=2, description="temperatures of each walker, from β = 0 to 1")
    steps: int = Field(4, ge=1, description="sampler steps in each training step")


class BurnInSettings(Section):
    """Equilibration of each pool system's walkers under the initial model."""

    steps: int = Field(16, ge=0, description="sampler steps before training")


class TrainSettings(Section):
    """The training run."""

    init: str = Field("random", description="random, or a checkpoint whose weights to start from")
    steps: int = Field(400, ge=0, description="0 skips pool, burn-in and training")
    checkpoint_every: int = Field(100, ge=1, description="steps between checkpoints")
    batch: int = Field(1, ge=1, description="systems in each step")
    estimator: Literal["vmc", "exact"] = Field("vmc", description="sampled or contracted energies")
    optimizer: OptimizerSettings = OptimizerSettings()
    devices: int | None = Field(None, ge=1, description="all visible ones by default")
    reuse_mcmc: str | None = Field(None, description="the burn-in folder of another campaign")

    @model_validator(mode="after")
    def _lbfgs_has_a_fixed_objective(self) -> Self:
        if self.optimizer.name == "lbfgs" and self.estimator != "exact":
            raise ValueError(
                "lbfgs searches along lines, so it needs a fixed objective, and a sampled energy "
                "changes each time it is asked. Set train.estimator to exact, or choose another "
                "optimiser"
            )
        return self
