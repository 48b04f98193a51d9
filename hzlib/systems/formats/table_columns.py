"""The cells of a bond table as one array for each column that is read."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.systems import units
from hzlib.systems.formats import rows, unknown, values
from hzlib.systems.formats.columns import Labels, Numbers
from hzlib.systems.formats.components import COUPLINGS, FIELDS
from hzlib.systems.formats.header import Header
from hzlib.systems.formats.sweeps import Named
from hzlib.systems.names import BadInput, plain, quoted, within

_COUNTERS = {"", "id", "index", "no", "no.", "nr", "#", "row", "bond", "unnamed:0"}
_KNOWN = (
    "Rename it to J, Jx Jy Jz, Jxx…Jzz, Dx Dy Dz, hx hy hz, Bx By Bz, spin, single_ion, g, or "
    "da db dc for j's cell."
)

Columns = dict[str, np.ndarray]


def read_columns(
    text: str, header: Header, labels: Labels, options: ReadOptions, named: Named
) -> tuple[Columns, Header]:
    """An array for each role, and for "line"; and the header with the units of a row below it."""
    numbers, width = Numbers(options.decimal, header.delimiter, named), len(header.roles)
    parts: dict[str, list[np.ndarray]] = {role: [] for role in ("line", *header.roles) if role}
    for lines, block in rows.blocks(text, header.line, header.delimiter):
        if not parts["line"] and _is_units(block[0], header):
            with within(f"line {lines[0]}"):
                header = _with_units(header, block[0])
            lines, block = lines[1:], block[1:]
        if not block:
            continue
        if set(map(len, block)) != {width}:
            block = values.each(
                lambda row, own=header: _fitted(row, own), block, rows.at_lines(lines)
            )
        parts["line"].append(lines)
        cells_of = zip(*block, strict=True)
        for name, role, cells in zip(header.names, header.roles, cells_of, strict=True):
            if role:
                reader = labels if role in ("i", "j") else numbers
                parts[role].append(reader.read(cells, rows.at_lines(lines, name)))
            elif not unknown.is_ignored(name, options) and _could_matter(name, cells):
                with within(f"line {header.line}"):
                    if not name:
                        raise BadInput(
                            "a column of numbers has no name. Give it one, or delete it."
                        )
                    raise unknown.refusal(name, "column", _KNOWN)
    if not parts["line"]:
        raise BadInput("there are no rows below this header. Add some.", f"line {header.line}")
    numbers.check()
    return {role: np.concatenate(part) for role, part in parts.items()}, header


def _could_matter(name: str, cells: Sequence[str]) -> bool:
    """Remarks may hold the odd number, and a column that counts the rows holds whole ones."""
    filled = {cell.strip() for cell in cells} - {"", "-"}
    if plain(name) == "sign":
        return any(cell.strip() for cell in cells)
    if plain(name) in _COUNTERS and all(cell.isdecimal() for cell in filled):
        return False
    if plain(name) not in _COUNTERS and unknown.is_descriptive(name):
        return False
    if unknown.is_physical(name) or any(map(unknown.is_physical_word, filled)):
        return bool(filled)
    is_axes = bool(filled) and filled <= set("xyzXYZ")
    return is_axes or 2 * sum(map(unknown.is_quantity, filled)) >= max(len(filled), 1)


def _is_units(row: list[str], header: Header) -> bool:
    """A row of units has no number, and nothing that could name its first site."""
    site = dict(zip(header.roles, row, strict=False)).get("i", "")
    words = "".join(cell for cell in row if not units.energy_unit(cell.strip(" ()[]")))
    return not re.search(r"\d", words) and bool(re.fullmatch(r"[\s-]*|\s*[(\[].*", site))


def _with_units(header: Header, row: list[str]) -> Header:
    below = [cell.strip(" ()[]-") for cell in row] + [""] * len(header.roles)
    if header.delimiter == " " and len(row) < len(header.roles):
        raise BadInput(
            "it is not clear which columns these units belong to. Write - for the others."
        )
    for name, above, unit in zip(header.names, header.units, below, strict=False):
        if above and unit and above != unit:
            raise BadInput(f"the column {quoted(name)} has another unit here. Keep one of the two.")
    merged = [above or unit for above, unit in zip(header.units, below, strict=False)]
    return dataclasses.replace(header, units=merged)


def _fitted(row: list[str], header: Header) -> list[str]:
    """A row that is longer or shorter than the header, with a cell for each column."""
    roles = header.roles
    while len(row) > len(roles) and not row[-1].strip():
        row.pop()
    if len(row) > len(roles):
        extra = row[len(roles) - 1 :]
        if roles[-1] or all(map(rows.looks_numeric, extra[:1])):
            raise BadInput(
                f"this row has {len(row)} cells, but the header names {len(roles)}. Name each "
                "column; with decimal commas, separate the cells by semicolons."
            )
        return row[: len(roles)]  # A remark in the last column may hold the delimiter.
    on_sites = [role for role in roles if role == "i" or role in FIELDS]
    if header.delimiter == " " and 1 < len(on_sites) == len(row) < len(roles) and "j" in roles:
        if len(row) == sum(role in ("i", "j") or role in COUPLINGS for role in roles):
            raise BadInput("this row could be a bond or a field. Write - in its empty cells.")
        cells = dict(zip(on_sites, row, strict=True))
        return [cells.get(role, "") for role in roles]
    return row + [""] * (len(roles) - len(row))
