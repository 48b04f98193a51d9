"""Settings of the training pool."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from hzlib.config.base import Section
from hzlib.config.systems import SystemEntry


class PoolSettings(Section):
    """The systems that the model is trained on: generated ones, and the user's own."""

    size: int = Field(1000, ge=0, description="generated systems")
    shard_size: int = Field(250, ge=1, description="generated systems in each file")
    families: tuple[str, ...] | None = Field(
        None, min_length=1, description="the random families to draw from; all by default"
    )
    min_sites: int = Field(6, ge=2, description="spins of the smallest generated system")
    max_sites: int = Field(16, ge=2, description="spins of the largest generated system")
    on_the_fly: bool = Field(False, description="draw a new system each time, and store none")
    include: tuple[SystemEntry, ...] = Field(
        (), description="files, globs or lattice specs to train on as well"
    )
    include_share: float = Field(
        0.0, ge=0, lt=1, description="least share of the training that goes to included systems"
    )
    augment: bool = Field(True, description="relabel the sites and rotate the spins on reading")
    force: bool = Field(False, description="accept a pool whose generator config differs")

    @field_validator("families")
    @classmethod
    def _families_exist(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names is None:
            return None
        from hzlib.systems.families import FAMILIES
        from hzlib.systems.names import suggestion

        for name in names:
            if name not in FAMILIES:
                hint = suggestion(name, FAMILIES)
                raise ValueError(f"{name!r} is not a family.{hint} They are {', '.join(FAMILIES)}")
        return names

    @model_validator(mode="after")
    def _sizes_are_ordered(self) -> Self:
        if self.min_sites > self.max_sites:
            raise ValueError(f"min_sites ({self.min_sites}) is above max_sites ({self.max_sites})")
        return self

    @property
    def stored(self) -> int:
        """How many generated systems are kept on disk."""
        return 0 if self.on_the_fly else self.size
