"""YAML through PyYAML's loader, with our limits and the scalars of YAML 1.2."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from hzlib.systems import limits
from hzlib.systems.formats.unknown import Anchored
from hzlib.systems.names import BadInput, Malformed, quoted, within

LEVELS = "levels of nesting"
_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "int": r"[-+]?(?:0|[1-9][0-9]{0,99})",
    "float": r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?",
    "null": r"(?i:~|null|)",
    "bool": r"(?i:true|false)",
    "merge": "<<",
}


def repeated_key(key: Any) -> BadInput:
    return BadInput(f"the key {quoted(key)} is given twice in one object. Keep one of them.")


def _line(node: yaml.Node) -> str:
    return f"line {node.start_mark.line + 1}"


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Plain values only. 1e-3 is a number, while `no` and 010 stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}
    yaml_constructors: dict[Any, Any] = {}

    def __init__(self, text: str, is_json: bool) -> None:
        super().__init__(text)
        self._is_json, self._has_aliases = is_json, "*" in text
        self._depth = self._values = self._aliased = 0

    def descend_resolver(self, parent: yaml.Node | None, index: Any) -> None:
        """The library calls this before it builds each node, so limits hold in time."""
        self._depth += 1
        self._values += 1
        if self._depth > limits.NESTING + 1:
            limits.check(self._depth - 1, limits.NESTING, LEVELS)
        if self._values > limits.YAML_VALUES:
            raise BadInput(f"YAML may hold {limits.YAML_VALUES:,} values. Write JSON or a table.")

    def ascend_resolver(self) -> None:
        self._depth -= 1

    def construct_document(self, node: yaml.Node) -> Any:
        if self._has_aliases:
            self._measure(node, None, 1, {})
        return super().construct_document(node)

    def _measure(
        self, node: yaml.Node, key: yaml.Node | None, depth: int, seen: dict[yaml.Node, Any]
    ) -> tuple[int, int]:
        """The size and height with aliases written out. A node that comes again is an alias."""
        limits.check(depth - 1, limits.NESTING, LEVELS)
        if node in seen:
            size, height, first_key = seen[node]
            self._aliased += size
            limits.check(self._aliased, limits.ALIASED_VALUES, "values from YAML aliases")
            limits.check(depth + height - 1, limits.NESTING, LEVELS)
            if first_key is not None and first_key.tag == _TAG + "str":
                first_key.tag = "anchored"
            return size, height
        children = []
        if isinstance(node, yaml.SequenceNode):
            children = [(child, None) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            children = [
                pair for name, value in node.value for pair in ((name, None), (value, name))
            ]
        found = [self._measure(*child, depth + 1, seen) for child in children]
        size, height = 1 + sum(own for own, _ in found), max((h + 1 for _, h in found), default=0)
        seen[node] = size, height, key
        return size, height

    def _mapping(self, node: yaml.Node) -> dict[Any, Any]:
        if not isinstance(node, yaml.MappingNode):
            raise Malformed("this has the tag of a mapping, but no keys.", _line(node))
        own = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise Malformed("a list cannot be a key. Check the commas and quotes.", _line(key))
            if key.value in own:
                with within(_line(node)):
                    raise repeated_key(key.value)
            own.add(key.value)
        # Merging rewrites a node, and one that an alias shares may not have been checked yet.
        return self.construct_mapping(yaml.MappingNode(node.tag, list(node.value)), deep=True)

    def _text(self, node: yaml.ScalarNode) -> str:
        text = self.construct_scalar(node)
        if self._is_json and not node.style and '"' in text:
            raise Malformed(f"{quoted(text)} has a stray quote. Is a comma missing?", _line(node))
        return text

    def _other(self, node: yaml.Node) -> None:
        raise BadInput(f"the tag {quoted(node.tag)} is not read. Write plain values.", _line(node))


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Quotes text that only YAML 1.2 would take for something else, such as 1e-3."""


for _name, _pattern in _SCALARS.items():
    for _kind in _Loader, _Dumper:
        _kind.add_implicit_resolver(_TAG + _name, re.compile(f"{_pattern}$"), None)
for _name, _construct in {
    "int": lambda loader, node: int(loader.construct_scalar(node)),
    "float": lambda loader, node: float(loader.construct_scalar(node)),
    "null": lambda loader, node: None,
    "bool": lambda loader, node: loader.construct_scalar(node).lower() in ("true", "yes", "on"),
    "str": _Loader._text,
    "merge": _Loader._text,
    "seq": lambda loader, node: loader.construct_sequence(node, deep=True),
    "python/tuple": lambda loader, node: loader.construct_sequence(node, deep=True),
    "map": _Loader._mapping,
}.items():
    _Loader.add_constructor(_TAG + _name, _construct)
_Loader.add_constructor("anchored", lambda loader, node: Anchored(loader.construct_scalar(node)))
_Loader.add_constructor(None, _Loader._other)


def yaml_values(text: str, is_json: bool = False) -> Iterator[tuple[int, Any]]:
    """The first line and the value of each document that is not empty."""
    try:
        loader = _Loader(text.replace("\t", "    "), is_json)
        while loader.check_node():
            node = loader.get_node()
            if (value := loader.construct_document(node)) is not None:
                yield node.start_mark.line + 1, value
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        place = f"line {mark.line + 1}" if mark else ""
        if "nesting" in problem:  # Recent versions of the scanner look ahead and stop first.
            with within(place):
                limits.check(limits.NESTING + 1, limits.NESTING, LEVELS)
        raise Malformed(f"this is not valid YAML ({problem}). Correct it.", place) from None
    except ValueError as error:
        raise Malformed(f"a value does not fit its tag ({error}). Correct it.") from None


def yaml_text(document: Any) -> str:
    """YAML that `yaml_values` reads back as the same values."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None)
