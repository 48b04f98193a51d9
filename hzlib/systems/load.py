"""From the items of `systems`, or a command's arguments, to Hamiltonians."""

import copy
import dataclasses
import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.entries import (
    input_files,
    is_written_out,
    matching_files,
    overridden,
    split_file_entry,
)
from hzlib.systems.formats import detect, files, specs, structured, sweeps, values
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, within

__all__ = ["input_files", "load_systems", "rebuilt"]


def load_systems(entries: Iterable[Any], options: ReadOptions | None = None) -> list[Hamiltonian]:
    """The systems of paths, globs, specs, mappings and graphs, in order, tagged uniquely."""
    options = (options or ReadOptions()).read_options()
    if isinstance(entries, str | os.PathLike | Mapping | Hamiltonian) or hasattr(entries, "edges"):
        entries = [entries]
    systems = []
    # An overflow leaves an infinity, which the Hamiltonian then refuses in words.
    with np.errstate(all="ignore"), _collector_paused():
        for index, entry in enumerate(entries):
            systems += _load_entry(entry, f"systems[{index}]", options)
    return _uniquely_tagged(systems)


def rebuilt(system: Hamiltonian, changes: Mapping[str, Any]) -> Hamiltonian:
    """The system of a spec with other values of some keys, such as {"J": 1.2, "g": 2.1}."""
    if system.recipe is None:
        raise BadInput("only a lattice spec has parameters that can be changed.", system.tag)
    with within(system.tag):
        (changed,) = structured.read_document({**system.recipe, **changes}, ReadOptions())
    return _tagged(changed.in_sector(system.sz), system.tag)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing makes millions of lists and no cycles; searching them would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _load_entry(entry: Any, place: str, options: ReadOptions) -> list[Hamiltonian]:
    if isinstance(entry, Hamiltonian):
        return [entry]
    if is_written_out(entry):
        with within(entry[:200]):
            if entry.lstrip().startswith("{"):
                return _named(detect.read_text(values.text(entry), options), "system")
            return specs.read_spec(specs.parse_line(entry.strip()), options)
    with within(place):
        pattern, own = split_file_entry(entry)
        if pattern is None:
            return _named(structured.read_document(entry, options), "system")
        options = overridden(options, own)
    return [system for path in matching_files(pattern) for system in _load_file(path, options)]


def _load_file(path: Path, options: ReadOptions) -> list[Hamiltonian]:
    unpacked = path.with_suffix("") if path.suffix.lower() in (".gz", ".zip") else path
    with within(str(path)):
        data = files.read_bytes(path)
        systems = sweeps.swept(lambda point: detect.read_content(data, point), options)
        return _named(systems, values.text(unpacked.stem))


def _named(found: Iterator[Hamiltonian], name: str) -> list[Hamiltonian]:
    """The systems of one input; those with no tag take its name."""
    systems, terms = [], 0
    for system in found:
        terms += system.n_sites + len(system.pairs) + len(system.terms)
        limits.check(terms, limits.TERMS_PER_INPUT, "sites and bonds in one input")
        systems.append(system)
    if not systems:
        raise BadInput("the list of systems is empty. Add one.")
    for index, system in enumerate(systems):
        if system.sweep == sweeps.UNNAMED:
            tag = sweeps.with_values(name, system.parameters)
            systems[index] = dataclasses.replace(system, tag=tag, sweep=name)
        elif not system.tag:
            systems[index] = _tagged(system, name if len(systems) == 1 else f"{name}_{index}")
    return systems


def _uniquely_tagged(systems: list[Hamiltonian]) -> list[Hamiltonian]:
    taken = {system.tag for system in systems}
    repeats: dict[str, int] = {}
    result = []
    for system in systems:
        tag = system.tag
        if tag in repeats:
            while tag in taken:
                repeats[system.tag] += 1
                tag = f"{system.tag}_{repeats[system.tag]}"
            taken.add(tag)
            system = _tagged(system, tag)
        repeats.setdefault(tag, 1)
        result.append(system)
    return result


def _tagged(system: Hamiltonian, tag: str) -> Hamiltonian:
    """A copy that shares the arrays, which `dataclasses.replace` would check and copy again."""
    renamed = copy.copy(system)
    object.__setattr__(renamed, "tag", tag)
    return renamed
