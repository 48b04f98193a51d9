"""JSON, JSON Lines and YAML as plain Python values, within the limits."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from hzlib.systems import limits
from hzlib.systems.formats.yaml_documents import LEVELS, repeated_key, yaml_values
from hzlib.systems.names import BadInput, Malformed, within

_JSON_STRING = re.compile(rb'"[^"\n]*+"?')
_SPACE = re.compile(r"(?:\s+|(?:#|//).*)*+")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"\n'))
_CHUNK = 2**20
_PAULI_LABEL = re.compile(r"[IXYZ]+|[ixyz]{2,}")


def read_documents(text: str) -> list[tuple[str, Any]]:
    """Each top-level value, with its place if there are several."""
    if starts_like_json(text):
        _check_brackets(text)
        try:
            documents = list(_json_values(text, _skip(text, 0)))
        except Malformed as error:
            documents = _nearly_json(text, error)
    else:
        documents = list(yaml_values(text))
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
    limits.check(min(int(depths.max(initial=0)), limits.NESTING + 1), limits.NESTING, LEVELS)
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
    raise repeated_key(next(key for key, _ in items if mapping.pop(key, items) is items))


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
        return list(yaml_values(text, is_json=True))
    except Malformed:
        pass
    try:
        lines = enumerate(text.split("\n"), 1)
        documents = [(line, value) for line, row in lines for _, value in yaml_values(row, True)]
    except BadInput:
        raise error from None
    if not all(isinstance(value, dict) for _, value in documents):
        raise error
    return documents
