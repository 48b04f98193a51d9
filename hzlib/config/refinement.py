"""Settings of the refinement of one system."""

from typing import Literal

from pydantic import Field

from hzlib.config.base import Section


class FinetuneSettings(Section):
    """Budgets are for each system. Refinement stops earlier once it has converged."""

    seconds: float = Field(60.0, gt=0, description="time budget for each system")
    max_bond: int | None = Field(None, ge=1, description="largest χ; by default, what memory holds")
    max_sweeps: int | None = Field(
        None, ge=0, description="sweeps (or gradient steps) of the chosen tree; 0 does not refine"
    )
    method: Literal["sweep", "lbfgs", "vmc"] = Field("sweep", description="how tensors improve")
    sz: float | None = Field(None, description="solve in the sector with this total S_z")
    states: int = Field(1, ge=1, description="how many of the lowest levels to find")
    along: str | None = Field(
        None, description="a swept parameter; each point starts from its neighbour, for fidelities"
    )
