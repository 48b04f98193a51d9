"""Where a bond table's header is, and what its columns mean."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence

from hzlib.config.systems import ReadOptions
from hzlib.systems.formats import rows, unknown
from hzlib.systems.formats.components import COUPLINGS, component, multiple, without_multiple
from hzlib.systems.formats.rows import Line
from hzlib.systems.names import BadInput, plain, quoted

_ENDS = [("i", "j"), ("source", "target"), ("from", "to"), ("u", "v")]
_ENDS += [(word + a, word + b) for word in ("site", "node", "spin") for a, b in ("ij", "12", "ab")]
_SITES = {name: role for pair in _ENDS for name, role in zip(pair, "ij", strict=True)}
SPINS = ("spin", "Si", "Sj")
SHIFTS = ("da", "db", "dc")
_CELLS = {
    start + end: shift
    for start, ends in [("d", "abc"), ("dl", "abc"), ("t", "abc"), ("t", "xyz"), ("t", "123")]
    + [
        (word, ends)
        for word in ("r", "n", "cell", "shift", "offset")
        for ends in ("abc", "xyz", "123")
    ]
    for end, shift in zip(ends, SHIFTS, strict=True)
}
_THIRD_SITE = {"k", "sitek", "site3", "nodek", "node3"}
_UNIT = re.compile(r"(.*?\S) *(?:[(\[](.*)[)\]]|(?:/| in |_(?=(?i:m?ev|k|cm-?1|[gm]hz|t)$)) *(.+))")


@dataclasses.dataclass(frozen=True)
class Header:
    """`roles` has "i", "j", a component's name or "" for each column."""

    line: int  # the rows start below this one
    delimiter: str
    names: Sequence[str]
    roles: Sequence[str]
    units: Sequence[str]
    confirmed: bool = False  # by numbers in the row below
    is_written: bool = True

    def checked(self, options: ReadOptions) -> "Header":
        """With no role for the columns that `--ignore` lists."""
        place = f"line {self.line}"
        ignored = [unknown.is_ignored(name, options) for name in self.names]
        roles = [
            "" if skip and role not in ("i", "j") else role
            for role, skip in zip(self.roles, ignored, strict=True)
        ]
        for index, role in enumerate(roles):
            if role and role in roles[:index]:
                first, second = self.names[roles.index(role)], self.names[index]
                raise BadInput(
                    f"the columns {quoted(first)} and {quoted(second)} both give {role}. Keep one.",
                    place,
                )
            if (
                plain(self.names[index]) in _THIRD_SITE
                and self.names[index] != "K"
                and not ignored[index]
            ):
                raise BadInput(
                    f"the column {quoted(self.names[index])} makes terms on three sites, and a "
                    "table holds only bonds. Write them as `terms` in the native format; if the "
                    "column is a remark, rename it.",
                    place,
                )
        return dataclasses.replace(self, roles=roles)


def find_header(head: Sequence[Line]) -> Header | None:
    """The last line that names site columns above the first row of numbers.

    A title such as "J between i and j" names them too, but it stands above the header.
    """
    found, commented, numbers = None, True, None
    for line in head:
        header = _parsed(line) if commented or not line.is_comment else None
        if header and numbers:
            raise BadInput(
                f"these numbers stand above the header on line {line.number}. Move the header "
                "to the top, or start this line with # if it is a remark.",
                numbers.place,
            )
        if header:
            found, commented = header, line.is_comment
        elif line.is_comment or line.text.startswith("---"):
            continue
        elif found:
            delimiter = found.delimiter if found.delimiter in line.text else line.delimiter
            cells = rows.split(line.text, delimiter)
            if any(map(rows.looks_numeric, cells)) or _names_couplings(found, cells):
                is_yaml = re.match(r"\s*(?:-\s+[-\[{]|\[|[\w\"']+\s*:(?:\s|$))", line.text)
                return dataclasses.replace(found, delimiter=delimiter, confirmed=not is_yaml)
        elif line.is_numbers:
            commented, numbers = False, numbers or line
    return found


def _names_couplings(header: Header, cells: Sequence[str]) -> bool:
    """Whether the row is one such as `Cu1,Cu2,J1`."""
    own = (cell for role, cell in zip(header.roles, cells, strict=False) if role in COUPLINGS)
    return any(re.fullmatch(r"[JK]\w+", cell) for cell in own)


def _parsed(line: Line) -> Header | None:
    text = line.text.lstrip("# ") if line.is_comment else line.text
    for delimiter in ";\t,| ":
        if delimiter not in text:
            continue
        spaced = re.sub(r"\s+(?=[(\[])", "", text) if delimiter == " " else text
        names = rows.split(spaced, delimiter)
        parts = [_UNIT.fullmatch(unicodedata.normalize("NFKC", name[:100])) for name in names]
        bare = [part[1] if part else name for name, part in zip(names, parts, strict=True)]
        roles = _roles(bare)
        known = sum(role[:1] in ("i", "j", "J", "D", "h", "B") or role == "spin" for role in roles)
        # With spaces for a delimiter, any sentence about i and j would pass.
        is_prose = (
            delimiter == " " and 2 * sum(map(bool, roles)) < len(roles) and roles[:2] != ["i", "j"]
        )
        if "i" in roles and known > 1 and not is_prose:
            units = [
                p[2] or p[3] or "" if p and r else "" for p, r in zip(parts, roles, strict=True)
            ]
            return Header(line.number, delimiter, names, roles, units)
    return None


def _roles(names: Sequence[str]) -> list[str]:
    words = [plain(name) if multiple(name) == 1 else "" for name in names]
    roles = [
        _SITES.get(word) or _CELLS.get(word) or component(without_multiple(name)) or ""
        for name, word in zip(names, words, strict=True)
    ]
    jays = [index for index, word in enumerate(words) if word == "j"]
    if jays and "i" in roles:
        first = roles.index("i")

        def distance(index: int) -> tuple[int, bool, int]:
            return abs(index - first), names[index].isupper() != names[first].isupper(), -index

        # The j that stands nearest to i is the site, unless another column is.
        site = min(jays, key=distance) if roles.count("j") == len(jays) else None
        for index in jays:
            roles[index] = "j" if index == site else "J"
    if "weight" in roles:
        has_j = any(role in COUPLINGS and role[0] == "J" for role in roles)
        roles = [("" if has_j else "J") if role == "weight" else role for role in roles]
    return roles
