"""XDiag's TOML: `Interactions` has rows [coupling, type, sites...], for spins ½."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.formats import statements, unknown, values
from hzlib.systems.formats.description import chosen_key
from hzlib.systems.formats.sweeps import Named, coupling_values
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, plain, quoted, within
from hzlib.systems.terms import SCALARS, Term
from hzlib.systems.unit_cell import UnitCell

# The Kitaev and Gamma types are not built into XDiag; its examples define them so.
_TYPES: dict[str, dict[str, float]] = {
    **{"Sx": {"x": 1}, "Sy": {"y": 1}, "Sz": {"z": 1}, "S+": {"+": 1}, "S-": {"-": 1}},
    **{"SdotS": {"dot": 1}, "SzSz": {"zz": 1}, "ScalarChirality": {"chirality": 1}},
    **{"Exchange": {"+-": 0.5, "-+": 0.5}, "ExchangeAsym": {"+-": 0.5, "-+": -0.5}},
    **{"KITAEVX": {"xx": 1}, "KITAEVY": {"yy": 1}, "KITAEVZ": {"zz": 1}},
    **{"GAMMAX": {"yz": 1, "zy": 1}, "GAMMAY": {"xz": 1, "zx": 1}, "GAMMAZ": {"xy": 1, "yx": 1}},
}
_SPELLINGS = {name.lower(): name for name in (*_TYPES, "TotalSz", "Id")}
_KEYS = {name: name for name in ("interactions", "params", "coordinates", "symmetries")}
_START = re.compile(r"""(?im)^[ \t]*(?:\w+\.)?["']?Interactions["']?[ \t]*=[ \t]*\[""")
_REPRESENTATION = {"characters", "allowedsymmetries", "momentum"}


def is_xdiag(text: str) -> bool:
    return "=" in text and bool(_START.search(text))


def read_xdiag(text: str, options: ReadOptions) -> Hamiltonian:
    try:
        document = tomllib.loads(text.replace("\u2212", "-"))
    except RecursionError:
        raise BadInput(f"there are more than {limits.NESTING} levels of nesting.") from None
    except ValueError as error:
        raise BadInput(f"as XDiag's TOML, this is not valid ({error}). Correct it.") from None
    keys = _chosen(document, options)
    with within("Interactions"):
        listing = values.rows_of(keys.pop("interactions"), "[coupling, type, sites...] rows")
        limits.check(len(listing), limits.TERMS, "terms")
    couplings, notes = _couplings(listing, keys.pop("params", {}), options)
    place = "Interactions[{}]".format
    rows = values.each(lambda row: _row(row, couplings), listing, place)
    with within("Coordinates"):
        positions = values.array(keys.pop("coordinates")) if "coordinates" in keys else None
        if positions is not None and positions.ndim != 2:
            raise BadInput("give a list of coordinates for each site.")
    highest = max((site for _, _, sites in rows for site in sites), default=-1)
    n_sites = highest + 1 if positions is None else len(positions)
    limits.check_size(n_sites)
    for index, (_, _, sites) in enumerate(rows):
        if not all(0 <= site < n_sites for site in sites):
            raise BadInput(f"the sites are numbered from 0 to {n_sites - 1}.", place(index))
    keys.pop("symmetries", None)
    others = {key: value for key, value in keys.items() if not _is_representation(value)}
    unknown.check_keys(others, options, "Interactions, Params and Coordinates are read.")

    terms = [
        Term(coefficient * weight, name, sites)
        for coefficient, kind, sites in rows
        for name, weight in _TYPES.get(kind, {}).items()
    ]
    sums = {own: sum(c for c, kind, _ in rows if kind == own) for own in ("TotalSz", "Id")}
    empty = np.zeros((0, 2), np.int64)
    cell = UnitCell(n_sites, empty, empty[:, :0], np.zeros(0), terms, positions=positions)
    stated = {"convention": "textbook", "field": sums["TotalSz"], "offset": sums["Id"]}
    notes.append(f"types read: {listed(sorted({kind for _, kind, _ in rows}))}; repeats add up")
    return statements.finished(cell, stated, options, place, "XDiag", notes)


def _chosen(document: dict[str, Any], options: ReadOptions) -> dict[str, Any]:
    """An operator that XDiag wrote is a table of its own, beside the lattice's keys."""
    keys = values.by_key(document, _KEYS)
    tables = {key: values.by_key(own, _KEYS) for key, own in keys.items() if isinstance(own, dict)}
    operators = [key for key, table in tables.items() if "interactions" in table]
    if "interactions" in keys:
        return keys
    if not operators:
        raise BadInput("no `Interactions` stand at the top or in a table. Move them there.")
    name = chosen_key(operators, options.key)
    return {key: value for key, value in keys.items() if key not in operators} | tables[name]


def _is_representation(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, Mapping) or depth > limits.NESTING:
        return False
    return all(
        plain(key) in _REPRESENTATION or _is_representation(item, depth + 1)
        for key, item in value.items()
    )


def _couplings(listing: Any, stated: Any, options: ReadOptions) -> tuple[dict[str, Any], list[str]]:
    """The value of each name, from `--coupling` or else from `Params`."""
    if not isinstance(stated, Mapping):
        raise BadInput(f"expected names with values, not {quoted(stated)}.", "Params")
    firsts = (row[0] for row in listing if values.is_list(row) and len(row))
    names = list(dict.fromkeys(first for first in firsts if isinstance(first, str)))
    unused = {name: value for name, value in stated.items() if name not in names}
    with within("Params"):
        unknown.check_keys(unused, options, "No interaction has this coupling.")
    given, named = coupling_values(options), Named(options)
    found = {name: named(name) if name in given else stated.get(name) for name in names}
    notes = named.notes(names)
    if missing := [name for name in names if found[name] is None]:
        raise BadInput(
            f"the file names the couplings {listed(missing)}, and gives no value. Pass one for "
            f"each, as in --coupling {missing[0]}=1, with 0 to leave it out (in a config: "
            "`coupling`)."
        )
    return found, notes


def _row(row: Any, couplings: Mapping[str, Any]) -> tuple[complex, str, tuple[int, ...]]:
    if not values.is_list(row) or len(row) < 2 or not isinstance(row[1], str):
        raise BadInput(f"{quoted(row)} is not a row [coupling, type, sites...].")
    kind = _SPELLINGS.get(row[1].lower())
    if kind is None:
        raise BadInput(
            f"XDiag's type {quoted(row[1])} is not supported, only "
            f"{listed(_SPELLINGS.values(), 30)}."
        )
    coefficient = values.complex_number(couplings[row[0]] if isinstance(row[0], str) else row[0])
    if coefficient.imag and kind == "Exchange":
        raise BadInput(
            "a complex coupling of Exchange changed its meaning in XDiag 0.5. Give the real part "
            "to Exchange, and the imaginary part to ExchangeAsym."
        )
    sites = tuple(map(values.integer, row[2:]))
    name = next(iter(_TYPES.get(kind, {"": 0})))
    if len(sites) != (wanted := SCALARS.get(name, len(name))):
        raise BadInput(f"{kind} acts on {wanted} sites, but the row lists {len(sites)}.")
    return coefficient if coefficient.imag else coefficient.real, kind, sites
