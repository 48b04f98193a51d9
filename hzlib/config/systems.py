"""How input files are read."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from hzlib.config.base import Section

SystemEntry = str | dict[str, Any]
"""A path, a glob, a lattice spec, `{file: PATH}` with options of its own, or a native system."""


def _as_typed(value: Any) -> Any:
    """A config's number, list or mapping as it would be typed after the flag."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_as_typed(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        is_nested = value and all(isinstance(item, list | tuple) for item in value)
        return (";" if is_nested else ",").join(str(_as_typed(item)) for item in value)
    return value if value is None else str(value)


def _as_repeated(value: Any) -> Any:
    """Likewise, for a flag that may be repeated."""
    items = value if isinstance(value, list | tuple) else [value] if value else []
    return [_as_typed(item) for item in items] or None


_Typed = Annotated[str | None, BeforeValidator(_as_typed, json_schema_input_type=Any)]
_Repeated = Annotated[list[str] | None, BeforeValidator(_as_repeated, json_schema_input_type=Any)]


class SharedOptions(Section):
    """The reading options that a campaign may set for all its entries."""

    duplicates: Literal["once", "sum"] | None = Field(
        default=None, description="count a bond that is listed twice once, or add the entries up"
    )
    key: str | None = Field(
        default=None,
        description="which Hamiltonian to take from a JSON or HDF5 file that holds several",
    )
    format: Literal["table", "gset", "dimod-spin", "dimod-binary"] | None = Field(
        default=None, description="what a file of bare numbers, with no header, holds"
    )
    convention: Annotated[
        Literal["textbook", "pauli", "-J", "2J", "-2J"] | None,
        BeforeValidator(
            lambda name: name.replace("\u2212", "-") if isinstance(name, str) else name
        ),
    ] = Field(
        default=None,
        description="where a file is silent, whether H is J S·S (textbook), J σ·σ, or −J, 2J or "
        "−2J times S·S",
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="the decimal mark, where a number such as 1,234 is ambiguous"
    )
    default_weight: float | None = Field(
        default=None, description="the coupling of edges that have none"
    )
    spin: _Typed = Field(
        default=None, description="the spin where a file gives none: 3/2, 1,1/2 or Fe=5/2,Cr=3/2"
    )
    size: _Typed = Field(default=None, description="how often a unit cell repeats, such as 4x4x1")
    periodic: _Typed = Field(
        default=None, description="the sides of a tiled cell that wrap round: true, false or xy"
    )
    coupling: _Repeated = Field(
        default=None, description="the value of a coupling that a file only names, as NAME=VALUE"
    )
    ignore: _Repeated = Field(
        default=None, description="a key, column or directive that is no part of the Hamiltonian"
    )

    def read_options(self) -> "ReadOptions":
        """These options alone, without the other settings of a subclass."""
        return ReadOptions(**{name: getattr(self, name) for name in SharedOptions.model_fields})


class ReadOptions(SharedOptions):
    """What a file cannot say about itself. Each is also a flag of every command."""

    # Not shared, since a campaign's own `cluster` is about Slurm.
    cluster: _Typed = Field(
        default=None, description="the vectors of a torus in units of the cell's, such as 2,2,-2,4"
    )

    def read_options(self) -> "ReadOptions":
        return self
