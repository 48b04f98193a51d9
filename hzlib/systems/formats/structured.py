"""Find the Hamiltonians in JSON or YAML values, or in another library's object."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.entries import is_written_out, overridden
from hzlib.systems.formats import bqm, graphs, native, qiskit, specs, values
from hzlib.systems.formats.description import chosen_key, noted
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, plain, quoted, suggestion, within

_COUNT = {"numqubits": "n_sites", "nqubits": "n_sites"}
_CONSTANT = re.compile(r"const(ant)?|shift|.+offset")


def read_all(documents: Sequence[tuple[str, Any]], options: ReadOptions) -> Iterator[Hamiltonian]:
    """The systems of one file. `options.key` is the name of a key in it, or a system's tag."""
    if options.key is None or any(_nested(document) for _, document in documents):
        return _each(documents, options)
    systems = list(_each(documents, options))
    if len(systems) < 2:
        return iter(systems)
    tag = chosen_key([system.tag for system in systems], options.key)
    return (system for system in systems if system.tag == tag)


def _each(documents: Sequence[tuple[str, Any]], options: ReadOptions) -> Iterator[Hamiltonian]:
    for place, document in documents:
        with within(place):
            yield from read_document(document, options)


def read_document(document: Any, options: ReadOptions) -> Iterator[Hamiltonian]:
    if hasattr(document, "is_multigraph"):
        document = graphs.node_link_data(document)
    if qiskit.is_paulis(document):
        yield qiskit.read_paulis(document)
    elif isinstance(document, Mapping):
        yield from _read_mapping(document, options)
    elif is_written_out(document) and not document.lstrip().startswith("{"):
        yield from specs.read_spec(specs.parse_line(document.strip()), options)
    elif isinstance(document, list | tuple) and not _is_bond(document):
        yield from _each([(f"[{k}]", item) for k, item in enumerate(document)], options)
    else:
        raise BadInput(
            f"{quoted(document)} is not a system. Write one as "
            '{"n_sites": 2, "exchange": [[0, 1, 1.0]]} or as {"lattice": "chain", "size": 8}.'
        )


def _is_bond(items: Sequence[Any]) -> bool:
    return bool(items) and isinstance(items[0], int | float)


def _read_mapping(document: Mapping[Any, Any], options: ReadOptions) -> Iterator[Hamiltonian]:
    names = {plain(key): key for key in document}
    nested = _nested(document)
    if nested and (options.key is not None or not _is_system(document)):
        yield from _read_nested(nested, options)
    elif "systems" in names:
        yield from _read_list(document, names["systems"], options)
    elif bqm.is_bqm(document):
        yield bqm.read_bqm(document, options)
    elif graphs.is_graph(document):
        yield graphs.read_graph(document, options)
    elif specs.is_spec(document):
        yield from specs.read_spec(document, options)
    elif names.keys() == {"spec"} and _is_spec(document[names["spec"]]):
        yield from specs.read_spec(document[names["spec"]], options)
    else:
        for key in document:
            hint = suggestion(str(key), ("lattice", "systems"))
            if hint and not names.keys() & {"exchange", "nsites", "nspins", "spec"}:
                raise BadInput(f"unknown key {quoted(key)}.{hint}")
        if "size" in names and not names.keys() & {"exchange", "nsites", "nspins", "spec"}:
            raise BadInput("the key 'lattice' is missing. Add it, as in `lattice: square`.")
        if not native.is_native(document):
            raise BadInput(
                f"there is no Hamiltonian under the keys {listed(map(quoted, document)) or '{}'}. "
                "Give n_sites and exchange, a lattice and its size, Pauli strings, a node-link "
                "graph or a dimod model."
            )
        yield native.from_native(document, options)


def _is_spec(value: Any) -> bool:
    return isinstance(value, Mapping) and specs.is_spec(value)


def _is_system(document: Mapping[Any, Any]) -> bool:
    """Whether the mapping is itself a system, and does not merely share a key with one."""
    names = {native.KEYS.get(plain(key), plain(key)): value for key, value in document.items()}
    return (
        any(values.is_list(names.get(name)) for name in ("exchange", "J"))
        or names.keys() >= {"n_sites", "field"}
        or names.keys() >= {"lattice", "size"}
        or bool(names.keys() & {"spec", "systems"})
        or bqm.is_bqm(document)
        or graphs.is_graph(document)
    )


def _read_list(
    document: Mapping[Any, Any], key: Any, options: ReadOptions
) -> Iterator[Hamiltonian]:
    """{"systems": [...]}. Reading options beside the list hold for all of it."""
    for other in document:
        if native.KEYS.get(plain(other)) in ("exchange", "J", "field", "offset", "sz"):
            raise BadInput(f"{quoted(other)} beside {key!r} is not read. Move it into each system.")
    known = {plain(name): name for name in ReadOptions.model_fields}
    own = values.by_key(document, known)
    options = overridden(options, {name: own[name] for name in known.values() if name in own})
    with within(str(key)):
        items = values.rows_of(document[key], "systems")
    yield from _each([(f"{key}[{k}]", item) for k, item in enumerate(items)], options)


def _nested(document: Any, depth: int = 0) -> dict[str, tuple[Any, Mapping[Any, Any]]]:
    """Each Hamiltonian under a key of this mapping, with the mapping around it, by its path."""
    limits.check(depth, limits.NESTING, "levels of nesting")
    found: dict[str, tuple[Any, Mapping[Any, Any]]] = {}
    if not isinstance(document, Mapping) or qiskit.is_paulis(document):
        return found
    for key, value in document.items():
        if plain(key) in native.KEYS or plain(key) == "systems":
            continue
        if qiskit.is_paulis(value) or isinstance(value, Mapping) and _is_system(value):
            found[str(key)] = value, document
        else:
            found |= {f"{key}/{path}": item for path, item in _nested(value, depth + 1).items()}
    return found


def _read_nested(
    nested: Mapping[str, tuple[Any, Mapping[Any, Any]]], options: ReadOptions
) -> Iterator[Hamiltonian]:
    """The one Hamiltonian in another program's file, or the one that `options.key` names."""
    path = chosen_key(list(nested), options.key)
    value, around = nested[path]
    beside = values.by_key(around, native.KEYS | _COUNT)
    warnings = [
        f"the key {quoted(key)} beside it is no part of H; a constant term is called 'offset'"
        for key in beside
        if _CONSTANT.fullmatch(plain(key)) and key != "cut_offset"
    ]
    with within("offset"):
        offset = values.number(beside.get("offset", 0))
    with within("sz"):
        sz = values.number(beside["sz"]) if "sz" in beside else None
    with within(path):
        if qiskit.is_paulis(value):
            # Beside several operators, the count may be that of another.
            counted = "n_sites" in beside and len(nested) == 1
            n_sites = values.integer(beside["n_sites"]) if counted else None
            systems = [qiskit.read_paulis(value, n_sites)]
        else:
            inner = overridden(options, {"key": None} | _convention(beside))
            systems = list(read_document(value, inner))
        for system in systems:
            if offset:
                system = dataclasses.replace(system, offset=system.offset + offset)
            note = f"read from the key {path!r}"
            yield noted(system.in_sector(sz), note, warnings=(*system.warnings, *warnings))


def _convention(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {"convention": keys["convention"]} if "convention" in keys else {}
