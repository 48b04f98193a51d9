"""Find the Hamiltonians in JSON or YAML values, or in another library's object."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.entries import is_written_out, overridden
from hzlib.systems.formats import bqm, graphs, native, node_link, qiskit, specs, unknown, values
from hzlib.systems.formats.description import chosen_key, described, noted
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, plain, quoted, suggestion, within

_COUNT = {"numqubits": "n_sites", "nqubits": "n_sites"}
# How a program came by the operator that it saved. Its constant is the operator's identity term.
_PROVENANCE = re.compile(
    r"[xyz]|atoms|geometry|basis|charge|multiplicity|.*(orbitals|electrons|graph|mapping|layers)"
    r"|nuclearrepulsion(energy)?|(num|n)terms"
)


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
    document = _as_values(document)
    if qiskit.is_paulis(document):
        unknown.refuse_model_options(options, "Pauli strings")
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


def _as_values(document: Any) -> Any:
    """Another library's object as the values that it saves."""
    if hasattr(document, "is_multigraph"):
        return node_link.node_link_data(document)
    if hasattr(document, "to_serializable"):
        return document.to_serializable()
    if hasattr(document, "paulis") and hasattr(document, "to_list"):
        return document.to_list()
    if type(document).__name__ == "QubitOperator":
        terms = document.terms.items()
        return [["".join(a for _, a in own), [i for i, _ in own], c] for own, c in terms]
    return document


def _is_bond(items: Sequence[Any]) -> bool:
    return bool(items) and isinstance(items[0], int | float)


def _read_mapping(document: Mapping[Any, Any], options: ReadOptions) -> Iterator[Hamiltonian]:
    names = {plain(key): key for key in document}
    nested = _nested(document)
    if nested and (options.key is not None or not _is_system(document)):
        yield from _read_nested(document, nested, options)
    elif "systems" in names:
        yield from _read_list(document, names["systems"], options)
    elif bqm.is_bqm(document):
        yield bqm.read_bqm(document, options)
    elif node_link.is_graph(document):
        yield graphs.read_graph(document, options)
    elif specs.is_spec(document):
        yield from specs.read_spec(document, options)
    elif names.keys() == {"spec"} and _is_spec(document[names["spec"]]):
        yield from specs.read_spec(document[names["spec"]], options)
    else:
        lists_sites = names.keys() & {"exchange", "nsites", "nspins", "spec", "cell"}
        for key in document:
            hint = suggestion(str(key), ("lattice", "systems"))
            if hint and not lists_sites:
                raise BadInput(f"unknown key {quoted(key)}.{hint}")
        if "size" in names and not lists_sites:
            raise BadInput("the key 'lattice' is missing. Add it, as in `lattice: square`.")
        if not native.is_native(document):
            raise BadInput(
                "this is not a known format: there is no Hamiltonian under the keys "
                f"{listed(map(quoted, document)) or '{}'}. Give n_sites and exchange, a cell, a "
                "lattice and its size, Pauli strings, a node-link graph or a dimod model."
            )
        yield from native.read_native(document, options)


def _is_spec(value: Any) -> bool:
    return isinstance(value, Mapping) and specs.is_spec(value)


def _is_system(document: Mapping[Any, Any]) -> bool:
    """Whether the mapping is itself a system, and does not merely share a key with one."""
    names = {native.KEYS.get(plain(key), plain(key)): value for key, value in document.items()}
    return (
        any(values.is_list(names.get(name)) for name in ("exchange", "J"))
        or "n_sites" in names
        and bool(names.keys() & {"field", "B", "single_ion"})
        or "n_sites" in names
        and values.is_list(names.get("terms"))
        and not _is_operator(names["terms"])
        or isinstance(names.get("cell"), Mapping)
        or names.keys() >= {"lattice", "size"}
        or bool(names.keys() & {"spec", "systems"})
        or bqm.is_bqm(document)
        or node_link.is_graph(document)
    )


def _is_operator(terms: Any) -> bool:
    """Whether `terms` has Pauli strings, and not our rows, which start with a coefficient."""
    is_ours = values.is_list(terms) and any(
        values.is_list(row) and len(row) == 3 and values.is_list(row[2]) and isinstance(row[1], str)
        for row in terms[:1]
    )
    return not is_ours and qiskit.is_paulis(terms)


def _read_list(
    document: Mapping[Any, Any], key: Any, options: ReadOptions
) -> Iterator[Hamiltonian]:
    """{"systems": [...]}. Reading options beside the list hold for all of it."""
    known = {plain(name): name for name in ReadOptions.model_fields}
    own = values.by_key(document, known)
    if isinstance(own.get("cluster"), Mapping):
        del own["cluster"]  # A campaign's settings for Slurm.
    options = overridden(options, {name: own.pop(name) for name in known.values() if name in own})
    others = {name: value for name, value in own.items() if name != key}
    if any(unknown.could_matter(*item) for item in others.items()):
        from hzlib.config.campaign import Campaign  # Slow to import. Its file is an input too.

        others = {
            name: value for name, value in others.items() if name not in Campaign.model_fields
        }
    unknown.check_keys(others, options, f"Move it from beside {key!r} into each system.")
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
        is_native = plain(key) in native.KEYS and not (
            plain(key) == "terms" and _is_operator(value)
        )
        if is_native or plain(key) == "systems":
            continue
        if qiskit.is_paulis(value) or isinstance(value, Mapping) and _is_system(value):
            found[str(key)] = value, document
        else:
            found |= {f"{key}/{path}": item for path, item in _nested(value, depth + 1).items()}
    return found


def _read_nested(
    document: Mapping[Any, Any],
    nested: Mapping[str, tuple[Any, Mapping[Any, Any]]],
    options: ReadOptions,
) -> Iterator[Hamiltonian]:
    """The one Hamiltonian in another program's file, or the one that `options.key` names."""
    path = chosen_key(list(nested), options.key)
    value, around = nested[path]
    is_operator = qiskit.is_paulis(value)
    applied = ("offset", "sz", "units", "n_sites" if is_operator else "convention")
    _check_around(document, around, applied, options)
    beside = values.by_key(unknown.kept(around, options), native.KEYS | _COUNT)
    with within("offset"):
        offset = values.number(beside.get("offset", 0))
    with within("sz"):
        sz = values.number(beside["sz"]) if "sz" in beside else None
    with within(path):
        if is_operator:
            unknown.refuse_model_options(options, "Pauli strings")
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
            units = system.units or described({"units": beside.get("units")}).get("units", "")
            yield noted(system.in_sector(sz), note, units=units)


def _check_around(
    document: Mapping[Any, Any],
    around: Mapping[Any, Any],
    applied: Sequence[str],
    options: ReadOptions,
) -> bool:
    """Refuse what could change H, in each mapping on the way to `around`. True if it is inside."""
    inner = (own for own in document.values() if isinstance(own, Mapping))
    if document is not around and not any(
        _check_around(own, around, applied, options) for own in inner
    ):
        return False
    others = {
        key: value
        for key, value in document.items()
        if not (document is around and (native.KEYS | _COUNT).get(plain(key)) in applied)
        and not (_PROVENANCE.fullmatch(plain(key)) or plain(key) in _COUNT or _nested({"_": value}))
    }
    remedy = f"Right beside the Hamiltonian, {listed(applied)} are applied."
    unknown.check_keys(others, options, remedy)
    return True


def _convention(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {"convention": keys["convention"]} if "convention" in keys else {}
