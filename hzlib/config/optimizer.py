"""Settings of the optimiser."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from hzlib.config.base import Section

ELEMENTWISE = ("adamw", "adam", "amsgrad", "adan", "sgd", "rmsprop")

# What a setting left at None means, for every optimiser and then for each one.
_SHARED_DEFAULTS = {"schedule": "cosine", "decay_steps": 1000, "weight_decay": 0.0}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "kfac": {"learning_rate": 0.3, "momentum": 0.5, "schedule": "inverse", "decay_steps": 200},
    "muon": {"learning_rate": 0.01, "momentum": 0.9},
    "adamw": {"learning_rate": 4e-3, "momentum": 0.9, "weight_decay": 0.01},
    "adam": {"learning_rate": 4e-3, "momentum": 0.9},
    "amsgrad": {"learning_rate": 4e-3, "momentum": 0.9},
    "adan": {"learning_rate": 3e-3, "momentum": 0.98},
    "sgd": {"learning_rate": 0.01, "momentum": 0.9},
    "rmsprop": {"learning_rate": 5e-4, "momentum": 0.0},
    "lbfgs": {},
}
# Settings that only one optimiser reads.
_OWNERS = {"adamw_ratio": "muon", "history": "lbfgs"} | dict.fromkeys(
    ("damping", "norm_constraint", "curvature_decay", "invert_every"), "kfac"
)
# A line search finds the length of its own steps.
_OF_THE_RATE = "learning_rate", "schedule", "warmup_steps", "decay_steps", "momentum"


class OptimizerSettings(Section):
    """Which optimiser trains the network. None stands for the chosen optimiser's own default."""

    name: Literal["kfac", "muon", "adamw", "adam", "amsgrad", "adan", "sgd", "rmsprop", "lbfgs"] = (
        "muon"
    )
    learning_rate: float | None = Field(None, gt=0, description="the peak rate")
    schedule: Literal["cosine", "inverse"] | None = Field(
        None, description="cosine: to 5% at decay_steps; inverse: rate / (1 + step / decay_steps)"
    )
    warmup_steps: int = Field(10, ge=0, description="steps over which the rate rises")
    decay_steps: int | None = Field(None, ge=1, description="the schedule's own horizon")
    momentum: float | None = Field(None, ge=0, lt=1, description="decay of the first moment")
    weight_decay: float | None = Field(None, ge=0, description="decoupled, times the rate")
    parameter_type: Literal["float32", "bfloat16"] = Field(
        "float32", description="bfloat16 parameters get a sharded float32 master copy"
    )
    adamw_ratio: float = Field(0.2, gt=0, description="muon: AdamW's share of the rate")
    damping: float = Field(1e-3, gt=0, description="kfac: added to the curvature")
    norm_constraint: float = Field(3e-4, gt=0, description="kfac: bound on a step's Fisher norm²")
    curvature_decay: float = Field(0.99, ge=0, lt=1, description="kfac: of the moving averages")
    invert_every: int = Field(10, ge=1, description="kfac: steps between inversions")
    history: int = Field(10, ge=1, description="lbfgs: pairs of differences kept")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.parameter_type == "bfloat16" and self.name not in ELEMENTWISE:
            raise ValueError(
                f"{self.name} keeps no float32 master copy, so bfloat16 would round its steps "
                f"away. Use parameter_type float32, or one of {', '.join(ELEMENTWISE)}"
            )
        if self.name == "lbfgs" and self.weight_decay:
            raise ValueError("lbfgs minimises the energy itself. Leave weight_decay out")
        return self

    def resolved(self) -> dict[str, Any]:
        """The settings that the chosen optimiser reads, with its defaults filled in."""
        values = _SHARED_DEFAULTS | _DEFAULTS[self.name] | self.model_dump(exclude_none=True)
        return {key: values[key] for key in type(self).model_fields if self._reads(key)}

    def unused(self) -> list[str]:
        """The settings that were changed although the chosen optimiser does not read them."""
        return [key for key in self.model_dump(exclude_defaults=True) if not self._reads(key)]

    def _reads(self, key: str) -> bool:
        if self.name == "lbfgs" and key in _OF_THE_RATE:
            return False
        return _OWNERS.get(key, self.name) == self.name
