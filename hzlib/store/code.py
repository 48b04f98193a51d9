"""Digests of hzlib's code by its meaning: comments, docstrings and layout do not count."""

import ast
import hashlib
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from hzlib.devices import cache_folder
from hzlib.store.digests import digest

PACKAGE = Path(__file__).parents[1]
# These hand settings, processes and messages to the code that computes, and change no result.
_PLUMBING = ("campaign.plan", "config.campaign", "devices", "progress", "store.code", "workers")
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


@cache
def code_digest(module: str) -> str:
    """A digest of a module of hzlib and of all the modules of hzlib that it imports."""
    meanings = dict.fromkeys(["hzlib", *(f"hzlib.{name}" for name in _PLUMBING)], "")
    waiting = [module]
    while waiting:
        if (name := waiting.pop()) not in meanings:
            meanings[name], *imports = _summary(name)
            waiting += imports
    return digest(sorted(filter(None, meanings.values())))


@cache
def _summary(module: str) -> list[str]:
    """A module's digest, then the names that it imports. A name that is no module has no digest."""
    if (path := _modules().get(module)) is None:
        return [""]
    source = path.read_bytes()
    # Parsing the package takes a second, which every dry run would spend.
    name = hashlib.sha256(source + sys.version.encode()).hexdigest()[:32]
    kept = folder / name if (folder := _cache()) else None
    if kept and kept.exists() and (text := kept.read_text()).endswith("\n"):
        return text.split()
    summary = _parsed(source)
    if kept:
        with suppress(OSError):
            kept.write_text(" ".join(summary) + "\n")
    return summary


def _parsed(source: bytes) -> list[str]:
    tree, imports = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED):
            node.body = [line for line in node.body if not _is_docstring(line)]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            imports += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return [digest(ast.dump(tree)), *(name for name in imports if name.startswith("hzlib."))]


def _is_docstring(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


@cache
def _modules() -> dict[str, Path]:
    names = {path: path.relative_to(PACKAGE.parent).parts for path in PACKAGE.rglob("*.py")}
    return {".".join(parts)[:-3].removesuffix(".__init__"): path for path, parts in names.items()}


@cache
def _cache() -> Path | None:
    return cache_folder("code")
