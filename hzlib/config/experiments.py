"""Settings of the three experiments. Lists may be written as on the command line."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, ValidationInfo, field_validator

from hzlib.config.base import Section
from hzlib.errors import HzlibError

EXPERIMENTS = ("magnetisation", "thermal", "dynamics")
MOST_POINTS = 10_000
_AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}


def _numbers(given: Any) -> Any:
    """The numbers of `0.1,1/2`, of `0..3..0.05`, of a lone number, or of a list of these."""
    from hzlib.systems.formats import values

    if given is None:
        return None
    items = given.replace(",", " ").split() if isinstance(given, str) else given
    try:
        lists = map(values.expanded, items if values.is_list(items) else [items])
        numbers = [x for one in lists for x in (one if isinstance(one, list) else [one])]
        numbers = list(map(values.number, numbers))
    except HzlibError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    if not 1 <= len(numbers) <= MOST_POINTS:
        raise ValueError(f"give 1 to {MOST_POINTS:,} numbers, as in 0.1,0.2 or 0..3..0.05")
    return numbers


def _direction(given: Any) -> Any:
    if isinstance(given, str) and given.strip().isalpha():
        if given.strip().lower() not in _AXES:
            raise ValueError("write x, y, z or three numbers such as 1,1,1")
        return _AXES[given.strip().lower()]
    vector = _numbers(given) or []
    if len(vector) != 3 or not (length := math.hypot(*vector)):
        raise ValueError("write x, y, z or three numbers, not all zero, such as 1,1,1")
    return [component / length for component in vector]


def _wavevectors(given: Any) -> Any:
    """Each item is a point such as `1,1/3`, or a path such as `0,0..1,0..1,1`."""
    from hzlib.systems.formats import values

    if given is None:
        return None
    points = []
    for item in given if values.is_list(given) else [given]:
        parts = item.split("..") if isinstance(item, str) else [item]
        if len(parts) == 3 and "," not in item:  # start..stop..step, on a line
            points += [[number] for number in _numbers(item)]
            continue
        corners = [_numbers(part) or [] for part in parts]
        if len({len(corner) for corner in corners}) > 1:
            raise ValueError("the corners of a path need equally many components: 0,0..1,0..1,1")
        points.append(corners[0])
        for start, stop in zip(corners, corners[1:], strict=False):
            points += [
                [a + (b - a) * k / 8 for a, b in zip(start, stop, strict=True)] for k in range(1, 9)
            ]
    if len({len(point) for point in points}) != 1 or len(points) > MOST_POINTS:
        raise ValueError(f"give 1 to {MOST_POINTS:,} points with equally many components")
    return points


Numbers = Annotated[tuple[float, ...] | None, BeforeValidator(_numbers)]
Direction = Annotated[tuple[float, float, float], BeforeValidator(_direction)]


class MagnetisationSettings(Section):
    """M(H) at zero temperature."""

    axis: Direction = Field(_AXES["z"], description="the field's direction: x, y, z or 3 numbers")
    fields: Numbers = Field(None, description="values of h; by default the steps, or a sweep")
    tesla: Numbers = Field(None, description="values of B, which acts through the g-tensors")
    seconds: float = Field(600.0, gt=0, description="time budget for each system")
    max_bond: int | None = Field(None, ge=1, description="largest χ, beyond diagonalisation")

    @field_validator("tesla")
    @classmethod
    def _is_alone(cls, tesla: object, info: ValidationInfo) -> object:
        if tesla is not None and info.data.get("fields") is not None:
            raise ValueError("give either `fields` or `tesla`")
        return tesla


class ThermalSettings(Section):
    """Thermodynamics, at the system's own field."""

    temperatures: Annotated[tuple[PositiveFloat, ...] | None, BeforeValidator(_numbers)] = Field(
        None, description="in kelvin if the units are physical; by default the data's, or a range"
    )
    axis: Direction | None = Field(
        _AXES["z"], description="of the susceptibility: x, y, z, 3 numbers, or powder"
    )
    method: Literal["auto", "exact", "lanczos", "purification"] = Field(
        "auto", description="by default the quickest that is accurate"
    )
    seconds: float = Field(300.0, gt=0, description="time budget for each system")
    tolerance: float = Field(
        0.005, ge=1e-6, le=0.2, description="stop when the errors are this part of a curve's peak"
    )
    samples: int | None = Field(
        None, ge=8, le=10**5, description="random vectors of lanczos; by default until accurate"
    )
    max_bond: int | None = Field(None, ge=1, description="largest χ of purification")
    data: str | None = Field(None, min_length=1, description="a table of measured χ(T) or C(T)")
    fit: tuple[str, ...] = Field((), description="parameters to fit to the data, such as J,g")

    @field_validator("axis", mode="before")
    @classmethod
    def _powder_has_no_axis(cls, axis: object) -> object:
        return None if isinstance(axis, str) and axis.strip().lower() == "powder" else axis

    @field_validator("samples")
    @classmethod
    def _is_for_lanczos(cls, samples: int | None, info: ValidationInfo) -> int | None:
        if samples and info.data.get("method") in ("exact", "purification"):
            raise ValueError("only the method lanczos draws samples")
        return samples

    @field_validator("fit", mode="before")
    @classmethod
    def _as_on_the_command_line(cls, names: object) -> object:
        return names.replace(",", " ").split() if isinstance(names, str) else names or ()

    @field_validator("fit")
    @classmethod
    def _names_each_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) < len(names):
            raise ValueError("a parameter is listed twice; list each once")
        return names


class DynamicsSettings(Section):
    """S(q, ω) at zero temperature."""

    q: Annotated[tuple[tuple[float, ...], ...] | None, BeforeValidator(_wavevectors)] = Field(
        None, description="points or paths, in units of π; by default 0 to π along the first axis"
    )
    omega: Numbers = Field(None, description="energies; by default the whole spectrum")
    broadening: PositiveFloat | None = Field(
        None, description="σ of the Gaussian; by default a tenth of the strongest coupling"
    )
    method: Literal["auto", "lanczos", "tdvp"] = Field(
        "auto", description="by default the quickest that is accurate"
    )
    seconds: float = Field(600.0, gt=0, description="time budget for each system")
    tolerance: float = Field(
        0.005, ge=1e-6, le=0.2, description="stop when the errors are this part of the peak"
    )
    max_bond: int | None = Field(None, ge=1, description="largest χ of tdvp")
