"""How input files are read."""

from typing import Any, Literal

from pydantic import Field

from hzlib.config.base import Section

SystemEntry = str | dict[str, Any]
"""A path, a glob, a lattice spec, `{file: PATH}` with options of its own, or a native system."""


class ReadOptions(Section):
    """What a file cannot say about itself. Each is also a flag of every command."""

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
    convention: Literal["textbook", "pauli"] | None = Field(
        default=None,
        description="whether couplings multiply S or Pauli matrices, where a file is silent",
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="the decimal mark, where a number such as 1,234 is ambiguous"
    )
    default_weight: float | None = Field(
        default=None, description="the coupling of edges that have none"
    )

    def read_options(self) -> "ReadOptions":
        """These options alone, without the other settings of a subclass."""
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})
