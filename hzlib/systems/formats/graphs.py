"""Graphs: each node is a site, and each edge a bond."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.systems.bonds import Place
from hzlib.systems.formats import components, onsite, statements, unknown, values
from hzlib.systems.formats.components import COUPLINGS, FIELDS, TESLA
from hzlib.systems.formats.description import in_label_order, label
from hzlib.systems.formats.node_link import Items, parts_of
from hzlib.systems.formats.sweeps import Named
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, plain, quoted, within
from hzlib.systems.unit_cell import UnitCell

_ENDS = ("id", "source", "target")
_ON_NODES = (*FIELDS, *TESLA, "spin", "single_ion", "g")
_DRAWING = {"key", "pos", "position", "x", "y", "z", "vx", "vy", "fx", "fy", "group", "bipartite"}
_DRAWING |= {"color", "colour", "shape", "radius"}
_REMEDIES = {
    "edge": "Rename it to J, Jx Jy Jz, Jxx…Jzz or Dx Dy Dz.",
    "node": "Rename it to h, hx hy hz, B, spin, single_ion or g.",
    "graph": f"A graph may give {listed(statements.ON_SITES)}, offset, sz, convention and units.",
}


def read_graph(
    document: Mapping[Any, Any], options: ReadOptions, edge_place: Place = "edges[{}]".format
) -> Hamiltonian:
    nodes, edges, about, directed = parts_of(document)
    on_nodes, on_edges = _attributes(nodes, options), _attributes(edges, options)
    labels = values.each(_required("id"), on_nodes.pop("id", [None]), "nodes[{}]".format)
    pairs = _pairs(on_edges, len(edges), labels, edge_place)

    def place(row: int) -> str:
        first, second = (quoted(labels[site]) for site in pairs[row])
        return f"{edge_place(row)} (from {first} to {second})"

    read = listed([name for name in on_edges if name in COUPLINGS]) or "none"
    for name in "weight", "value":
        if name in on_edges and not any(own in COUPLINGS and own[0] == "J" for own in on_edges):
            on_edges["J"], read = on_edges.pop(name), f"{name} as J"
    _refuse_unread(on_edges, (*COUPLINGS, *_ENDS), "edge", options)
    _refuse_unread(on_nodes, _ON_NODES, "node", options)
    named = Named(options)
    given = {
        name: _column(named(column), place, name == "J")
        for name, column in on_edges.items()
        if name in COUPLINGS
    }
    exchange, notes = components.exchange_of(given, len(edges), options.default_weight, place)
    if exchange.ndim == 3 and not directed:
        uneven = (exchange != exchange.transpose(0, 2, 1)).any(axis=(1, 2))
        if uneven.any():
            raise BadInput(
                "this J is not symmetric, and an undirected graph does not keep which end is i. "
                "Use a DiGraph; if the edges are written the right way round, mark the file as "
                "directed.",
                place(int(uneven.argmax())),
            )
    keys = values.by_key(unknown.kept(about, options), statements.KEYS)
    others = {key: value for key, value in keys.items() if key not in statements.NAMES}
    unknown.check_keys(others, options, _REMEDIES["graph"], "graph attribute")
    if isinstance(keys.get("name"), str):
        keys.setdefault("tag", keys["name"])
    on_sites = _on_sites(on_nodes, labels)
    cell = UnitCell(len(labels), pairs, pairs[:, :0], exchange, on_sites=on_sites, labels=labels)
    notes = [f"edge attributes read: {read}", *named.notes(), *notes]
    return in_label_order(statements.finished(cell, keys, options, place, "graph", notes))


def _attributes(items: Items, options: ReadOptions) -> dict[str, list[Any]]:
    """A column for each attribute, by its proper name if it has one."""
    columns: dict[str, list[Any]] = {}
    for key in {key: None for item in items for key in item}:
        name = components.component(key) if components.multiple(str(key)) == 1 else None
        name = name or (plain(key) if plain(key) in (*_ENDS, "value") else str(key))
        if name not in _ENDS and unknown.is_ignored(key, options):
            continue
        column = [item.get(key) for item in items]
        for index, other in enumerate(columns.get(name, ())):
            if other is not None and column[index] is not None:
                raise BadInput(f"{quoted(items[index])} gives {name} twice. Keep one of the two.")
            column[index] = other if column[index] is None else column[index]
        columns[name] = column
    return columns


def _refuse_unread(
    columns: Mapping[str, list[Any]], read: tuple[str, ...], kind: str, options: ReadOptions
) -> None:
    others = {n: own for n, own in columns.items() if n not in read and plain(n) not in _DRAWING}
    unknown.check_keys(others, options, _REMEDIES[kind], f"{kind} attribute")


def _required(key: str) -> Any:
    def read(value: Any) -> Any:
        if value is None:
            raise BadInput(f"the key {key!r} is missing. Add it.")
        return label(value)

    return read


def _pairs(
    on_edges: Mapping[str, list[Any]], n_edges: int, labels: list[Any], place: Place
) -> np.ndarray:
    sites = {name: site for site, name in enumerate(labels)}
    if len(sites) < len(labels):
        site = next(site for site, name in enumerate(labels) if sites[name] != site)
        raise BadInput(f"the id {quoted(labels[site])} is used twice. Keep one.", f"nodes[{site}]")
    sides = []
    for key in "source", "target":
        ends = on_edges.get(key, [None] * n_edges)
        if set(map(type, ends)) == {int} and min(ends) >= 0 and max(ends) <= len(labels):
            # An array stays in the cache where a large dictionary does not.
            sides.append(np.array([sites.get(end, -1) for end in range(len(labels) + 1)])[ends])
        else:
            ends = values.each(_required(key), ends, place)
            sides.append(np.array([sites.get(end, -1) for end in ends], np.int64))
        if (sides[-1] < 0).any():
            row = int(sides[-1].argmin())
            raise BadInput(f"{quoted(ends[row])} is not among the nodes. Add it there.", place(row))
    return np.stack(sides, axis=1)


def _column(cells: list[Any], place: Place, matrices: bool = False) -> np.ndarray:
    """NaN stands for a missing value."""
    read = values.couplings if matrices else values.numbers
    if all(cell is not None for cell in cells):
        return read(cells, place)
    present = [row for row, cell in enumerate(cells) if cell is not None]
    found = read([cells[row] for row in present], lambda index: place(present[index]))
    column = np.full((len(cells), *found.shape[1:]), np.nan)
    column[present] = found
    return column


def _on_sites(on_nodes: Mapping[str, list[Any]], labels: list[Any]) -> dict[str, np.ndarray]:
    """`h` and `B` are a number along z, or a vector."""

    def place(site: int) -> str:
        return f"node {quoted(labels[site])}"

    found = {}
    for name, parts in ("field", FIELDS), ("B", TESLA):
        x, y, z = (list(on_nodes.get(part, [None] * len(labels))) for part in parts)
        for site, value in enumerate(z):
            if values.is_list(value):
                if len(value) != 3 or x[site] is not None or y[site] is not None:
                    raise BadInput("give it as a number, as a vector or by its parts.", place(site))
                x[site], y[site], z[site] = value
        found[name] = np.nan_to_num(np.stack([_column(own, place) for own in (x, y, z)], axis=1))
    for name in on_nodes.keys() & {"spin", "single_ion", "g"}:
        shape = (len(labels),) if name == "spin" else (len(labels), 3, 3)
        found[name] = np.full(shape, 0.0 if name == "single_ion" else np.nan)
        for site, value in enumerate(on_nodes[name]):
            if value is not None:
                with within(place(site)), within(name):
                    found[name][site] = onsite.of_one_site(name, value)
    return found
