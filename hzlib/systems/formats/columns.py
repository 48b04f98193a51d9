"""Columns of text as numbers or as site labels."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hzlib.systems import limits
from hzlib.systems.bonds import Place
from hzlib.systems.entries import natural_order
from hzlib.systems.formats import rows, values
from hzlib.systems.names import BadInput, quoted

NO_SITE = np.iinfo(np.int64).min

_EMPTY = {"", "-", "\u2013", "\u2014"}
_NO_LABEL = re.compile(r"nan|null|none|#?n/a|#[a-z/0]+[!?]", re.IGNORECASE)
# Fortran has no room for the E of a three-digit exponent.
_NO_EXPONENT_LETTER = re.compile(r"(\.[0-9]+)([-+][0-9]{3})$")
_FIRST_NAME = 2**62  # whole numbers are their own codes, and the codes of names start here
_MARKS = {"point": ".", "comma": ","}
_GROUPED = {
    mark: re.compile(rf"\D?[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_EITHER_WAY = r" *+[^\d\n.,]?[1-9]\d{{0,2}}[{}]\d{{3}} *$"
_AMBIGUOUS = {mark: re.compile("(?m)^" + _EITHER_WAY.format(mark)) for mark in ".,"}
_DECIMAL = {
    mark: re.compile(rf"(?m)^(?!{_EITHER_WAY.format(mark)})[^#\n]*[{mark}][^.,\n]*+$")
    for mark in ".,"
}


class Numbers:
    """Reads the numbers of one file, whose other cells say whether 1,234 is near 1 or 1000."""

    def __init__(
        self, decimal: str | None, delimiter: str, named: Callable[[str], Any] = str
    ) -> None:
        """`named` gives the number of a coupling's name."""
        self._named = named
        self._mark = _MARKS.get(decimal or "")
        self._delimiter = delimiter
        self._decimal_marks: set[str] = set()
        self._ambiguous: dict[str, tuple[str, str]] = {}

    def read(self, cells: Sequence[str], place: Place) -> Float[np.ndarray, " rows"]:
        """NaN stands for an empty cell."""
        joined = "\n".join(cells)
        for mark in ".,":
            if self._mark is None and mark in joined:
                self._note(mark, joined, place)
        if self._mark != "," and "_" not in joined:
            try:
                result = np.array(cells, np.float64)
                if (np.abs(result) <= limits.MAGNITUDE).all():
                    return result
            except ValueError:
                pass
        return np.array(values.each(self._number, cells, place), np.float64)

    def _note(self, mark: str, joined: str, place: Place) -> None:
        if mark not in self._decimal_marks and _DECIMAL[mark].search(joined):
            self._decimal_marks.add(mark)
        if mark not in self._ambiguous and (match := _AMBIGUOUS[mark].search(joined)):
            self._ambiguous[mark] = match[0].strip(), place(joined.count("\n", 0, match.start()))

    def _number(self, cell: str) -> float:
        cell = cell.partition(" #")[0].strip()
        if cell in _EMPTY:
            return np.nan
        mark = self._mark or max(".,", key=cell.rfind)
        digits = re.sub(rf"[^\d{mark}]", "", cell[1:]) if _GROUPED[mark].fullmatch(cell) else None
        spelt = (cell if digits is None else cell[0] + digits).replace(",", ".")
        number = values.as_number(_NO_EXPONENT_LETTER.sub(r"\1e\2", spelt))
        return values.number(self._named(cell) if number is None else number)

    def check(self) -> None:
        """After the last cell: refuse a number that the rest of the file leaves ambiguous."""
        # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
        commas = self._decimal_marks == {","} or not self._decimal_marks and self._delimiter == ";"
        unsure = {",": not commas, ".": "," in self._decimal_marks or "," in self._ambiguous}
        for mark, (cell, place) in self._ambiguous.items():
            if unsure[mark]:
                raise BadInput(
                    f"{quoted(cell)} is ambiguous: is {mark!r} the decimal mark, or does it group "
                    "thousands? Pass --decimal comma or --decimal point (in a config: `decimal`).",
                    place,
                )


class Labels:
    """Reads site labels as codes, and then puts the sites in order."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._names: dict[str, int] = {}

    def read(self, cells: Sequence[str], place: Place) -> Int[np.ndarray, " rows"]:
        """NO_SITE stands for an empty cell."""
        try:
            codes = np.array(cells, np.int64)
            if (
                codes.min() > -_FIRST_NAME
                and codes.max() < _FIRST_NAME
                and "_" not in "".join(cells)
            ):
                return codes
        except (ValueError, OverflowError):
            pass
        known = list(map(self._codes.get, cells))
        return np.array(values.each(self._code, cells, place) if None in known else known, np.int64)

    def _code(self, cell: str) -> int:
        if cell not in self._codes:
            self._codes[cell] = self._new_code(unicodedata.normalize("NFC", cell.strip()))
        return self._codes[cell]

    def _new_code(self, name: str) -> int:
        if name in _EMPTY or _NO_LABEL.fullmatch(name):
            return NO_SITE
        number = values.as_number(name.replace(",", ".")) if "/" not in name else None
        # A name such as 1d2 only looks like Fortran's 100.
        if number is None or abs(number) >= 2**53 or re.fullmatch(r"\d+[deDE]\d+", name):
            limits.check(len(self._names), limits.SITES, "sites")
            return self._names.setdefault(name, _FIRST_NAME + len(self._names))
        if number % 1:
            raise BadInput(
                f"{quoted(name)} cannot label a site: use whole numbers or names. "
                "Is a cell missing, or are the columns in another order?"
            )
        return int(number)

    def sites(self, codes: Int[np.ndarray, "..."]) -> tuple[Int[np.ndarray, "..."], list[Any]]:
        """Each code's site and each site's label: numbers in ascending order, then names."""
        names = sorted(self._names, key=lambda name: (natural_order(name.casefold()), name))
        if names:
            ranks = np.argsort([self._names[name] for name in names])
            named = codes >= _FIRST_NAME
            codes = codes.copy()
            codes[named] = _FIRST_NAME + ranks[codes[named] - _FIRST_NAME]
        found, sites = ranked(codes)
        limits.check_size(len(found))
        return sites, [*found[found < _FIRST_NAME].tolist(), *names]


def ranked(codes: Int[np.ndarray, "..."]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct codes in ascending order, and each code's place among them."""
    low = int(codes.min(initial=_FIRST_NAME))
    span = int(codes.max(initial=low)) - low + 1
    if span > codes.size:
        return np.unique(codes, return_inverse=True)
    # Labels are nearly always dense, and then a table takes linear time where sorting does not.
    shifted, present = codes - low, np.zeros(span, bool)
    present[shifted] = True
    return low + np.flatnonzero(present), (np.cumsum(present) - 1)[shifted]


def numeric_rows(
    text: str, first: rows.Line, layout: str, decimal: str | None, default: float | None = None
) -> tuple[Int[np.ndarray, "rows indices"], Float[np.ndarray, " rows"], Int[np.ndarray, " rows"]]:
    """The indices, value and line number of each row from `first` on.

    `layout` names the cells, like "i j w": one-letter names from i to l are indices. `default`
    stands in for a missing last cell.
    """
    names = layout.split()
    numbers, value = Numbers(decimal, first.delimiter), [n in "ijkl" for n in names].index(False)
    parts = [(np.zeros((0, len(names) - 1), np.int64), np.zeros(0), np.zeros(0, np.int64))]
    for lines, block in rows.blocks(text, first.number - 1, first.delimiter):
        place = rows.at_lines(lines)
        if set(map(len, block)) != {len(names)}:
            block = values.each(lambda row: _fitted(row, names, default), block, place)
        columns = list(zip(*block, strict=True))
        weights = numbers.read(columns.pop(value), place)
        if np.isnan(weights).any():
            raise BadInput(
                f"{names[value]} is empty. Fill it in.", place(int(np.isnan(weights).argmax()))
            )
        parts.append((np.stack([values.integers(c, place) for c in columns], 1), weights, lines))
    numbers.check()
    indices, weights, lines = map(np.concatenate, zip(*parts, strict=True))
    return indices, weights, lines


def _fitted(row: list[str], names: list[str], default: float | None) -> list[str]:
    while row and not row[-1].strip():
        row.pop()
    if len(row) == len(names) - 1 and default is not None:
        return [*row, f"{default:.17e}"]
    if len(row) != len(names):
        weightless = names[-1] == "w" and len(row) == 2
        remedy = "Give the weight, or pass --default-weight 1." if weightless else "Correct it."
        raise BadInput(f"{quoted(' '.join(row))} is not a row `{' '.join(names)}`. {remedy}")
    return row
