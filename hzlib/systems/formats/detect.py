"""Recognise an input by its content and hand it to its reader."""

import re
from collections.abc import Iterator, Sequence

from hzlib.config.systems import ReadOptions
from hzlib.systems.formats import (
    bqm,
    fcidump,
    files,
    graphml,
    hamlib,
    openfermion,
    rows,
    stdface,
    table,
    tb2j,
    values,
    xdiag,
)
from hzlib.systems.formats.documents import read_documents, starts_like_json
from hzlib.systems.formats.gset import read_gset
from hzlib.systems.formats.header import find_header
from hzlib.systems.formats.structured import read_all
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, Malformed, quoted

_YAML = re.compile(r"\s*(?:- |---|[^\s,;:]+\s*:(?:\s|$))")
_SECTION = re.compile(r"\s*\[+\s*[^\W\d][\w .-]*\]")
_OUR_KEY = re.compile(r"[\s\"'-]*(?i:n_s\w+|exchange|systems|lattice|size|spec|nodes|J|field)\W*:")
_NATIVE_YAML = re.compile(r"[\s-]*(?:exchange|systems|cell|terms)\s*:\s*(?:[\[#&]|$)")


def read_content(data: bytes, options: ReadOptions) -> Iterator[Hamiltonian]:
    if data.startswith(hamlib.MAGIC):
        return iter([hamlib.read_hamlib(data, options)])
    return read_text(files.decode(data), options)


def read_text(text: str, options: ReadOptions) -> Iterator[Hamiltonian]:
    if graphml.is_graphml(text):
        return graphml.read_graphml(text, options)
    if not starts_like_json(text) and tb2j.is_tb2j(text):
        return iter([tb2j.read_tb2j(text, options)])
    head = rows.head(text)
    # Settled first, since labels and metadata can look like a header or a term.
    if any(_NATIVE_YAML.match(line.text) for line in head):
        return read_all(read_documents(text), options)
    if xdiag.is_xdiag(text):
        return iter([xdiag.read_xdiag(text, options)])
    if stdface.is_stdface(head):
        return iter([stdface.read_stdface(text, options)])
    first_term = openfermion.first_term(head)
    if starts_like_json(text) and first_term is None:
        try:
            return read_all(read_documents(text), options)
        except Malformed:
            # A table's title may start with a bracket.
            if not ((header := find_header(head)) and header.confirmed):
                first = next(line for line in head if not line.is_comment)
                if _SECTION.match(first.text):
                    raise _unknown(first) from None
                raise
    system = (
        openfermion.read_openfermion(text, first_term, options)
        if first_term
        else _read_rows(text, head, options)
    )
    if system:
        return iter([system])
    try:
        return read_all(read_documents(text), options)
    except Malformed:
        if any(_OUR_KEY.match(line.text) for line in head):
            raise
        raise _unknown(head[0]) from None


def _read_rows(text: str, head: Sequence[rows.Line], options: ReadOptions) -> Hamiltonian | None:
    """The system of a file with one term a line; None if the text is YAML."""
    if fcidump.is_fcidump(head):
        return fcidump.read_fcidump(text, head, options)
    lines = [line for line in head if not line.is_comment]
    is_yaml = any(_YAML.match(line.text) for line in lines)
    if bqm.vartype_line(head):
        return bqm.read_coo(text, head, options)

    header = find_header(head)
    named = header is not None and any(line.number == header.line for line in lines)
    start = next((k for k, line in enumerate(lines) if line.is_numbers), len(lines))
    # Rows of numbers below a bracket belong to a YAML list.
    numbers = [] if is_yaml and any("[" in ln.text for ln in lines[:start]) else lines[start:]
    widths = [len(line.cells) for line in numbers[:2]]
    # A comment such as `# i j w` must not turn a MaxCut instance into a Heisenberg model.
    if not named and numbers and options.format != "table":
        if options.format in ("dimod-spin", "dimod-binary") and widths[0] != 2:
            return bqm.read_coo(text, head, options)
        has_sizes = widths[0] == 2 and all(map(_is_site, numbers[0].cells))
        if options.format == "gset" or has_sizes and (header is None or widths[1:] == [3]):
            return read_gset(text, numbers, options)
    if header and (header.confirmed or named and not is_yaml):
        return table.read_table(text, header, options)
    if not lines or is_yaml and not numbers:
        return None
    if options.format == "table":
        return table.read_table(text, table.bare_header(lines[0]), options)
    raise _unrecognised(lines[0], bool(numbers))


def _is_site(cell: str) -> bool:
    number = values.as_number(cell)
    return bool(re.search(r"\w", cell)) if number is None else not number % 1


def _unrecognised(first: rows.Line, has_numbers: bool) -> BadInput:
    cells = first.cells
    is_row = first.is_numbers or len(cells) == 3 and rows.looks_numeric(cells[2])
    if is_row and all(map(_is_site, cells[:2])):
        return BadInput(
            "rows with no header are ambiguous: a table of Heisenberg bonds, or a dimod model? "
            "Add the header `i j J`, or pass --format table, --format dimod-spin or "
            "--format dimod-binary (in a config: `format`).",
            first.place,
        )
    return _unknown(first, has_numbers)


def _unknown(first: rows.Line, has_numbers: bool = False) -> BadInput:
    table = (
        " A bond table needs a header with the columns i, j (or source, target) and J (or weight, "
        "or Jx Jy Jz)."
    )
    return BadInput(
        f"this is not a known format: none starts with {quoted(first.text.strip())}."
        f"{table * has_numbers} The formats are JSON, YAML, bond tables, Gset, OpenFermion text, "
        "HamLib, dimod COO, GraphML, FCIDUMP, TB2J's exchange.out, HPhi's StdFace and XDiag.",
        first.place,
    )
