"""In a bond table, `#1` may be a site and not the start of a comment."""

import re

from hzlib.systems.formats import rows
from hzlib.systems.formats.header import Header
from hzlib.systems.names import BadInput, quoted

_LABEL = re.compile(r"#(?!N/A|[A-Z/0]+[!?])[^\s#]+")


def with_quoted_labels(text: str, header: Header) -> str:
    """The text with such labels in quotes. A row that is merely commented out stays a comment."""
    lines = text.split("\n") if re.search(r"#[^\s#]", text) else []
    ends = [k for k, role in enumerate(header.roles) if role in ("i", "j")]
    numbers = [k for k, role in enumerate(header.roles) if role not in ("i", "j", "")]
    live: set[str] = set()
    doubtful: dict[int, list[str]] = {}
    for index in range(header.line, len(lines)):
        line = lines[index]
        cells = line.split() if header.delimiter == " " else rows.split(line, header.delimiter)
        cells += [""] * (len(header.roles) - len(cells))
        sites = [cells[k].strip('"') for k in ends]
        is_row = any(rows.looks_numeric(cells[k]) for k in numbers) or not numbers and all(sites)
        if not line.lstrip().startswith("#"):
            live.update(sites)
        if is_row and any(_LABEL.fullmatch(cells[k]) for k in ends):
            doubtful[index] = cells
    known = live | {cells[k] for cells in doubtful.values() for k in ends if k}
    has_numbers = any(map(rows.looks_numeric, live))
    for index, cells in doubtful.items():
        first = cells[0]
        if first.startswith("#") and (0 not in ends or first not in known):
            among_such = any(site.startswith("#") for site in known)
            is_usual = has_numbers and rows.looks_numeric(first[1:]) and not among_such
            if 0 not in ends or first[1:] in known or is_usual:
                continue
            if not among_such:
                raise BadInput(
                    f'is {quoted(first)} a site, or is this row a comment? Write "{first}" in '
                    "quotes for a site, or put a space after the # for a comment.",
                    f"line {index + 1}",
                )
        for label in {cells[k] for k in ends if _LABEL.fullmatch(cells[k])}:
            whole = rf"(?<![^\s,;|]){re.escape(label)}(?![^\s,;|])"
            lines[index] = re.sub(whole, r'"\g<0>"', lines[index])
    return "\n".join(lines) if doubtful else text
