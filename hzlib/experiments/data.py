"""Measured curves: a table of temperatures, values and perhaps their errors."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.config.experiments import MOST_POINTS
from hzlib.systems import units
from hzlib.systems.formats import files, rows, values
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, quoted, within

_NAMES = {
    "temperatures": "t|temp|temperatures?",
    "susceptibility": "susceptibility|chi|x",
    "specific_heat": "specificheat|heatcapacity|c[pv]?|cm(ag)?",
    "chi_t": "(chi|x)(m|mol)?t",
    "molar_susceptibility": "molarsusceptibility|(chi|x)(m|mol)",
    "molar_heat": "molarheat",
    "entropy": "entropy",
    "thermal_energy": "thermalenergy",
    "magnetisation": "magneti[sz]ation",
    "moment": "moment",
}
_ERRORS = "errors?|err|sigma|std|uncertainty"
# The name that a unit makes of a column, and the letters of that unit in alphabetical order.
_UNITS = {
    "temperatures": {"k": "temperatures"},
    "susceptibility": dict.fromkeys(("cm3 mol", "emu mol", "emu mol oe"), "molar_susceptibility"),
    "chi_t": dict.fromkeys(("cm3 k mol", "emu k mol", "emu k mol oe"), "chi_t"),
    "specific_heat": {"j k mol": "molar_heat"},
}
_UNITS |= {"molar_susceptibility": _UNITS["susceptibility"], "molar_heat": _UNITS["specific_heat"]}
_PHYSICAL = ("chi_t", "molar_susceptibility", "molar_heat", "moment")


@dataclasses.dataclass(frozen=True, eq=False)
class Data:
    """Each curve has the name and the units of a result. NaN is a point that was not measured."""

    temperatures: Float[np.ndarray, " points"]
    values: Mapping[str, Float[np.ndarray, " points"]]
    errors: Mapping[str, Float[np.ndarray, " points"]]
    in_kelvin: bool = False  # whether the table says so
    unclear: tuple[str, ...] = ()  # names such as `chi`, which do not say for a site or a mole

    def arrays(self) -> dict[str, np.ndarray]:
        errors = {f"{name}_error": own for name, own in self.errors.items()}
        named = {"temperatures": self.temperatures, **self.values, **errors}
        return {f"data/{name}": array for name, array in named.items()}

    def check_units(self, system: Hamiltonian) -> None:
        if units.kelvin(system.units) and self.unclear:
            raise BadInput(
                f"the data's column {quoted(self.unclear[0])} may be for a site or for a mole. Add "
                "its unit, (cm3/mol) or (J/K/mol), or name it susceptibility or specific_heat.",
                system.tag,
            )
        if not units.kelvin(system.units) and (self.in_kelvin or self.values.keys() & _PHYSICAL):
            raise BadInput(
                "the data are in physical units, and the system is not. Give it `units`, such as "
                "K, meV or cm-1.",
                system.tag,
            )


def read_data(path: Path) -> Data:
    """A table whose header is its last line before the numbers, which may be a comment."""
    with within(str(path)):
        text = files.decode(files.read_bytes(path))
        lines = rows.head(text)
        first = next((k for k, line in enumerate(lines) if _has_numbers(line)), 0)
        if not first:
            raise BadInput(
                "a header and rows of numbers are needed. Start with one such as T,chi_t."
            )
        above = [line for line in lines[:first] if not line.is_comment] or lines[:first]
        # A first row with a bad temperature must be refused as a row, not taken for the header.
        while len(above) > 1 and _is_a_row(above[-1]):
            above.pop()
        header = above[-1].text.lstrip(" #")
        delimiter = next((mark for mark in "\t;," if mark in header), " ")
        if delimiter == " ":  # so that a unit stays with its name
            header = re.sub(
                r"\s*([(\[][^)\]]*[)\]])", lambda unit: unit[1].replace(" ", "*"), header
            )
        names = rows.split(header, delimiter)
        rows.check_length(text, above[-1].number, MOST_POINTS)
        table = []
        for numbers, block in rows.blocks(text, above[-1].number, delimiter):
            table += values.each(lambda row: _fitted(row, names), block, rows.at_lines(numbers))
        return data_of(dict(zip(_distinct(names), zip(*table, strict=True), strict=True)))


def _has_numbers(line: rows.Line) -> bool:
    cells = re.split(r"[\s;,]+", line.text.strip())
    return not line.is_comment and len(cells) > 1 and rows.looks_numeric(cells[0].strip('"'))


def _is_a_row(line: rows.Line) -> bool:
    cells = re.split(r"[\s;,]+", line.text.rstrip(" \t;,"))[1:]
    return bool(cells) and all(rows.looks_numeric(cell.strip('"')) for cell in cells)


def _distinct(names: list[str]) -> list[str]:
    """Each curve may be followed by a column that is called `error`."""
    return [name + " " * names[:k].count(name) for k, name in enumerate(names)]


def _fitted(cells: list[str], names: list[str]) -> list[Any]:
    if any(cell.strip() for cell in cells[len(names) :]):
        raise BadInput(f"this row has {len(cells)} cells, but the header names {len(names)}.")
    cells = [cell.strip() for cell in [*cells, *[""] * len(names)][: len(names)]]
    return [
        values.number(cell.replace(",", ".")) if cell and _meaning(name)[0] else np.nan
        for name, cell in zip(names, cells, strict=True)
    ]


def _meaning(name: str) -> tuple[str | None, str, list[str]]:
    """What a column holds (`error` for that of a curve), its bare name, and its unit's words."""
    text = unicodedata.normalize("NFKC", name).lower().replace("χ", "chi").replace("σ", "sigma")
    bare, _, unit = re.sub(r"[(\[/]", "\n", text, count=1).partition("\n")
    bare, words = (
        re.sub("[^a-z]", "", bare),
        sorted(re.findall("cm3|[a-z]+|10", unit.replace("^", ""))),
    )
    if re.fullmatch(f"({_ERRORS}).*|.*({_ERRORS})|d(chi.*|c[pv]?)", bare):
        return "error", re.sub(f"^({_ERRORS}|d)|({_ERRORS})$", "", bare), words
    return next((key for key, own in _NAMES.items() if re.fullmatch(own, bare)), None), bare, words


def data_of(columns: Mapping[str, Any]) -> Data:
    """From columns by name, as in a table's header."""
    found: dict[str, np.ndarray] = {}
    bare_names: dict[str, str] = {}
    errors, unclear, in_kelvin = {}, [], False
    for name, column in columns.items():
        meaning, bare, words = _meaning(str(name))
        if meaning is None:
            continue
        with within(f"column {quoted(str(name).strip())}"):
            try:
                numbers = np.asarray(column, float)
            except (TypeError, ValueError):
                raise BadInput("give a list of numbers.") from None
            if numbers.ndim != 1 or len(numbers) != len(next(iter(found.values()), numbers)):
                raise BadInput("give one number for each temperature.")
            if meaning == "error":
                of = bare_names.get(bare) if bare else next(reversed(found), None)
                if of is None or (numbers <= 0).any():
                    raise BadInput("errors must be above 0, and follow the column of their curve.")
                errors[of] = numbers
                continue
            if words and (meaning := _UNITS.get(meaning, {}).get(" ".join(words))) is None:
                raise BadInput(
                    "this unit is not known. Give T in K, χ in cm3/mol, χT in cm3 K/mol and C in "
                    "J/K/mol, or no unit."
                )
            if meaning in found:
                raise BadInput(f"an earlier column already gives {meaning}. Keep one.")
        in_kelvin |= meaning == "temperatures" and bool(words)
        if meaning in ("susceptibility", "specific_heat") and bare != meaning.replace("_", ""):
            unclear.append(str(name))
        found[meaning], bare_names[bare] = numbers, meaning
    temperatures = found.pop("temperatures", None)
    errors.pop("temperatures", None)
    if temperatures is None or not found:
        raise BadInput(
            f"the columns are {listed(list(map(str, columns)))}. Name one T, and another chi_t, "
            "molar_susceptibility, molar_heat, susceptibility or specific_heat."
        )
    if not len(temperatures) or not ((temperatures > 0) & np.isfinite(temperatures)).all():
        raise BadInput("each row needs a temperature above 0.")
    for name, own in errors.items():
        if (np.isnan(own) & ~np.isnan(found[name])).any():
            raise BadInput(f"some values of {name} have no error. Give all of them one, or none.")
    return Data(temperatures, found, errors, in_kelvin, tuple(unclear))
