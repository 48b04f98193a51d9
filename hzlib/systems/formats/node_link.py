"""The graphs of NetworkX, D3 and rustworkx, brought to one form of node-link data."""

from collections.abc import Mapping, Sequence
from typing import Any

from hzlib.systems import limits
from hzlib.systems.formats import values
from hzlib.systems.names import BadInput, plain, quoted, within

Items = Sequence[Mapping[Any, Any]]

_KEYS = {name: name for name in ("nodes", "edges", "graph", "directed", "multigraph")}
_KEYS |= {"links": "edges", "attrs": "graph"}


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


def parts_of(document: Mapping[Any, Any]) -> tuple[Items, Items, dict[str, Any], bool]:
    """The nodes, the edges, the graph's own attributes, and whether it is directed."""
    keys = values.by_key(document, _KEYS)
    own = keys.pop("graph", {})
    try:
        about = dict(own)  # Old versions of NetworkX write a list of pairs.
    except (TypeError, ValueError):
        raise BadInput(f"expected keys with values, not {quoted(own)}.", "graph") from None
    nodes, edges = (_items(keys.pop(kind + "s", None), kind, about) for kind in ("node", "edge"))
    limits.check_size(len(nodes), len(edges))
    directed = bool(values.flag(keys.pop("directed", False)))
    keys.pop("multigraph", None)
    for key in keys.keys() & about.keys():
        raise BadInput(f"{quoted(key)} stands both in `graph` and beside it. Keep one.")
    if not any(plain(key) == "id" for node in nodes for key in node):
        nodes, edges = _identified(nodes, edges)
    return nodes, edges, about | keys, directed


def _items(listing: Any, kind: str, about: dict[str, Any]) -> Items:
    """With rustworkx's `data` unpacked, and with the defaults that NetworkX reads from GraphML."""
    with within(kind + "s"):
        items = list(values.rows_of(listing, kind + "s"))
    defaults = about.pop(kind + "_default", None) or {}
    if not isinstance(defaults, Mapping):
        raise BadInput(f"expected keys with values, not {quoted(defaults)}.", kind + "_default")
    for index, item in enumerate(items):
        if type(item) is not dict and not isinstance(item, Mapping):
            example = '{"id": 0}' if kind == "node" else '{"source": 0, "target": 1, "J": 1}'
            raise BadInput(f"expected {example}, not {quoted(item)}.", f"{kind}s[{index}]")
        if isinstance(item.get("data"), Mapping):
            item = {**item["data"], **item, "data": None}
        items[index] = {**defaults, **item} if defaults else item
    return items


def _identified(nodes: Items, edges: Items) -> tuple[Items, Items]:
    """In D3, a node may have no id; a link then gives its place in the list, or its name."""
    names = [node.get("name") for node in nodes]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        names = list(range(len(nodes)))
    known = set(names)

    def node_of(end: Any) -> Any:
        # A simulation replaces each end by the node itself.
        end = end.get("index", end.get("name")) if isinstance(end, Mapping) else end
        if isinstance(end, str) and end in known:
            return end
        place = values.as_number(str(end)[:30])
        return (
            names[int(place)]
            if place is not None and place.is_integer() and 0 <= place < len(names)
            else end
        )

    linked = [
        {
            key: node_of(own) if plain(key) in ("source", "target") else own
            for key, own in edge.items()
        }
        for edge in edges
    ]
    return [{**node, "id": name} for node, name in zip(nodes, names, strict=True)], linked
