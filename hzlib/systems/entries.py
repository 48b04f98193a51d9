"""What an item of `systems` names: files, or something written in place."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hzlib.config.systems import ReadOptions
from hzlib.systems.names import BadInput, listed, plain, quoted, suggestion
from hzlib.systems.polyhedra import POLYHEDRA

_ONE_LINE_SPEC = re.compile(r"[^\W\d][\w\u2013 -]+:[^/\\].*|\{.*\}", re.DOTALL)
_FILE_KEYS = ("file", "path")


def is_written_out(entry: Any) -> bool:
    """Whether a string is itself a spec, like `square:4x4` or `{lattice: square, size: 4}`."""
    return (
        isinstance(entry, str)
        and bool(_ONE_LINE_SPEC.fullmatch(entry.strip()) or entry in POLYHEDRA)
        and not os.path.lexists(entry)
    )


def split_file_entry(entry: Any) -> tuple[str | None, dict[str, Any]]:
    """The path or glob that an entry names, if any, and the options that come with it."""
    if isinstance(entry, Mapping):
        for key in entry:
            if plain(key) in _FILE_KEYS:
                if not isinstance(entry[key], str | os.PathLike):
                    raise BadInput(f"{key} must be one path or glob, not {quoted(entry[key])}.")
                return os.fspath(entry[key]), {str(k): v for k, v in entry.items() if k != key}
    elif isinstance(entry, str | os.PathLike) and not is_written_out(entry):
        return os.fspath(entry), {}
    return None, {}


def overridden(options: ReadOptions, own: Mapping[str, Any]) -> ReadOptions:
    """The options, with those that one entry gives itself."""
    known = ReadOptions.model_fields
    for key in own.keys() - known.keys():
        raise BadInput(
            f"unknown key {key!r}.{suggestion(key, known)} A file may have {listed(known)}."
        )
    try:
        return ReadOptions(**options.model_dump() | dict(own))
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{first['msg']}.", str(first["loc"][0])) from None


def matching_files(pattern: str) -> list[Path]:
    """The file of that name, the files in that folder, or the matches of that glob."""
    if not pattern.strip():
        raise BadInput("an input's name is empty. Give a path, a glob or a lattice spec.")
    try:
        path = Path(pattern).expanduser()
        if path.is_dir():
            found = [item for item in path.iterdir() if not item.name.startswith(".")]
        elif path.exists():
            return [path]
        else:
            # Path.glob takes no absolute pattern, and it matches hidden files.
            found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if files := [item for item in found if item.is_file()]:
            return sorted(files, key=lambda item: natural_order(str(item)))
        if path.is_dir() or re.search(r"[*?]", pattern):
            raise BadInput(f"no file matches. Paths start from {Path.cwd()}.", pattern)
        others = [item.name for item in path.parent.iterdir()] if path.parent.is_dir() else []
    except (OSError, RuntimeError, ValueError) as error:
        raise BadInput(f"cannot be read ({error}). Check the path.", quoted(pattern)) from None
    hint = suggestion(path.name, others) or " Check the path; a lattice is written as square:4x4."
    raise BadInput(f"no such file.{hint}", pattern)


def input_files(entries: Iterable[Any]) -> list[Path]:
    """Every file that the entries name. None of them is opened."""
    patterns = (split_file_entry(entry)[0] for entry in entries)
    return [path for pattern in patterns if pattern is not None for path in matching_files(pattern)]


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts site2 before site10."""
    parts = re.split(r"([0-9]+)", name)
    key = [(len(p.lstrip("0")), p.lstrip("0")) if k % 2 else (0, p) for k, p in enumerate(parts)]
    return [*key, (-1, name)]
