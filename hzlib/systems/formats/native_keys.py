"""The keys of the native format, and what becomes of any others."""

import re
from collections.abc import Mapping
from typing import Any

from hzlib.config.systems import ReadOptions
from hzlib.systems.formats import statements, unknown, values
from hzlib.systems.formats.description import json_ready
from hzlib.systems.names import BadInput, plain, quoted, within

VERSION = 2

LISTED = ("n_sites", "exchange", "J", "terms", "nodes", "positions", "lattice_vectors", "torus")
_HISTORY = ("parameters", "sweep", "ensemble", "provenance", "warnings", "recipe", "format_version")
_NAMES = {name: name for name in (*LISTED, "cell", "coupling", *_HISTORY, "spec")}
_NAMES |= statements.NAMES | {"n_spins": "n_sites", "e_ed": "reference"}
KEYS = {plain(spelling): name for spelling, name in _NAMES.items()}
"""The proper name of each key, by its plain spelling."""

# What an unknown key is likely to have meant.
_MEANT = {
    "exchange": r"bonds|edges|links|couplings|interactions?|[jd][xyz]{1,2}|j[12]|jij|dmi?",
    "single_ion": r"d|.*anisotropy|zfs",
    "field": r"h[xyz]|.+field",
    "B": r"b[xyz]",
    "offset": r"const(ant)?|.+offset|shift",
}


def read_keys(document: Mapping[Any, Any], options: ReadOptions) -> dict[str, Any]:
    """By their proper names. Those that cannot change H join `metadata`, and others are refused."""
    documents = [document]
    if inner := [value for key, value in document.items() if plain(key) == "spec"]:
        if not isinstance(inner[0], Mapping):
            raise BadInput(f"expected a system's keys, not {quoted(inner[0])}.", "spec")
        documents.append(inner[0])
    keys, *inside = (values.by_key(unknown.kept(own, options), KEYS) for own in documents)
    keys = _joined(keys, inside[0]) if inside else keys
    keys.pop("spec", None)
    with within("format_version"):
        if values.integer(keys.get("format_version", VERSION)) > VERSION:
            raise BadInput(f"this hzlib reads versions up to {VERSION}. Install a newer one.")
    extra = {key: keys.pop(key) for key in list(keys) if key not in _NAMES}
    # HamiltonZero writes the adjacency matrix beside a dense J.
    adjacency = {"coupling": keys.pop("coupling")} if _is_adjacency(keys) else {}
    rows = keys["exchange"] if values.is_list(keys.get("exchange")) else ()
    has_matrices = (
        any(values.is_list(row) and len(row) == 3 and values.is_list(row[2]) for row in rows)
        if extra
        else False
    )
    for key, value in extra.items():
        if plain(key) == "model" and isinstance(value, str) and has_matrices:
            continue  # The bonds spell the model out; a plain J beside "ising" would not.
        meant = None if unknown.is_descriptive(key) else _meant_key(plain(key), value)
        if meant or unknown.could_matter(key, value):
            hint = f"Did you mean {meant!r}? " if meant else ""
            raise unknown.refusal(key, "key", f"{hint}Keys of your own can go under 'metadata'.")
    extra |= {k: v for own in documents for k, v in own.items() if unknown.is_ignored(k, options)}
    if extra or adjacency:
        given = keys.get("metadata", {})
        keys["metadata"] = (
            extra | adjacency | dict(given if isinstance(given, Mapping) else {"text": given})
        )
    return keys


def _is_adjacency(keys: Mapping[str, Any]) -> bool:
    return "J" in keys and values.is_list(keys.get("coupling"))


def _joined(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    """The keys inside and beside `spec`. A description beside it wins."""
    for name in (
        outer.keys() & inner.keys() & _NAMES.keys() - {"tag", "category", "metadata", "reference"}
    ):
        if json_ready(outer[name]) != json_ready(inner[name]):
            raise BadInput("it has one value inside 'spec' and another beside it. Keep one.", name)
    return inner | outer


def _meant_key(word: str, value: Any) -> str | None:
    for spelling in _NAMES:
        known = plain(spelling)
        if len(known) > 4 and _is_near(word, known, 1 if len(known) < 7 else 2):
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
