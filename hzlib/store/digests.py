"""Short names for settings, files and code, which change exactly when they do."""

import hashlib
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

PACKAGE = Path(__file__).parents[1]
# `from hzlib.a import b`, with or without parentheses, and `import hzlib.a`, at any indentation.
IMPORT = re.compile(
    r"^\s*(?:from (hzlib[\w.]*) import (?:\(([^)]*)\)|(.*))|import (hzlib[\w.]*))", re.MULTILINE
)


def digest(*values: Any) -> str:
    """A digest of settings, or of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, default=_plain).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """A digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def code_digest(module: str, *, without: tuple[str, ...] = ()) -> str:
    """A digest of a module of hzlib and all that it imports, not looking into `without`."""
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and name not in without and (source := _source(name)):
            sources[name] = source[0]
            waiting += source[1]
    return digest(sorted(sources.items()))


@cache
def _source(module: str) -> tuple[str, list[str]] | None:
    """A module's digest and the names that it imports, read without running it."""
    path = PACKAGE.parent / f"{module.replace('.', '/')}.py"
    if not path.is_file():
        return None
    text = path.read_text(encoding="utf-8")
    names = []
    for parent, listed, inline, whole in IMPORT.findall(text):
        children = [f"{parent}.{name}" for name in re.findall(r"\w+", listed or inline)]
        names += [parent or whole, *children]
    return digest(text), names


def _plain(value: Any) -> Any:
    if not isinstance(value, BaseModel):
        return str(value)
    # So that a setting added by a later version does not start every training run anew.
    return value.model_dump(mode="json", exclude_defaults=True)
