"""Bond tables: CSV, TSV or columns between spaces."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.bonds import Place, merge_repeats, sorted_bonds
from hzlib.systems.formats import components, rows, values
from hzlib.systems.formats.cells import NO_SITE, Labels, Numbers
from hzlib.systems.formats.components import COUPLINGS, FIELDS
from hzlib.systems.formats.description import assemble, convention_factors, site_labels
from hzlib.systems.formats.header import Header
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, plain, quoted, within

_BARE = {2: "i j", 3: "i j J", 5: "i j Jx Jy Jz", 11: " ".join(["i j", *list(COUPLINGS)[4:13]])}
_COUNTERS = {"", "id", "index", "no", "no.", "#", "bond", "unnamed:0"}
_STATED_CONVENTION = re.compile(r'\W*convention"?\s*[:=,;\t]\s*"?(textbook|pauli)\b', re.IGNORECASE)

Columns = dict[str, np.ndarray]


def bare_header(first: rows.Line) -> Header:
    """The header that a table without one would have."""
    if len(first.cells) not in _BARE:
        raise BadInput(
            f"{len(first.cells)} cells are neither `i j J` nor `i j Jx Jy Jz`. Add a header.",
            first.place,
        )
    names = _BARE[len(first.cells)].split()
    return Header(first.number - 1, first.delimiter, names, names)


def read_table(text: str, header: Header, options: ReadOptions) -> Hamiltonian:
    header.check()
    has_fields = bool(FIELDS.keys() & header.roles)
    rows.check_length(text, header.line, limits.BONDS + has_fields * limits.SITES)
    labels = Labels()
    columns, warnings = _read_columns(text, header, labels, options)
    lines, first = columns.pop("line"), columns.pop("i")
    second = columns.pop("j", np.full_like(first, NO_SITE))
    _refuse(first == NO_SITE, lines, "the site i is missing. Fill it in, or delete the row.")
    is_bond = second != NO_SITE
    sites, nodes = labels.sites(np.concatenate([first, second[is_bond]]))
    first, second = sites[: len(first)], sites[len(first) :]
    limits.check_size(len(nodes), len(second))

    on_bonds, on_sites = _by_kind_of_row(columns, is_bond, lines, warnings)
    place = rows.at_lines(lines[is_bond])
    exchange, notes = components.exchange_of(on_bonds, len(second), options.default_weight, place)
    pairs = np.stack([first[is_bond], second], axis=1)
    pairs, exchange = sorted_bonds(
        len(nodes), pairs, exchange, place, duplicates=options.duplicates, labels=nodes
    )
    place = rows.at_lines(lines[~is_bond])
    field = _field(first[~is_bond], on_sites, nodes, options.duplicates, place)

    above = (line.text for line in rows.head(text) if line.number <= header.line)
    stated = next((match[1] for match in map(_STATED_CONVENTION.match, above) if match), None)
    bond_factor, field_factor, convention = convention_factors(stated, options.convention)
    exchange *= bond_factor
    units = sorted(set(header.units) - {""})
    if len(units) > 1:
        warnings.append(f"the columns are in {listed(units)}, and no unit is converted")
    return assemble(
        len(nodes),
        pairs,
        exchange,
        field_factor * field,
        nodes=site_labels(nodes),
        units=units[0] if len(units) == 1 else "",
        conventions=(f"bond table: {convention}", _columns_note(header), *notes),
        warnings=(*warnings, *_label_warnings(nodes)),
    )


def _read_columns(
    text: str, header: Header, labels: Labels, options: ReadOptions
) -> tuple[Columns, list[str]]:
    """An array for each role, and for "line"; and warnings about numbers in other columns."""
    numbers, width = Numbers(options.decimal, header.delimiter), len(header.roles)
    parts: dict[str, list[np.ndarray]] = {role: [] for role in ("line", *header.roles) if role}
    unread: dict[str, str] = {}
    for lines, block in rows.blocks(text, header.line, header.delimiter):
        if not parts["line"] and _is_units(block[0], header):
            lines, block = lines[1:], block[1:]
        if not block:
            continue
        if set(map(len, block)) != {width}:
            block = values.each(lambda row: _fitted(row, header), block, rows.at_lines(lines))
        parts["line"].append(lines)
        cells_of = zip(*block, strict=True)
        for name, role, cells in zip(header.names, header.roles, cells_of, strict=True):
            if role:
                reader = labels if role in ("i", "j") else numbers
                parts[role].append(reader.read(cells, rows.at_lines(lines, name)))
            elif name not in unread and plain(name) not in _COUNTERS and _holds_numbers(cells):
                with within(f"line {header.line}"):
                    unread[name] = components.unread(name, "column")
    if not parts["line"]:
        raise BadInput("there are no rows below this header. Add some.", f"line {header.line}")
    numbers.check()
    return {role: np.concatenate(part) for role, part in parts.items()}, list(unread.values())


def _holds_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.strip()][:20]
    return 2 * sum(map(rows.looks_numeric, filled)) > len(filled)


def _is_units(row: list[str], header: Header) -> bool:
    """A row of units has no digit, and nothing that could name its first site."""
    site = dict(zip(header.roles, row, strict=False)).get("i", "")
    return not re.search(r"\d", "".join(row)) and bool(re.fullmatch(r"[\s-]*|\s*[(\[].*", site))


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


def _by_kind_of_row(
    columns: Columns, is_bond: np.ndarray, lines: np.ndarray, warnings: list[str]
) -> tuple[Columns, Columns]:
    """The components of the rows with a j, and those of the rows without."""
    on_bonds = {name: column[is_bond] for name, column in columns.items() if name in COUPLINGS}
    if not is_bond.all() and columns.keys() == {"Jx", "Jy", "Jz"}:
        warnings.append("in rows with no j, the columns Jx Jy Jz are read as the field hx hy hz")
        columns = {"h" + name[1]: np.where(is_bond, np.nan, c) for name, c in columns.items()}
    has_field = is_bond.copy()
    for name, column in columns.items():
        nonzero = np.nan_to_num(column) != 0
        if name in FIELDS:
            has_field |= ~np.isnan(column)
            problem = f"a bond's row cannot give {name}. Give fields in rows that have no j."
            _refuse(nonzero & is_bond, lines, problem)
        else:
            problem = f"this row has {name} but no j. Fill in j; a field goes under hx hy hz."
            _refuse(nonzero & ~is_bond, lines, problem)
    _refuse(~has_field, lines, "this row has no j and no hx hy hz. Complete it, or delete it.")
    return on_bonds, {name: column[~is_bond] for name, column in columns.items() if name in FIELDS}


def _refuse(wrong: np.ndarray, lines: np.ndarray, problem: str) -> None:
    if wrong.any():
        raise BadInput(problem, f"line {lines[wrong.argmax()]}")


def _field(
    sites: Int[np.ndarray, " rows"],
    given: Columns,
    nodes: list[Any],
    duplicates: str | None,
    place: Place,
) -> Float[np.ndarray, "sites 3"]:
    def repeated(row: int) -> str:
        return f"site {quoted(nodes[sites[row]])} already has a field"

    order = np.argsort(sites, kind="stable")
    vectors = components.field_of(given, len(sites))[order]
    kept, vectors = merge_repeats(sites[order], vectors, order, duplicates, place, repeated)
    field = np.zeros((len(nodes), 3))
    field[kept] = vectors
    return field


def _columns_note(header: Header) -> str:
    columns = list(zip(header.names, header.roles, strict=True))
    read = [name if name == role else f"{name} as {role}" for name, role in columns if role]
    others = [name for name, role in columns if name and not role]
    return f"columns read: {listed(read, 20)}" + f"; not read: {listed(others)}" * bool(others)


def _label_warnings(nodes: list[Any]) -> list[str]:
    """A slip in a label would quietly make one more site."""
    names = [node for node in nodes if isinstance(node, str)]
    warnings = []
    if 0 < 2 * len(names) < len(nodes):
        warnings.append(f"most sites have numbers, but some have names: {listed(names, 4)}")
    if len({name.casefold() for name in names}) < len(names):
        warnings.append("labels that differ only in letter case are different sites")
    if not names and nodes[-1] - nodes[0] >= len(nodes):
        warnings.append(
            f"the labels run from {nodes[0]} to {nodes[-1]}, but only {len(nodes)} of them occur; "
            "the others are not sites"
        )
    return warnings
