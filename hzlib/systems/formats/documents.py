"""JSON, JSON Lines and YAML as plain Python values, within the limits."""

import dataclasses
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import yaml

from hzlib.systems import limits
from hzlib.systems.names import BadInput, quoted, within

_JSON_STRING = re.compile(rb'"[^"\n]*+"?')
_SPACE = re.compile(r"(?:\s+|(?:#|//).*)*+")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"\n'))
_CHUNK = 2**20
_LEVELS = "levels of nesting"
_PAULI_LABEL = re.compile(r"[IXYZ]+|[ixyz]{2,}")
_YAML_WHOLE = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,99})")
_YAML_REAL = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?")
_MERGE = type("MergeKey", (str,), {})("<<")  # unlike "<<" in quotes, which is an ordinary key
_YAML_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False, "<<": _MERGE}
_YAML_TAG = re.compile(r"tag:yaml.org,2002:(?:str|int|float|bool|null|seq|map|python/tuple)|!")


class Malformed(BadInput):
    """The text is not JSON or YAML at all."""


def read_documents(text: str) -> list[tuple[str, Any]]:
    """Each top-level value, with its place if there are several."""
    if starts_like_json(text):
        _check_brackets(text)
        try:
            documents = list(_json_values(text, _skip(text, 0)))
        except Malformed as error:
            documents = _nearly_json(text, error)
    else:
        documents = list(_yaml_values(text))
    if not documents:
        raise BadInput("the file holds only comments. Give a file that holds a Hamiltonian.")
    return [(f"line {line}" if len(documents) > 1 else "", value) for line, value in documents]


def starts_like_json(text: str) -> bool:
    return text.startswith(("{", "["), _skip(text, 0))


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _check_brackets(text: str) -> None:
    """Refuse deep nesting and overlong lists from the brackets alone, before parsing."""
    text = text.replace("\\\\", "").replace('\\"', "")
    chunks = (text[start : start + _CHUNK].encode() for start in range(0, len(text), _CHUNK))
    brackets = b"".join(chunk.translate(None, _NOT_STRUCTURE) for chunk in chunks)
    brackets = _JSON_STRING.sub(b"", brackets.replace(b'""', b"")).replace(b"\n", b"")
    opens = np.frombuffer(brackets, np.uint8) & 2 > 0  # '[' and '{' have this bit
    # One byte is enough: a depth passes the limit before it overflows.
    depths = np.cumsum(2 * opens.view(np.int8) - 1, dtype=np.int8)
    limits.check(min(int(depths.max(initial=0)), limits.NESTING + 1), limits.NESTING, _LEVELS)
    if len(brackets) > 2 * limits.BONDS:
        depths = depths[opens]
        for depth in range(1, depths.max()):
            family = depths[(depths == depth) | (depths == depth + 1)]
            rows = np.diff(np.flatnonzero(family == depth), append=len(family)).max() - 1
            limits.check(int(rows), limits.BONDS, "rows in one list")


def _json_object(items: list[tuple[str, Any]]) -> Any:
    mapping = dict(items)
    if len(mapping) == len(items):
        return mapping
    if all(_PAULI_LABEL.fullmatch(key) for key in mapping):
        return [list(item) for item in items]  # Repeated Pauli strings add up.
    raise _repeated_key(next(key for key, _ in items if mapping.pop(key, items) is items))


def _repeated_key(key: Any) -> BadInput:
    return BadInput(f"the key {quoted(key)} is given twice in one object. Keep one of them.")


def _json_values(text: str, position: int) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_json_object)
    line, counted = 1, 0
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            with within(f"line {line}"):
                value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            # No other reading can mend a file that stops early.
            raise (BadInput if error.pos >= len(text.rstrip()) else Malformed)(
                f"this is not valid JSON ({error.msg}). Correct it; was the file cut short?",
                f"line {error.lineno}, column {error.colno}",
            ) from None
        except (ValueError, RecursionError):
            raise BadInput("a number is too long or a list too deep.", f"line {line}") from None
        yield line, value
        position = _skip(text, position)


def _nearly_json(text: str, error: Malformed) -> list[tuple[int, Any]]:
    """YAML reads what people type as JSON: single quotes, a last comma, 1.0D-3, a Unicode minus."""
    try:
        return list(_yaml_values(text))
    except Malformed:
        pass
    try:
        lines = enumerate(text.split("\n"), 1)
        documents = [(line, value) for line, row in lines for _, value in _yaml_values(row)]
    except BadInput:
        raise error from None
    if not all(isinstance(value, dict) for _, value in documents):
        raise error
    return documents


@dataclasses.dataclass
class _Collection:
    """A list or a mapping that is still being read."""

    event: Any
    items: list[Any] = dataclasses.field(default_factory=list)
    size: int = 1
    height: int = 1

    def value(self) -> Any:
        if isinstance(self.event, yaml.SequenceStartEvent):
            return self.items
        own: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        for key, value in zip(self.items[::2], self.items[1::2], strict=True):
            if isinstance(key, list | dict):
                raise Malformed(f"{quoted(key)} cannot be a key. Check the commas and quotes.")
            if key in own:
                raise _repeated_key(key)
            sources = value if isinstance(value, list) else [value]
            if key is _MERGE and all(isinstance(source, dict) for source in sources):
                for source in sources:
                    merged = source | merged
            else:
                own[key] = value
        return merged | own


def _yaml_values(text: str) -> Iterator[tuple[int, Any]]:
    """Values are built from the parser's events, so that limits hold before anything is expanded.

    Scalars follow YAML 1.2: 1e-3 is a number, while `no` and 010 stay text.
    """
    stack: list[_Collection] = []
    anchors: dict[str, tuple[Any, int, int]] = {}
    aliased = line = 0
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        for event in yaml.parse(text.replace("\t", "    "), Loader=loader):
            line = event.start_mark.line + 1
            if getattr(event, "tag", None) and not _YAML_TAG.fullmatch(event.tag):
                raise BadInput(f"the tag {quoted(event.tag)} is not read. Write plain values.")
            if isinstance(event, yaml.ScalarEvent):
                value, size, height = _scalar(event), 1, 0
                if not event.style and '"' in event.value and stack and stack[-1].event.flow_style:
                    raise Malformed(f"{quoted(value)} has a stray quote. Is a comma missing?")
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append(_Collection(event))
                limits.check(len(stack), limits.NESTING, _LEVELS)
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                done = stack.pop()
                event, line = done.event, done.event.start_mark.line + 1
                value, size, height = done.value(), done.size, done.height
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise BadInput(f"the alias *{event.anchor} has no finished anchor above it.")
                value, size, height = anchors[event.anchor]
                aliased += size
                limits.check(aliased, limits.ALIASED_VALUES, "values from YAML aliases")
                limits.check(len(stack) + height, limits.NESTING, _LEVELS)
            else:
                continue
            if event.anchor:
                anchors[event.anchor] = value, size, height
            if stack:
                parent = stack[-1]
                parent.items.append(value)
                parent.size += size
                parent.height = max(parent.height, height + 1)
                limits.check(len(parent.items), limits.BONDS, "rows in one list")
            elif value is not None:
                yield line, value
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        place = f"line {mark.line + 1 if mark else line}"
        if "nesting" in problem:  # Recent versions of the scanner look ahead and stop first.
            with within(place):
                limits.check(limits.NESTING + 1, limits.NESTING, _LEVELS)
        raise Malformed(f"this is not valid YAML ({problem}). Correct it.", place) from None
    except BadInput as error:
        raise type(error)(*error.args, f"line {line}") from None


def _scalar(event: Any) -> Any:
    text = event.value
    if event.style or (event.tag or "").endswith("str"):
        return text
    if _YAML_WHOLE.fullmatch(text):
        return int(text)
    if _YAML_REAL.fullmatch(text):
        return float(text)
    return _YAML_WORDS.get(text.lower(), text)


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Quotes text that only YAML 1.2 would take for something else, such as 1e-3."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"{_YAML_REAL.pattern}$"), None)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("(?i:null|true|false)$"), None)


def yaml_text(document: Any) -> str:
    """YAML that `read_documents` reads back as the same values."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None)
