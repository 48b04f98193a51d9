"""NetworkX graphs, as objects and as node-link data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.bonds import Place, sorted_bonds
from hzlib.systems.formats import components, native, values
from hzlib.systems.formats.components import COUPLINGS, FIELDS
from hzlib.systems.formats.description import (
    assemble,
    convention_factors,
    described,
    in_label_order,
    label,
    site_labels,
)
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, plain, quoted, within

_KEYS = {name: name for name in ("nodes", "edges", "graph", "directed")} | {"links": "edges"}
_STRUCTURE = {"id", "key", "source", "target", "label", "name", "pos", "x", "y", "z"}

Items = Sequence[Mapping[Any, Any]]


def is_graph(document: Mapping[Any, Any]) -> bool:
    names = {plain(key) for key in document}
    return "nodes" in names and bool(names & {"edges", "links"}) and "exchange" not in names


def node_link_data(graph: Any) -> dict[str, Any]:
    """A NetworkX graph of any class in the form that `read_graph` takes."""
    limits.check_size(len(graph), graph.number_of_edges())
    return {
        "directed": graph.is_directed(),
        "graph": graph.graph,
        "nodes": [{**data, "id": node} for node, data in graph.nodes(data=True)],
        "edges": [{**data, "source": u, "target": v} for u, v, data in graph.edges(data=True)],
    }


def read_graph(
    document: Mapping[Any, Any], options: ReadOptions, edge_place: Place = "edges[{}]".format
) -> Hamiltonian:
    keys = values.by_key(document, _KEYS)
    nodes, edges = _items(keys, "nodes"), _items(keys, "edges")
    limits.check_size(len(nodes), len(edges))
    on_nodes, on_edges = _attributes(nodes), _attributes(edges)
    labels = values.each(_required("id"), on_nodes.get("id", [None]), "nodes[{}]".format)
    pairs = _pairs(on_edges, len(edges), labels, edge_place)

    def place(row: int) -> str:
        first, second = (quoted(labels[site]) for site in pairs[row])
        return f"{edge_place(row)} (from {first} to {second})"

    if "weight" in on_edges and not any(n in COUPLINGS and n[0] == "J" for n in on_edges):
        on_edges["J"] = on_edges.pop("weight")
        read = "weight as J"
    else:
        read = listed([name for name in on_edges if name in COUPLINGS]) or "none"
    given = {
        name: _column(column, place, name == "J")
        for name, column in on_edges.items()
        if name in COUPLINGS
    }
    exchange, notes = components.exchange_of(given, len(edges), options.default_weight, place)
    warnings = _unread(on_edges, COUPLINGS, "edge") + _unread(on_nodes, FIELDS, "node")
    has_direction = exchange.ndim == 3 and (exchange != exchange.transpose(0, 2, 1)).any()
    if has_direction and not values.flag(keys.get("directed")):
        warnings.append(
            "some J is not symmetric, but the graph is undirected: each edge is taken as "
            "S_sourceᵀ J S_target in the direction that it is stored; a DiGraph keeps yours"
        )
    bonds, exchange = sorted_bonds(
        len(labels), pairs, exchange, place, duplicates=options.duplicates, labels=labels
    )
    with within("graph"):
        about, ignored = _about(keys.get("graph", {}))
        stated = about.pop("convention", None)
        on_bonds, on_fields, note = convention_factors(stated, options.convention)
        arguments = described(about)
    exchange *= on_bonds
    system = assemble(
        len(labels),
        bonds,
        exchange,
        on_fields * _field(on_nodes, labels),
        nodes=site_labels(labels),
        conventions=(f"graph: {note}", f"edge attributes read: {read}", *notes),
        warnings=(*warnings, *ignored),
        **arguments,
    )
    return in_label_order(system)


def _items(keys: Mapping[str, Any], name: str) -> Items:
    with within(name):
        items = values.rows_of(keys.get(name), name)
    for index, item in enumerate(items):
        if type(item) is not dict and not isinstance(item, Mapping):
            example = '{"id": 0}' if name == "nodes" else '{"source": 0, "target": 1, "J": 1}'
            raise BadInput(f"expected {example}, not {quoted(item)}.", f"{name}[{index}]")
    return items


def _attributes(items: Items) -> dict[str, list[Any]]:
    """A column for each attribute that matters; one sample of each other attribute."""
    columns: dict[str, list[Any]] = {}
    for key, sample in {key: value for item in items for key, value in item.items()}.items():
        name = components.component(key) or plain(key)
        if not components.component(key) and name not in ("id", "source", "target"):
            columns[str(key)] = [sample]
            continue
        column = [item.get(key) for item in items]
        for index, other in enumerate(columns.get(name, ())):
            if other is not None and column[index] is not None:
                raise BadInput(f"{quoted(items[index])} gives {name} twice. Keep one of the two.")
            column[index] = other if column[index] is None else column[index]
        columns[name] = column
    return columns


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


def _field(on_nodes: Mapping[str, list[Any]], labels: list[Any]) -> np.ndarray:
    """`h` is a number along z, or a vector."""

    def place(site: int) -> str:
        return f"node {quoted(labels[site])}"

    cells = {name: list(on_nodes.get(name, [None] * len(labels))) for name in FIELDS}
    for site, value in enumerate(cells["hz"]):
        if values.is_list(value):
            if len(value) != 3 or cells["hx"][site] is not None or cells["hy"][site] is not None:
                raise BadInput("give h as a number, as [hx, hy, hz] or by its parts.", place(site))
            cells["hx"][site], cells["hy"][site], cells["hz"][site] = value
    return components.field_of({n: _column(c, place) for n, c in cells.items()}, len(labels))


def _unread(columns: Mapping[str, list[Any]], read: Mapping[str, Any], kind: str) -> list[str]:
    return [
        components.unread(name, f"{kind} attribute")
        for name, cells in columns.items()
        if name not in read and plain(name) not in _STRUCTURE and any(map(_is_numeric, cells))
    ]


def _is_numeric(value: Any) -> bool:
    return not isinstance(value, str | bool | Mapping | None)


def _about(attributes: Any) -> tuple[dict[str, Any], list[str]]:
    """The graph's own attributes that describe the system, and warnings about other numbers."""
    if not isinstance(attributes, Mapping):
        return {}, []
    keys = values.by_key(attributes, native.KEYS)
    about: dict[str, Any] = {
        name: keys.pop(name)
        for name in ("offset", "sz", "convention", "units", "tag")
        if name in keys
    }
    if isinstance(keys.get("name"), str):
        about.setdefault("tag", keys["name"])
    others = [name for name, value in keys.items() if _is_numeric(value)]
    return about, [f"the graph attribute {quoted(name)} is no part of H" for name in others]
