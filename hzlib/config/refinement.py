"""Settings of the refinement of one system."""

from fractions import Fraction
from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from hzlib.config.base import Section


class FinetuneSettings(Section):
    """Budgets are for each system. Refinement stops earlier once it has converged."""

    seconds: float = Field(60.0, gt=0, description="time budget for each system")
    max_bond: int | None = Field(None, ge=1, description="largest χ; by default, what memory holds")
    max_sweeps: int | None = Field(
        None, ge=0, description="sweeps (or gradient steps) of the chosen tree; 0 does not refine"
    )
    tolerance: float = Field(
        1e-7, ge=1e-12, lt=1, description="the estimated relative error that counts as converged"
    )
    cutoff: float = Field(
        1e-14, ge=1e-14, lt=1, description="a Schmidt state of less weight than this is dropped"
    )
    variance: bool = Field(False, description="contract the variance at each χ, whatever it costs")
    device: Literal["auto", "cpu", "gpu"] = Field(
        "auto", description="where sweeps run; by default on a GPU once that pays"
    )
    method: Literal["sweep", "lbfgs", "vmc"] = Field("sweep", description="how tensors improve")
    sz: float | None = Field(None, description="solve in the sector with this total S_z")
    total_spin: float | None = Field(None, ge=0, description="solve among the states of this S")
    states: int = Field(1, ge=1, description="how many of the lowest levels to find")
    along: str | None = Field(
        None, description="a swept parameter; each point starts from its neighbour, for fidelities"
    )
    symmetry: bool = Field(False, description="sum the tree over the Hamiltonian's symmetries")
    sector: int | None = Field(
        None, ge=0, description="with symmetry, the number of the sector; by default the lowest"
    )
    momentum: tuple[float, ...] | None = Field(
        None, min_length=1, description="with symmetry, the state's momentum in units of π"
    )

    @property
    def fixes_sector(self) -> bool:
        return self.sector is not None or self.momentum is not None

    @field_validator("symmetry")
    @classmethod
    def _is_alone(cls, symmetry: bool, info: ValidationInfo) -> bool:
        if symmetry and info.data.get("states", 1) > 1:
            raise ValueError(
                "a projected state is one level, so leave out `states`; for an excited level, "
                "choose its `momentum` or `sector`"
            )
        if symmetry and info.data.get("total_spin") is not None:
            raise ValueError(
                "projection does not fix the total spin, so leave out `total_spin`, or use "
                "`hzlib exact`, which takes it together with `momentum`"
            )
        if symmetry and info.data.get("along") is not None:
            raise ValueError("projected states have no contracted fidelity, so leave out `along`")
        if symmetry and info.data.get("max_sweeps") == 0:
            raise ValueError("projection is a refinement, so allow sweeps and leave out zero-shot")
        return symmetry

    @field_validator("total_spin", mode="before")
    @classmethod
    def _may_be_a_fraction(cls, spin: object) -> object:
        try:
            return float(Fraction(spin)) if isinstance(spin, str) else spin
        except (ValueError, ZeroDivisionError, OverflowError):
            raise ValueError("write a number or a fraction, as in 1 or 3/2") from None

    @field_validator("momentum", mode="before")
    @classmethod
    def _as_on_the_command_line(cls, momentum: object) -> object:
        if isinstance(momentum, int | float) and not isinstance(momentum, bool):
            return (momentum,)
        parts = momentum.split(",") if isinstance(momentum, str) else momentum
        if not isinstance(parts, list | tuple):
            return parts
        try:
            return [float(Fraction(part)) if isinstance(part, str) else part for part in parts]
        except (ValueError, ZeroDivisionError, OverflowError):
            raise ValueError("write a number or fraction for each axis, as in 1,1/3") from None

    @field_validator("sector", "momentum")
    @classmethod
    def _has_symmetry(cls, value: object, info: ValidationInfo) -> object:
        if value is not None and not info.data.get("symmetry", True):
            raise ValueError("this chooses among projected states, so set `symmetry` too")
        return value


class ExactSettings(FinetuneSettings):
    """What `exact` reads of them. Its `momentum` needs no projection, and goes with `states`."""

    @field_validator("sector", "momentum")
    @classmethod
    def _has_symmetry(cls, value: object, info: ValidationInfo) -> object:
        return value
