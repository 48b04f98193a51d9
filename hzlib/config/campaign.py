"""All the settings of a campaign. Run as a module, it prints their JSON schema."""

import json
from typing import Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from hzlib.config.cluster import ClusterSettings
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.experiments import DynamicsSettings, MagnetisationSettings, ThermalSettings
from hzlib.config.pool import PoolSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.config.systems import SharedOptions, SystemEntry
from hzlib.config.training import (
    BurnInSettings,
    ModelSettings,
    RouterSettings,
    SamplerSettings,
    TrainSettings,
)


class Campaign(SharedOptions):
    """From Hamiltonians to a trained model and a report."""

    # `--config outdir=2025` arrives as a number.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    outdir: str = Field("results", min_length=1, description="where all results go")
    seed: int = Field(0, ge=0, lt=2**31, description="the same seed gives the same results")
    systems: tuple[SystemEntry, ...] = Field(
        (), description="files, globs or lattice specs to solve"
    )
    batches: int = Field(1, ge=1, description="jobs that share burn_in, finetune and evaluate")
    pool: PoolSettings = PoolSettings()
    model: ModelSettings = ModelSettings()
    router: RouterSettings = RouterSettings()
    sampler: SamplerSettings = SamplerSettings()
    burn_in: BurnInSettings = BurnInSettings()
    train: TrainSettings = TrainSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    magnetisation: MagnetisationSettings = MagnetisationSettings()
    thermal: ThermalSettings = ThermalSettings()
    dynamics: DynamicsSettings = DynamicsSettings()
    cluster: ClusterSettings = ClusterSettings()

    @field_validator("outdir")
    @classmethod
    def _has_no_wildcard(cls, outdir: str) -> str:
        if set(outdir) & set("{}\n"):
            raise ValueError("Snakemake cannot name a folder with braces or line breaks")
        return outdir

    @model_validator(mode="after")
    def _has_something_to_train_on(self) -> Self:
        if self.train.steps and not (self.pool.size or self.pool.include or self.pool.on_the_fly):
            raise ValueError(
                "there is nothing to train on: raise `pool.size`, list systems in `pool.include`, "
                "or set `train.steps` to 0"
            )
        return self

    @model_validator(mode="after")
    def _pretrained_weights_fit(self) -> Self:
        if self.train.init == "pretrained" and self.model != (shipped := ModelSettings()):
            raise ValueError(
                f"the pretrained model has `model.width` {shipped.width} and `model.layers` "
                f"{shipped.layers}. For another architecture, set `train.init` to random"
            )
        return self


if __name__ == "__main__":
    print(json.dumps(Campaign.model_json_schema(), indent=1, ensure_ascii=False))
