"""The keys that describe a system, shared by the native format, lattice specs and graphs."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hzlib.systems import limits
from hzlib.systems.formats import values
from hzlib.systems.hamiltonian import Hamiltonian, Reference
from hzlib.systems.names import BadInput, listed, plain, quoted, suggestion, within
from hzlib.systems.units import energy_unit


def assemble(n_sites: int, pairs: Any, exchange: Any, field: Any, **rest: Any) -> Hamiltonian:
    """A system that is not yet named, so that an error is placed by its file alone."""
    exchange.setflags(write=False)  # Lets the system keep it without a copy.
    rest.setdefault("tag", "")
    return Hamiltonian(n_sites, pairs, exchange, field, **rest)


def noted(system: Hamiltonian, note: str, **changes: Any) -> Hamiltonian:
    """The system with one more line in its conventions."""
    return dataclasses.replace(system, conventions=(*system.conventions, note), **changes)


def site_labels(labels: Sequence[Any]) -> tuple[Any, ...] | None:
    """The `nodes` of a system; None where the labels are the indices."""
    return None if list(labels) == list(range(len(labels))) else tuple(labels)


def in_label_order(system: Hamiltonian) -> Hamiltonian:
    """Sites with whole numbers for labels, in ascending order; other sites stay as listed."""
    if system.nodes is None:
        return system
    try:
        numbers = [values.integer(node) for node in system.nodes]
    except BadInput:
        return system
    if numbers == sorted(numbers):
        return system
    system = system.relabelled(np.argsort(numbers, kind="stable"))
    return dataclasses.replace(system, nodes=site_labels(system.nodes or ()))


def chosen_key(names: Sequence[str], wanted: str | None) -> str:
    """The name that `--key` picks: in full, by its last part, or in another letter case."""
    shown = listed(map(quoted, names))
    if wanted is None:
        if len(names) > 1:
            raise BadInput(
                f"this holds {len(names)} Hamiltonians: {shown}. "
                "Pick one with --key NAME (in a config: `key`)."
            )
        return names[0]
    if wanted in names:
        return wanted
    ending = "/" + plain(wanted).lstrip("./")
    matches = [name for name in names if f"/{plain(name)}".endswith(ending)]
    if len(matches) != 1:
        raise BadInput(
            f"--key {quoted(wanted)} does not name one Hamiltonian here."
            f"{suggestion(wanted, names)} Choose from {shown}."
        )
    return matches[0]


def described(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `keys` that are in DESCRIPTION, as arguments of a Hamiltonian."""
    arguments = {}
    for name, read in DESCRIPTION.items():
        if keys.get(name) is not None:
            with within(name):
                arguments[name] = read(keys[name])
    return arguments


def json_ready(value: Any, depth: int = 0) -> Any:
    """Any value as one that JSON can hold."""
    limits.check(depth, limits.NESTING, "levels of nesting")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {values.text(str(key)): json_ready(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item, depth + 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else values.text(str(value))


def label(value: Any) -> Any:
    """A site's label as a hashable value; JSON turns tuples into lists."""
    value = value if type(value) is int else json_ready(value)
    if isinstance(value, dict):
        raise BadInput(f"{quoted(value)} cannot label a site. Use a name or a number.")
    return tuple(map(label, value)) if isinstance(value, list) else value


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise BadInput(f"expected keys with values, not {quoted(value)}.")
    return json_ready(value)


def _units(value: Any) -> str:
    return energy_unit(values.text(value)) or values.text(value)


def _metadata(value: Any) -> dict[str, Any]:
    return mapping(value if isinstance(value, Mapping) else {"text": value})


def _reference(value: Any) -> Reference | None:
    if not isinstance(value, Mapping):
        return Reference(values.number(value))
    if not value:
        return None
    keys = values.by_key(value, {name: name for name in ("energy", "kind", "source")})
    if "energy" not in keys:
        if "energy" in value:
            return None
        raise BadInput(f"the key 'energy' is missing from {quoted(value)}. Check its spelling.")
    kind, source = (values.text(keys.get(name, "")) for name in ("kind", "source"))
    return Reference(values.number(keys["energy"]), kind, source)


DESCRIPTION = {
    "tag": values.text,
    "units": _units,
    "category": values.text,
    "metadata": _metadata,
    "offset": values.number,
    "sz": values.number,
    "cut_offset": values.number,
    "reference": _reference,
}
