"""Bond tables: CSV, TSV or columns between spaces."""

from typing import Any

import numpy as np
from jaxtyping import Int

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.bonds import Place, merge_repeats
from hzlib.systems.conventions import convention_of
from hzlib.systems.formats import components, rows, statements
from hzlib.systems.formats.columns import NO_SITE, Labels
from hzlib.systems.formats.components import COUPLINGS, FIELDS, TESLA
from hzlib.systems.formats.directives import OFFSET, Stated, directives_in
from hzlib.systems.formats.hash_labels import with_quoted_labels
from hzlib.systems.formats.header import SHIFTS, SPINS, Header
from hzlib.systems.formats.sweeps import Named
from hzlib.systems.formats.table_columns import Columns, read_columns
from hzlib.systems.formats.table_units import TableUnits
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, quoted, within
from hzlib.systems.unit_cell import UnitCell

_BARE = {2: "i j", 3: "i j J", 5: "i j Jx Jy Jz", 11: " ".join(["i j", *list(COUPLINGS)[4:13]])}
_ON_SITES = (*FIELDS, *TESLA, "single_ion", "g")
_DIRECTIVES = {
    key: name
    for key, name in (statements.KEYS | OFFSET | {"boundary": "periodic"}).items()
    if name not in ("tag", "category", "metadata", "reference")
}


def bare_header(first: rows.Line) -> Header:
    """The header that a table without one would have."""
    if len(first.cells) not in _BARE:
        raise BadInput(
            f"{len(first.cells)} cells are neither `i j J` nor `i j Jx Jy Jz`. Add a header.",
            first.place,
        )
    names = _BARE[len(first.cells)].split()
    return Header(
        first.number - 1, first.delimiter, names, names, [""] * len(names), is_written=False
    )


def read_table(text: str, header: Header, options: ReadOptions) -> Hamiltonian:
    header = header.checked(options)
    has_fields = bool(set(_ON_SITES) & set(header.roles))
    rows.check_length(text, header.line, limits.BONDS + has_fields * limits.SITES)
    text = with_quoted_labels(text, header)
    found = directives_in(text, header.line + 1, header.line * header.is_written)
    stated, labels, named = Stated(found, _DIRECTIVES, options), Labels(), Named(options)
    columns, header = read_columns(text, header, labels, options, named)
    lines, first = columns.pop("line"), columns.pop("i")
    second = columns.pop("j", np.full_like(first, NO_SITE))
    _refuse(first == NO_SITE, lines, "the site i is missing. Fill it in, or delete the row.")
    is_bond = second != NO_SITE
    sites, nodes = labels.sites(np.concatenate([first, second[is_bond]]))
    first, second = sites[: len(first)], sites[len(first) :]
    limits.check_size(len(nodes), len(second))
    stated.check(len(nodes))
    _refuse_second_header(header, nodes, first[is_bond], second, lines[is_bond])

    columns, keys, notes = _in_one_unit(columns, header, stated, options)
    columns, shifts = _shifts(columns, header, options, is_bond, lines)
    warnings = _label_warnings(nodes)
    on_bonds, on_sites = _by_kind_of_row(columns, is_bond, lines, warnings)
    place = rows.at_lines(lines[is_bond])
    exchange, assumed = components.exchange_of(on_bonds, len(second), options.default_weight, place)
    given = _of_sites(first[~is_bond], on_sites, nodes, options, rows.at_lines(lines[~is_bond]))
    given |= _spins(columns, first, second, is_bond, lines, nodes)
    ends = np.stack([first[is_bond], second], axis=1)
    cell = UnitCell(len(nodes), ends, shifts, exchange, on_sites=given, labels=nodes)
    notes = [_columns_note(header), *notes, *named.notes(), *assumed]
    return statements.finished(cell, keys, options, place, "bond table", notes, warnings=warnings)


def _refuse_second_header(
    header: Header, nodes: list[Any], first: np.ndarray, second: np.ndarray, lines: np.ndarray
) -> None:
    """A row `i,hz` would pass for a bond between two sites with these names."""
    if (name := header.names[header.roles.index("i")]) in nodes:
        is_column = np.array([bool(components.component(node)) for node in nodes])
        problem = "this is a second header. Join the tables: one header can name all the columns."
        _refuse((first == nodes.index(name)) & is_column[second], lines, problem)


def _in_one_unit(
    columns: Columns, header: Header, stated: Stated, options: ReadOptions
) -> tuple[Columns, dict[str, Any], list[str]]:
    """The columns, the directives' keys, and notes of the factors."""
    own = {
        role: unit for role, unit in zip(header.roles, header.units, strict=True) if role in columns
    }
    units, scaled, keys = TableUnits(own, stated.keys.get("units", "")), {}, {}
    for key, value in stated.keys.items():
        with within(stated.places[key]), within(key):
            name, keys_value = units.statement(key, value)
            if name in keys:
                raise BadInput(f"another comment gives {name} too. Keep one of them.")
            keys[name] = keys_value
    convention = keys.get("convention", options.convention)
    with within(f"line {header.line}"):
        for name, role in zip(header.names, header.roles, strict=True):
            if role not in columns:
                continue
            proper, factor = units.converted(role)
            if proper in scaled:
                raise BadInput(f"two columns give {proper}. Keep one.")
            multiple = components.multiple(name) if role in COUPLINGS else 1
            if multiple != 1:
                _check_multiple(name, convention)
                units.notes.append(f"the column {name} holds {multiple} times {role}")
            scaled[proper] = (
                columns[role] * (factor / multiple) if factor != multiple else columns[role]
            )
    applied = [f"{key} = {value}" for key, value in stated.keys.items()]
    notes = [f"comments applied: {listed(applied, 20)}"] * bool(applied) + units.notes
    return scaled, keys | {"units": units.unit}, notes


def _check_multiple(name: str, convention: str | None) -> None:
    if convention is None or convention_of(convention).operator != 1:
        raise BadInput(
            f"the column {quoted(name)} holds a multiple of J, and does not say how J enters H. "
            "Pass --convention -2J for H = −2J S_i·S_j, as in most of chemistry; -J for "
            "−J S_i·S_j; 2J for 2J S_i·S_j; or textbook for J S_i·S_j (in a config: `convention`)."
        )


def _shifts(
    columns: Columns, header: Header, options: ReadOptions, is_bond: np.ndarray, lines: np.ndarray
) -> tuple[Columns, Int[np.ndarray, "bonds axes"]]:
    """The other columns, and the cell of each bond's j."""
    roles = dict(zip(header.names, header.roles, strict=True))
    small = [name for name in ("dx", "dy", "dz") if roles.get(name) in columns]
    if small and not columns.keys() & SHIFTS and any(name[:1] == "J" for name in roles):
        steps = np.nan_to_num([columns[roles[name]] for name in small])
        if steps.any() and not (steps % 1).any():
            if not (options.size or options.cluster):
                raise BadInput(
                    f"do the whole numbers under {listed(small)} give j's cell, or the DM vector? "
                    "For a cell, pass --size or name them da db dc; for D, name them Dx Dy Dz.",
                    f"line {header.line}",
                )
            moved = {roles[name]: SHIFTS["xyz".index(name[1])] for name in small}
            columns = {moved.get(role, role): column for role, column in columns.items()}
    axes = max((k + 1 for k, role in enumerate(SHIFTS) if role in columns), default=0)
    steps = np.zeros((len(lines), axes))
    for axis, role in enumerate(SHIFTS[:axes]):
        steps[:, axis] = np.nan_to_num(columns.get(role, 0))
    wrong = ((steps % 1 != 0) | (np.abs(steps) > limits.REACH)).any(axis=1)
    _refuse(wrong, lines, f"a cell's offset is a whole number, up to {limits.REACH}. Correct it.")
    _refuse(
        steps.any(axis=1) & ~is_bond, lines, "this row has a cell's offset but no j. Fill in j."
    )
    others = {role: column for role, column in columns.items() if role not in SHIFTS}
    return others, steps[is_bond].astype(np.int64)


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
        if name in COUPLINGS:
            problem = f"this row has {name} but no j. Fill in j; a field goes under hx hy hz."
            _refuse(nonzero & ~is_bond, lines, problem)
            continue
        has_field |= ~np.isnan(column)
        problem = f"a bond's row cannot give {name}. Give it in rows that have no j."
        _refuse(nonzero & is_bond & (name in _ON_SITES), lines, problem)
    _refuse(~has_field, lines, "this row has no j and no hx hy hz. Complete it, or delete it.")
    return on_bonds, {
        name: column[~is_bond] for name, column in columns.items() if name in _ON_SITES
    }


def _refuse(wrong: np.ndarray, lines: np.ndarray, problem: str) -> None:
    if wrong.any():
        raise BadInput(problem, f"line {lines[wrong.argmax()]}")


def _of_sites(
    sites: Int[np.ndarray, " rows"],
    given: Columns,
    nodes: list[Any],
    options: ReadOptions,
    place: Place,
) -> Columns:
    """Each site's field, B, single_ion and g, as far as there are columns for them."""
    groups = {"field": list(FIELDS), "B": list(TESLA), "single_ion": ["single_ion"], "g": ["g"]}
    found = {}
    for name, parts in groups.items():
        if not given.keys() & parts:
            continue
        table = np.stack([given.get(part, np.full(len(sites), np.nan)) for part in parts], axis=1)
        order = np.argsort(sites, kind="stable")
        order = order[~np.isnan(table[order]).all(axis=1)]
        kept, table = merge_repeats(
            sites[order],
            np.nan_to_num(table[order]),
            order,
            "once" if name == "g" else options.duplicates,
            place,
            lambda row, name=name: f"site {quoted(nodes[sites[row]])} already has a {name}",  # type: ignore[misc]
        )
        whole = np.full((len(nodes), len(parts)), np.nan if name == "g" else 0.0)
        whole[kept] = table
        form = np.eye(3) if name == "g" else np.diag([0, 0, 1])
        found[name] = whole if len(parts) == 3 else whole[:, :, None] * form
    return found


def _spins(
    columns: Columns,
    first: np.ndarray,
    second: np.ndarray,
    is_bond: np.ndarray,
    lines: np.ndarray,
    nodes: list[Any],
) -> Columns:
    """`Si` and `Sj` are those of a bond's ends, and `spin` that of every site in its row."""
    if not columns.keys() & SPINS:
        return {}
    spins, everywhere = np.full(len(nodes), np.nan), np.ones_like(is_bond)
    ends = {"Si": [(first, everywhere)], "Sj": [(second, is_bond)]}
    for name in sorted(columns.keys() & SPINS):
        for sites, chosen in ends.get(name, ends["Si"] + ends["Sj"]):
            own = columns[name][chosen]
            new = ~np.isnan(own) & np.isnan(spins[sites])
            spins[sites[new][::-1]] = own[new][::-1]
            problem = "this row gives a site another spin than an earlier row does. Correct one."
            _refuse(~np.isnan(own) & (spins[sites] != own), lines[chosen], problem)
    return {"spin": spins}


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
