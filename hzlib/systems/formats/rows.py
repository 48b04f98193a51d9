"""Text as rows of cells, a block at a time, so that a long file never becomes Python objects."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from hzlib.systems import limits
from hzlib.systems.bonds import Place
from hzlib.systems.formats import values
from hzlib.systems.names import BadInput

# A spreadsheet's errors, such as #REF!, are cells and not comments.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
_LAST_COMMENT = re.compile(r"\s#(?!N/A|[A-Z/0]+[!?]).*")
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_NO_ROW = re.compile(r"\n(?=[ \t,;]*+(?:[\n#]|\Z))")
_BLOCK_ROWS = 1024
_BLOCK_CHARACTERS = 2**16


class Line(NamedTuple):
    number: int
    text: str

    @property
    def place(self) -> str:
        return f"line {self.number}"

    @property
    def is_comment(self) -> bool:
        return bool(_COMMENT.match(self.text))

    @property
    def delimiter(self) -> str:
        """What separates the cells of a row that has no header; a space stands for any blanks."""
        text = _LAST_COMMENT.sub("", self.text)
        if ";" in text:
            return ";"
        words = text.split()
        # The commas of `1 2 0,5` are decimal marks.
        return "," if "," in "".join(words[:2]) else " "

    @property
    def cells(self) -> list[str]:
        return [cell for cell in split(self.text, self.delimiter) if cell]

    @property
    def is_numbers(self) -> bool:
        cells = self.cells
        return len(cells) > 1 and not self.is_comment and all(map(looks_numeric, cells))


def looks_numeric(cell: str) -> bool:
    return values.as_number(cell.replace(",", ".")) is not None


def head(text: str) -> list[Line]:
    """The first lines that are not blank: enough to tell the format."""
    found, rows = [], 0
    for number, line in enumerate(itertools.islice(_lines(text), 10_000), 1):
        if line.strip(' \t,;"|-:=') or line.startswith("---"):
            found.append(Line(number, line[:2000]))
            rows += not found[-1].is_comment
            if rows == 100:
                break
    return found


def filled_lines(text: str) -> Iterator[Line]:
    return (Line(number, line) for number, line in enumerate(_lines(text), 1) if line.strip())


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line, without padding."""
    if delimiter == " ":
        return _words(line)
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _words(line: str) -> list[str]:
    if "#" in line:
        line = _LAST_COMMENT.sub("", line)
    if '"' in line:
        return [inside or bare for inside, bare in _WORD.findall(line)]
    return line.split()


def _lines(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS)
        end = len(text) if end < 0 else end
        yield from text[start:end].split("\n")
        start = end + 1


def check_length(text: str, after: int, limit: int) -> None:
    """Refuse more than `limit` rows below line `after`, without reading them."""
    count = text.count("\n") + 1 - after
    if count > limit:
        limits.check(count - sum(1 for _ in _NO_ROW.finditer(text)), limit, "rows")


def blocks(
    text: str, after: int, delimiter: str
) -> Iterator[tuple[Int[np.ndarray, " rows"], Sequence[list[str]]]]:
    """Line numbers and cells of the rows below line `after`, but for comments and blank rows."""
    lines = itertools.islice(_lines(text), after, None)
    lines_kept = ("" if "#" in line and _COMMENT.match(line) else line for line in lines)
    if delimiter == " ":
        numbered: Iterator[tuple[int, list[str]]] = enumerate(map(_words, lines_kept), after + 1)
    else:
        numbered = _delimited(lines_kept, after, delimiter)
    filled = (item for item in numbered if "".join(item[1]).strip(" \t-:=,;"))
    while block := list(itertools.islice(filled, _BLOCK_ROWS)):
        numbers, rows = zip(*block, strict=True)
        yield np.array(numbers), rows


def _delimited(lines: Iterator[str], after: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    padding = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    unpadded = (padding.sub('"', line) if '" ' in line else line for line in lines)
    # Unless it is strict, the reader lets an open quote swallow the rest of the file.
    reader = csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = after + 1
    try:
        for row in reader:
            yield number, row
            number = after + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(
            f"this row cannot be split into cells ({error}). Check its quotation marks.",
            f"line {number}",
        ) from None


def at_lines(numbers: Int[np.ndarray, " rows"], column: str = "") -> Place:
    return lambda row: f"line {numbers[row]}" + f", column {column}" * bool(column)
