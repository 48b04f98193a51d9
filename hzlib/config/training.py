"""Settings of the network, the sampler, the burn-in and the training."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hzlib.config.base import Section
from hzlib.config.optimizer import OptimizerSettings

_ADAPTING_SHARE = 0.05


class ModelSettings(Section):
    """The architecture, which a checkpoint records. The defaults are the pretrained model's."""

    width: int = Field(64, ge=8, multiple_of=4, description="features for each site")
    layers: int = Field(2, ge=1, description="attention layers of the trunk")


class RouterSettings(Section):
    """How routes are drawn and rewarded in training."""

    routes: int = Field(8, ge=2, description="distinct routes drawn for each system and step")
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


class FamilySettings(Section):
    """The model of each entry of `systems` that has `train: true`."""

    seconds: float = Field(120.0, gt=0, description="each family's budget; chooses the next three")
    steps: int | None = Field(None, ge=1, description="more steps go on from the checkpoint")
    samples: int | None = Field(None, ge=2, le=1024, description="at each trained point, in a step")
    bond_dimension: int | None = Field(None, ge=2, le=128, description="χ of the projected tree")
    refine: tuple[dict[str, float], ...] = Field(
        (), description="points that finetune optimises further, each like {J2: 0.5}"
    )


class TrainSettings(Section):
    """The training run."""

    init: str = Field("pretrained", description="pretrained, random, or a checkpoint's weights")
    steps: int = Field(400, ge=0, description="0 skips pool, burn-in and training")
    checkpoint_every: int = Field(100, ge=1, description="steps between checkpoints")
    batch: int = Field(1, ge=1, description="systems in each step")
    bond_dimension: int = Field(8, ge=2, description="χ of the trees that training emits")
    estimator: Literal["vmc", "exact"] = Field("vmc", description="sampled or contracted energies")
    optimizer: OptimizerSettings = OptimizerSettings()
    devices: int | None = Field(None, ge=1, description="all visible ones by default")
    reuse_mcmc: str | None = Field(None, description="the burn-in folder of another campaign")
    family: FamilySettings = FamilySettings()

    @property
    def optimizer_for_start(self) -> OptimizerSettings:
        """The default rates suit random weights, and would undo the pretrained model's training."""
        rate = self.optimizer.resolved().get("learning_rate")
        if self.init != "pretrained" or self.optimizer.learning_rate or not rate:
            return self.optimizer
        return self.optimizer.model_copy(update={"learning_rate": _ADAPTING_SHARE * rate})

    @model_validator(mode="after")
    def _lbfgs_has_a_fixed_objective(self) -> Self:
        if self.optimizer.name == "lbfgs" and self.estimator != "exact":
            raise ValueError(
                "lbfgs searches along lines, so it needs a fixed objective, and a sampled energy "
                "changes each time it is asked. Set train.estimator to exact, or choose another "
                "optimiser"
            )
        return self
