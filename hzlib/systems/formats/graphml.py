"""GraphML as node-link data.

NetworkX's reader forgets which way an undirected edge was written, and so the sign of D; it also
skips nested graphs and every graph but the first.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.formats import values
from hzlib.systems.formats.graphs import read_graph
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, quoted

_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]{0,17})")
_OWN = re.compile(r"id|source(port)?|target(port)?|directed|parse\..*|.*[:.].*")
_ENDS = {"node": ("id",), "edge": ("source", "target")}


def is_graphml(text: str) -> bool:
    return bool(re.match(r"\s*<(?:\?xml|!|(?:\w+:)?graphml)", text, re.IGNORECASE))


def read_graphml(text: str, options: ReadOptions) -> Iterator[Hamiltonian]:
    builder = _Builder()
    try:
        # An XML declaration must come first, so blank lines above it go.
        builder.parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise BadInput(
            f"this is not valid XML ({expat.ErrorString(error.code)}). Was the file cut short?",
            f"line {error.lineno}",
        ) from None
    except BadInput as error:
        raise BadInput(*error.args, f"line {builder.parser.CurrentLineNumber}") from None
    if not builder.graphs:
        raise BadInput("this XML holds no <graph>. Give GraphML, as nx.write_graphml writes it.")
    for document in builder.graphs:
        lines = document.pop("lines")
        document["graph"] = builder.shared | document["graph"]
        yield read_graph(document, options, lambda row, lines=lines: f"line {lines[row]}")  # type: ignore[misc]


class _Builder:
    """Collects the graphs from the parser's events. A nested graph joins the one around it."""

    def __init__(self) -> None:
        self.graphs: list[dict[str, Any]] = []
        self.shared: dict[str, Any] = {}  # what the file says of all its graphs
        self._keys: dict[str, dict[str, str]] = {}
        self._defaults: dict[str, dict[str, Any]] = {"node": {}, "edge": {}, "graph": {}}
        self._open: list[tuple[str, dict[str, Any]]] = []
        self._text: list[str] = []
        self.parser = expat.ParserCreate(encoding="utf-8")
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text.append
        self.parser.EntityDeclHandler = self._refuse_entity

    def _refuse_entity(self, *_: Any) -> None:
        raise BadInput("XML entities are not read. Write their text out.")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2].lower()
        limits.check(len(self._open), limits.NESTING, "levels of nesting")
        self._text.clear()
        parent = self._open[-1][0] if self._open else ""
        item: dict[str, Any] = attributes
        if not parent and tag != "graphml":
            raise BadInput(f"this is not a known format: its XML is {quoted(tag)}, not GraphML.")
        if parent in ("data", "foreign"):
            tag = "foreign"  # An editor's drawing of the node.
        elif tag == "hyperedge":
            raise BadInput("a hyperedge joins any number of sites, a bond two. Use edges.")
        elif tag == "key":
            self._keys[attributes.get("id", "")] = attributes
        elif tag == "graph" and not any(outer == "graph" for outer, _ in self._open):
            item = dict(self._defaults["graph"])
            directed = attributes.get("edgedefault") == "directed"
            parts: dict[str, Any] = {"nodes": [], "edges": [], "lines": []}
            self.graphs.append({"graph": item, "directed": directed, **parts})
        elif tag in _ENDS:
            if parent != "graph":
                raise BadInput(f"this <{tag}> is outside a <graph>. Move it into one.")
            graph = self.graphs[-1]
            item = self._defaults[tag] | {end: _id(attributes.get(end)) for end in _ENDS[tag]}
            # GraphML has no place for numbers here, but other XML for graphs puts a weight there.
            item |= {name: own for name, own in attributes.items() if not _OWN.fullmatch(name)}
            graph[tag + "s"].append(item)
            if tag == "edge":
                graph["lines"].append(self.parser.CurrentLineNumber)
            limits.check_size(len(graph["nodes"]) or 1, len(graph["edges"]))
        self._open.append((tag, item))

    def _end(self, _: str) -> None:
        tag, item = self._open.pop()
        parent, owner = self._open[-1] if self._open else ("", {})
        if tag == "data" and parent in self._defaults:
            if item.get("key") not in self._keys:
                raise BadInput(f"no <key> above has the id {quoted(item.get('key'))}. Declare it.")
            name, value = self._value(self._keys[item["key"]])
            if name not in _ENDS.get(parent, ()):
                owner[name] = value
        elif tag == "data" and parent == "graphml" and "".join(self._text).strip():
            self.shared.update([self._value(self._keys.get(item.get("key", ""), {}))])
        elif tag == "default" and parent == "key":
            name, value = self._value(owner)
            for kind, defaults in self._defaults.items():
                if owner.get("for", "all") in (kind, "all"):
                    defaults[name] = value

    def _value(self, key: dict[str, str]) -> tuple[str, Any]:
        """The attribute's name, and the text just read as its value. Text may hold a list."""
        name, text = key.get("attr.name", key.get("id", "")), "".join(self._text).strip()
        if key.get("attr.type", "string") not in ("string", "boolean"):
            number = values.as_number(text)
            return name, text or None if number is None else number
        if text.startswith("[") and text.count("[") <= 4:
            try:
                return name, json.loads(text)
            except ValueError:
                pass
        return name, text or None


def _id(text: str | None) -> Any:
    """GraphML has only text for ids; whole numbers become numbers again."""
    return int(text) if text and _WHOLE.fullmatch(text) else text
