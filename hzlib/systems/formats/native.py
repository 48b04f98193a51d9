"""The native format: one system as a mapping, read and written."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.systems import checks, limits
from hzlib.systems.bonds import Couplings, Pairs, as_matrices
from hzlib.systems.conventions import TEXTBOOK
from hzlib.systems.entries import overridden
from hzlib.systems.formats import statements, unit_cells, values
from hzlib.systems.formats.description import json_ready, label, mapping
from hzlib.systems.formats.native_keys import KEYS, LISTED, VERSION, read_keys
from hzlib.systems.formats.sweeps import Named, coupling_values, swept
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, plain, quoted, within
from hzlib.systems.terms import read_terms, term_rows
from hzlib.systems.unit_cell import UnitCell
from hzlib.systems.units import DEFAULT_G

_TERMS = ("exchange", "J", "field", "single_ion", "terms", "B", "cell")


def is_native(document: Mapping[Any, Any]) -> bool:
    names = {KEYS.get(plain(key)) for key in document}
    return bool(names & {"n_sites", "exchange", "J", "field", "spec", "cell"})


def read_native(document: Mapping[Any, Any], options: ReadOptions) -> Iterator[Hamiltonian]:
    """One system, or a sweep if `size` or `coupling` lists several values."""
    keys = read_keys(document, options)
    own = {}
    if isinstance(keys.get("coupling"), Mapping):
        stated = overridden(ReadOptions(), {"coupling": keys.pop("coupling")})
        own["coupling"] = coupling_values(stated) | coupling_values(options)
    if "cell" in keys and "size" in keys and not keys.keys() & {"cluster"}:
        size = keys.pop("size")
        own |= {} if options.size or options.cluster else {"size": size}
    axes = unit_cells.count_axes(keys.get("cell"))
    return swept(lambda point: [_system(dict(keys), point)], overridden(options, own), axes)


def from_native(document: Mapping[Any, Any], options: ReadOptions | None = None) -> Hamiltonian:
    """The system that one mapping describes."""
    (system,) = read_native(document, options or ReadOptions())
    return system


def _system(keys: dict[str, Any], options: ReadOptions) -> Hamiltonian:
    if "coupling" in keys:
        raise BadInput(
            "give names with values, as in {J1: 1.0}; bonds go under 'exchange'.", "coupling"
        )
    if not keys.keys() & set(_TERMS):
        raise BadInput("there is no 'exchange', 'J', 'field' or 'terms'. Add the parts of H.")
    if "exchange" in keys and "J" in keys:
        raise BadInput("both 'exchange' and the dense 'J' give the bonds. Keep one of the two.")
    named = Named(options)
    for name in keys.keys() & {"field", "single_ion", "B", "g", "J"}:
        keys[name] = named(keys[name])
    if "cell" in keys:
        for name in keys.keys() & LISTED:
            raise BadInput(f"'cell' gives the sites and bonds, so {name!r} has no place beside it.")
        with within("cell"):
            cell = unit_cells.read_cell(keys["cell"], options, named)
    else:
        cell = _listed(keys, named)
    place = ("cell, bonds[{}]" if "cell" in keys else "exchange[{}]").format
    history = _history(keys)
    earlier = history.pop("conventions", None)
    notes = [*named.notes(), *(earlier or ())]
    system = statements.finished(cell, keys, options, place, "native format", notes, **history)
    if earlier is not None and system.conventions[0].endswith(TEXTBOOK):
        # What `convert` wrote has had its factors applied, and its own notes say which.
        object.__setattr__(system, "conventions", system.conventions[1:])
    return system


def _listed(keys: Mapping[str, Any], named: Named) -> UnitCell:
    """A system that lists all its sites."""
    n_sites = _count_sites(keys)
    if "J" in keys:
        with within("J"):
            pairs, exchange = _dense_bonds(keys["J"], n_sites)
    else:
        pairs, exchange = _sparse_bonds(keys.get("exchange", []), n_sites, named)
    with within("terms"):
        rows = values.rows_of(keys.get("terms", []), "[coefficient, name, [sites]] rows")
        rows = [
            [named(row[0]), *row[1:]] if values.is_list(row) and len(row) else row for row in rows
        ]
        terms = read_terms(rows, n_sites)
    labels = positions = None
    if "nodes" in keys:
        with within("nodes"):
            labels = checks.site_labels(
                map(label, values.rows_of(keys["nodes"], "labels")), n_sites
            )
    if "positions" in keys:
        with within("positions"):
            positions = values.array(keys["positions"])
        positions = positions[:, None] if positions.ndim == 1 else positions
    return UnitCell(
        n_sites, pairs, pairs[:, :0], exchange, terms, positions=positions, labels=labels
    )


def _count_sites(keys: Mapping[str, Any]) -> int:
    lists = [keys[name] for name in ("J", "nodes") if values.is_list(keys.get(name))]
    if "n_sites" not in keys and not lists:
        raise BadInput("the key 'n_sites' is missing. Add the number of spins.")
    with within("n_sites"):
        n_sites = values.integer(keys["n_sites"]) if "n_sites" in keys else len(lists[0])
        limits.check_size(n_sites)
    return n_sites


def _sparse_bonds(listing: Any, n_sites: int, named: Named) -> tuple[Pairs, Couplings]:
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
    return pairs, values.couplings(named([row[2] for row in rows]), place)


def _dense_bonds(listing: Any, n_sites: int) -> tuple[Pairs, Couplings]:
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
    if (own := pairs[:, 0] == pairs[:, 1]).any():
        problem = "a site is coupled to itself. Set this to 0; SᵀAS on one site is `single_ion`."
        raise BadInput(problem, place(int(own.argmax())))
    return pairs, upper + (lower - upper) / 2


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
    for key, name in ("lattice_vectors", "cell"), ("torus", "torus"), ("recipe", "recipe"):
        if key in keys:
            with within(key):
                data[name] = (mapping if key == "recipe" else values.array)(keys[key])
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
    if (system.g != system.g[0]).any():
        document["g"] = system.g.tolist()
    elif (system.g[0] != DEFAULT_G * np.eye(3)).any():
        is_number = (system.g[0] == system.g[0, 0, 0] * np.eye(3)).all()
        document["g"] = (system.g[0, 0, 0] if is_number else system.g[0]).tolist()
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
        "lattice_vectors": system.cell,
        "torus": system.torus,
        "recipe": system.recipe,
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
