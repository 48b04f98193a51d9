"""The native format: one system as a mapping, read and written."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.bonds import Exchange, Pairs, as_matrices, sorted_bonds
from hzlib.systems.formats import onsite, values
from hzlib.systems.formats.description import (
    DESCRIPTION,
    PAULI,
    assemble,
    convention_factors,
    described,
    json_ready,
    label,
    mapping,
)
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, plain, quoted, within
from hzlib.systems.terms import read_terms, term_rows

VERSION = 1

_TERMS = ("exchange", "J", "field", "single_ion", "terms")
_OPERATOR = ("n_sites", "spin", *_TERMS, "nodes", "positions", "convention")
_HISTORY = ("parameters", "sweep", "ensemble", "provenance", "warnings", "format_version")
_SYNONYMS = {"n_spins": "n_sites", "h": "field", "h_field": "field", "e_ed": "reference"}
_SYNONYMS |= {"spins": "spin", "S": "spin"}
_NAMES = {name: name for name in (*_OPERATOR, *DESCRIPTION, *_HISTORY, "spec")} | _SYNONYMS
KEYS = {plain(spelling): name for spelling, name in _NAMES.items()}
"""The proper name of each key, by its plain spelling."""

# Words that look like a misspelt key, or hold numbers, but only describe the system.
_DESCRIPTIVE = re.compile(
    r"mu|.*fwl2|family|subcategory|.*class|notes?|seed|id|index|version|year|persystem"
)
# Keys that would change H if they were read, and so must not pass for metadata.
_MEANT = {
    "exchange": r"bonds|edges|links|couplings?|interactions?|[jd][xyz]{1,2}|j[12]|jij|dmi?",
    "field": r"[hb][xyz]|b|.+field",
    "offset": r"const(ant)?|.+offset|shift",
}


def is_native(document: Mapping[Any, Any]) -> bool:
    names = {KEYS.get(plain(key)) for key in document}
    return bool(names & {"n_sites", "exchange", "J", "field", "spec"})


def from_native(document: Mapping[Any, Any], options: ReadOptions | None = None) -> Hamiltonian:
    """The system that one mapping describes."""
    options = options or ReadOptions()
    keys = values.by_key(document, KEYS)
    if "spec" in keys:
        inner = keys.pop("spec")
        if not isinstance(inner, Mapping):
            raise BadInput(f"expected a system's keys, not {quoted(inner)}.", "spec")
        keys = _joined(keys, values.by_key(inner, KEYS))
    with within("format_version"):
        if values.integer(keys.get("format_version", VERSION)) > VERSION:
            raise BadInput(f"this hzlib reads versions up to {VERSION}. Install a newer one.")
    extra, warnings = _other_keys(keys)
    if not keys.keys() & set(_TERMS):
        raise BadInput("there is no 'exchange', 'J', 'field' or 'terms'. Add the parts of H.")
    if "exchange" in keys and "J" in keys:
        raise BadInput("both 'exchange' and the dense 'J' give the bonds. Keep one of the two.")

    n_sites = _count_sites(keys)
    if "J" in keys:
        with within("J"):
            pairs, exchange = _dense_bonds(keys["J"], n_sites)
    else:
        pairs, exchange = _sparse_bonds(keys.get("exchange", []), n_sites, options.duplicates)
    with within("field"):
        field = _field(keys.get("field", 0), n_sites)
    on_bonds, on_fields, note = convention_factors(keys.get("convention"), options.convention)

    arguments = described(keys) | _site_data(keys) | _history(keys)
    arguments["metadata"] = extra | arguments.get("metadata", {})
    if "conventions" not in arguments or note == PAULI:
        arguments["conventions"] = (f"native format: {note}", *arguments.get("conventions", ()))
    arguments["warnings"] = (*arguments.get("warnings", ()), *warnings)
    with within("spin"):
        arguments["spins"] = onsite.spins(keys.get("spin", 0.5), n_sites)
    with within("single_ion"):
        arguments["single_ion"] = on_bonds * onsite.single_ion(keys.get("single_ion", 0), n_sites)
    with within("terms"):
        terms = read_terms(keys.get("terms", []), n_sites)
    arguments["terms"] = tuple(term.scaled(on_fields**term.degree) for term in terms)
    exchange *= on_bonds
    return assemble(n_sites, pairs, exchange, on_fields * field, **arguments)


def _joined(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    """The keys inside and beside `spec`. A description beside it wins."""
    for name in outer.keys() & inner.keys() & {*_OPERATOR, "offset", "sz"}:
        if json_ready(outer[name]) != json_ready(inner[name]):
            raise BadInput("it has one value inside 'spec' and another beside it. Keep one.", name)
    return inner | outer


def _other_keys(keys: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Unknown keys become metadata, unless they look like a mistake."""
    extra, warnings = {}, []
    for key, value in keys.items():
        if key in _NAMES:
            continue
        # HamiltonZero writes the adjacency matrix beside a dense J.
        harmless = _DESCRIPTIVE.fullmatch(plain(key)) or (key == "coupling" and "J" in keys)
        meant = None if harmless else _meant_key(plain(key), value)
        if meant:
            raise BadInput(
                f"unknown key {quoted(key)}. Did you mean {meant!r}? "
                "Keys of your own can go under 'metadata'."
            )
        if not harmless and not isinstance(value, str | bool | None):
            warnings.append(f"the key {quoted(key)} is kept as metadata and is no part of H")
        extra[key] = value
    return mapping(extra), warnings


def _meant_key(word: str, value: Any) -> str | None:
    for spelling in _NAMES:
        known = plain(spelling)
        if len(known) > 2 and _is_near(word, known, 1 if len(known) < 7 else 2):
            return spelling
    if isinstance(value, str):
        return None
    return next((name for name, words in _MEANT.items() if re.fullmatch(words, word)), None)


def _is_near(word: str, known: str, edits: int) -> bool:
    """Whether at most `edits` changed, added, lost or swapped letters turn one into the other."""
    if word == known or abs(len(word) - len(known)) > edits:
        return word == known
    if word[:1] == known[:1]:
        return _is_near(word[1:], known[1:], edits)
    tries = (word[1:], known), (word, known[1:]), (word[1:], known[1:])
    swapped = word[1:2] + word[:1] + word[2:], known
    return edits > 0 and any(_is_near(*pair, edits - 1) for pair in (*tries, swapped))


def _count_sites(keys: Mapping[str, Any]) -> int:
    lists = [keys[name] for name in ("J", "nodes") if values.is_list(keys.get(name))]
    if "n_sites" not in keys and not lists:
        raise BadInput("the key 'n_sites' is missing. Add the number of spins.")
    with within("n_sites"):
        n_sites = values.integer(keys["n_sites"]) if "n_sites" in keys else len(lists[0])
        limits.check_size(n_sites)
    return n_sites


def _sparse_bonds(listing: Any, n_sites: int, duplicates: str | None) -> tuple[Pairs, Exchange]:
    place = "exchange[{}]".format
    with within("exchange"):
        rows = values.rows_of(listing, "[i, j, J] rows")
        limits.check_size(n_sites, len(rows))
    for index, row in enumerate(rows):
        if not values.is_list(row) or len(row) != 3:
            raise BadInput(
                f"{quoted(row)} is not a row [i, j, J]. A bond joins two sites, and J is a number, "
                "[Jx, Jy, Jz] or a 3×3 matrix.",
                place(index),
            )
    pairs = np.stack([values.integers([row[side] for row in rows], place) for side in (0, 1)], 1)
    exchange = values.couplings([row[2] for row in rows], place)
    return sorted_bonds(n_sites, pairs, exchange, place, duplicates=duplicates)


def _dense_bonds(listing: Any, n_sites: int) -> tuple[Pairs, Exchange]:
    dense = values.array(listing)
    if dense.shape[:2] != (n_sites, n_sites) or dense.shape[2:] not in ((), (3,), (3, 3)):
        raise BadInput(
            f"the shape is {dense.shape}. For N = {n_sites} sites, give N×N, N×N×3 or N×N×3×3 "
            "numbers, or list the bonds as [i, j, J] rows under 'exchange'."
        )
    present = dense.reshape(n_sites, n_sites, -1).any(axis=2)
    pairs = np.argwhere(np.triu(present | present.T))
    limits.check_size(n_sites, len(pairs))
    upper = as_matrices(dense[pairs[:, 0], pairs[:, 1]])
    lower = as_matrices(dense[pairs[:, 1], pairs[:, 0]]).transpose(0, 2, 1)

    def place(row: int) -> str:
        return "[{}][{}]".format(*pairs[row])

    # Files written from float32 arrays are symmetric only to its rounding.
    uneven = np.abs(upper - lower).max((1, 2)) > 1e-6 * np.abs(upper).max((1, 2))
    if uneven.any():
        raise BadInput(
            "the dense form must be symmetric, with J[j][i] the transpose of J[i][j]; each pair "
            "then counts once. Fill in both halves, or list the bonds under 'exchange'.",
            place(int(np.argmax(uneven))),
        )
    return sorted_bonds(n_sites, pairs, upper + (lower - upper) / 2, place)


def _field(value: Any, n_sites: int) -> Float[np.ndarray, "sites 3"]:
    given, field = values.array(value), np.zeros((n_sites, 3))
    if given.shape == (3,) and n_sites == 3 and given.any():
        x, y, z = given.tolist()
        raise BadInput(
            "three numbers on three sites are ambiguous: one vector for all sites, or a z field "
            f"for each? Write [[{x}, {y}, {z}]] for the first, and "
            f"[[0, 0, {x}], [0, 0, {y}], [0, 0, {z}]] for the second."
        )
    if given.shape in ((3,), (1, 3), (n_sites, 3)):
        field[:] = given
    elif given.shape in ((), (n_sites,)):
        field[:, 2] = given
    elif given.shape != (0,):
        raise BadInput(
            f"the shape is {given.shape}. Give a number (along z), one vector, "
            f"{n_sites} numbers (along z) or {n_sites} vectors."
        )
    return field


def _site_data(keys: Mapping[str, Any]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    if "nodes" in keys:
        with within("nodes"):
            data["nodes"] = tuple(map(label, values.rows_of(keys["nodes"], "labels")))
    if "positions" in keys:
        with within("positions"):
            positions = values.array(keys["positions"])
        data["positions"] = positions[:, None] if positions.ndim == 1 else positions
    return data


def _history(keys: Mapping[str, Any]) -> dict[str, Any]:
    """What `to_native` records about where a system came from."""
    data: dict[str, Any] = {}
    for name in keys.keys() & {"sweep", "ensemble"}:
        with within(name):
            data[name] = values.text(keys[name])
    for key, name in ("provenance", "conventions"), ("warnings", "warnings"):
        if key in keys:
            with within(key):
                data[name] = tuple(map(values.text, values.rows_of(keys[key], "sentences")))
    with within("parameters"):
        data["parameters"] = mapping(keys.get("parameters", {}))
        if any(isinstance(value, list | dict | None) for value in data["parameters"].values()):
            raise BadInput("each must be a number or a word. Move other data to 'metadata'.")
    return data


def to_native(system: Hamiltonian) -> dict[str, Any]:
    """A mapping of JSON values from which `from_native` gives the same system, bit for bit."""
    document: dict[str, Any] = {
        "format_version": VERSION,
        "tag": system.tag,
        "n_sites": system.n_sites,
        "convention": "textbook",
        "exchange": _bond_rows(system),
    }
    if system.field.any():
        uniform = (system.field == system.field[0]).all() and system.n_sites != 3
        document["field"] = (system.field[0] if uniform else system.field).tolist()
    if (system.spins != 0.5).any():
        uniform = (system.spins == system.spins[0]).all()
        document["spin"] = (system.spins[0] if uniform else system.spins).tolist()
    anisotropic = np.flatnonzero(system.single_ion.any(axis=(1, 2))).tolist()
    optional = {
        "single_ion": [[site, system.single_ion[site]] for site in anisotropic] or None,
        "terms": term_rows(system.terms) or None,
        "offset": system.offset or None,
        "sz": system.sz,
        "cut_offset": system.cut_offset,
        "reference": system.reference and dataclasses.asdict(system.reference),
        "nodes": system.nodes,
        "positions": system.positions,
        "units": system.units or None,
        "category": system.category or None,
        "metadata": system.metadata or None,
        "parameters": system.parameters or None,
        "sweep": system.sweep or None,
        "ensemble": system.ensemble or None,
        "provenance": system.conventions,
        "warnings": system.warnings or None,
    }
    return document | {key: json_ready(item) for key, item in optional.items() if item is not None}


def _bond_rows(system: Hamiltonian) -> list[list[Any]]:
    """Each J in its shortest form."""
    diagonals = system.exchange.diagonal(axis1=1, axis2=2)
    full = (system.exchange != as_matrices(diagonals)).any(axis=(1, 2))
    isotropic = ~full & (diagonals == diagonals[:, :1]).all(axis=1)
    rows = system.pairs.tolist()
    forms = (isotropic, diagonals[:, 0]), (~full & ~isotropic, diagonals), (full, system.exchange)
    for chosen, form in forms:
        for row, coupling in zip(np.flatnonzero(chosen), form[chosen].tolist(), strict=True):
            rows[row].append(coupling)
    return rows
