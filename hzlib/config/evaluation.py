"""Settings of what is measured on a refined state."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, field_validator

from hzlib.config.base import Section


class EvaluateSettings(Section):
    """Sites are counted from 0, in the input's order."""

    samples: int = Field(
        2048, ge=0, le=10**7, description="MCMC samples for each system; 0 does not sample"
    )
    observables: bool = Field(
        False, description="contract spins, correlations, the structure factor and entropies"
    )
    pairs: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = Field(
        (), description="pairs of sites whose correlations are wanted, however large the system"
    )
    renyi2: tuple[NonNegativeInt, ...] = Field((), description="sites whose −ln Tr ρ² is wanted")
    measure: dict[str, Any] = Field(
        {}, description="operators to measure: lists of `terms` rows by name, or a file of that"
    )
    snapshots: int = Field(0, ge=0, description="measurements of all sites, each taken at once")
    basis: str | tuple[float, float, float] = Field(
        "z", description="the snapshots' axis: x, y or z, for all sites or for each; or a vector"
    )

    @property
    def measures(self) -> bool:
        return bool(self.observables or self.pairs or self.renyi2 or self.measure)

    @field_validator("measure", mode="before")
    @classmethod
    def _is_read_now(cls, measure: object) -> object:
        """So that a change of the file is a change of the settings."""
        from hzlib.systems.formats.operators import named_operators

        return named_operators(Path(measure) if isinstance(measure, str | os.PathLike) else measure)

    @field_validator("basis", mode="before")
    @classmethod
    def _is_an_axis(cls, basis: Any) -> Any:
        if isinstance(basis, str) and basis and set(basis.lower()) <= set("xyz"):
            return basis.lower()
        vector = basis.split(",") if isinstance(basis, str) else basis
        try:
            if len(vector) == 3 and any(map(float, vector)):
                return tuple(map(float, vector))
        except (TypeError, ValueError):
            pass
        raise ValueError("give x, y or z, one of those for each site, or a vector such as 1,1,1")

    @field_validator("renyi2", mode="before")
    @classmethod
    def _as_on_the_command_line(cls, sites: object) -> object:
        if isinstance(sites, str):
            return sites.split(",")
        if sites is None:
            return ()
        return (sites,) if isinstance(sites, int) else sites

    @field_validator("renyi2")
    @classmethod
    def _has_no_repeats(cls, sites: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(sites)) < len(sites):
            raise ValueError("a site is listed twice; list each once")
        return sites
