"""Lattice specs: their keys, their one-line form, and lists of values as sweeps."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.formats import values
from hzlib.systems.formats.description import DESCRIPTION, convention_factors, described, json_ready
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.lattices import LATTICES
from hzlib.systems.models import DISTRIBUTIONS, MODELS, NUMBERS, LatticeModel
from hzlib.systems.names import BadInput, listed, plain, quoted, suggestion, within

_SETTINGS = ("lattice", "size", "legs", "periodic", "model", *NUMBERS, "distribution", "seed", "sz")
_KEYS = {plain(name): name for name in (*_SETTINGS, *DESCRIPTION, "convention")}
_KEYS |= {"j1": "J", "l": "size", "boundary": "periodic", "pbc": "periodic", "seeds": "seed"}
_MODEL_ALIASES = dict.fromkeys(("ising", "tfim", "transverseising", "transversefieldising"), "tfi")
_MODEL_ALIASES |= {"xxx": "heisenberg", "dzyaloshinskiimoriya": "dm"}
_LATTICE_ALIASES = {"triangle": "triangular", "kagomé": "kagome"}
_BOUNDARIES = {"periodic": True, "pbc": True, "open": False, "obc": False}


def is_spec(document: Mapping[Any, Any]) -> bool:
    """A native system may name its lattice as a description, but it also lists its sites."""
    names = {plain(key) for key in document}
    lists_sites = names & {"exchange", "nsites", "nspins", "nodes", "spec"}
    return "lattice" in names and not lists_sites


def parse_line(line: str) -> dict[str, Any]:
    """The spec written as `square:4x4,periodic,j1j2,J2=0,0.5`."""
    name, _, rest = line.partition(":")
    items: dict[str, list[str]] = {"lattice": [name]}
    current = "size"
    for word in re.split(r"[,\s]+", re.sub(r"\s*=\s*", "=", re.sub(r"[\[\]]", "", rest))):
        key, equals, value = word.rpartition("=")
        if equals:
            current = key
            if key in items:
                raise BadInput(f"{key} is given twice. For a sweep, write {key}=1,2,3.")
        elif plain(word) in _BOUNDARIES:
            current = "periodic"
        elif plain(word) in MODELS or plain(word) in _MODEL_ALIASES:
            current = "model"
        elif re.match("[a-zA-Z]", word) and values.as_number(items.get(current, "0")[-1][:1]):
            raise BadInput(
                f"{quoted(word)} is not understood.{suggestion(word, [*_BOUNDARIES, *MODELS])} "
                "Write open, periodic, a model's name or key=value."
            )
        if word:
            items.setdefault(current, []).append(value)
    return {key: words[0] if len(words) == 1 else words for key, words in items.items()}


def read_spec(document: Mapping[Any, Any], options: ReadOptions) -> list[Hamiltonian]:
    """One system for each combination of the listed values; the last key varies fastest."""
    for key, value in document.items():
        if value is None and _KEYS.get(plain(key)) in _SETTINGS:
            raise BadInput("the value is missing. Give one, or leave the key out.", str(key))
    keys = values.by_key(document, _KEYS)
    for key in keys.keys() - _KEYS.values():
        raise BadInput(
            f"unknown key {quoted(key)}.{suggestion(key, _KEYS.values())} "
            f"A lattice spec has {listed(_SETTINGS, len(_SETTINGS))}."
        )
    if "size" not in keys:
        raise BadInput("the key 'size' is missing. Give the number of unit cells, such as 4x4.")
    choices, swept = _choices(keys)
    description = described({key: value for key, value in keys.items() if key not in choices})
    if swept and "reference" in description:
        raise BadInput("one reference energy cannot serve a whole sweep. Leave it out.")
    limits.check(math.prod(map(len, choices.values())), limits.SWEEP_POINTS, "points in a sweep")
    points = [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]
    models = [LatticeModel.from_settings(point) for point in points]
    terms = sum(sum(model.counts()) for model in models)
    limits.check(terms, limits.TERMS_PER_INPUT, "sites and bonds in one sweep")

    stated = keys.get("convention", options.convention)
    on_bonds, on_fields, note = convention_factors(stated, None)
    name = description.pop("tag", None) or _name(points[0], swept)
    systems = []
    for point, model in zip(points, models, strict=True):
        parameters = {key: _shown(key, point[key]) for key in swept}
        system = model.build()
        systems.append(
            dataclasses.replace(
                system,
                exchange=on_bonds * system.exchange,
                field=on_fields * system.field,
                tag=_with_values(name, parameters),
                sz=point.get("sz"),
                parameters=parameters,
                sweep=name if swept else "",
                ensemble=_with_values(name, parameters, but="seed") if "seed" in swept else "",
                conventions=(*system.conventions, note),
                recipe=json_ready(keys | point | {"convention": stated}),
                **description,
            )
        )
    return systems


def _choices(keys: Mapping[str, Any]) -> tuple[dict[str, list[Any]], list[str]]:
    """The values that each setting takes, and the settings that were given as lists."""
    choices: dict[str, list[Any]] = {}
    swept = []
    axes = 0
    for key in sorted(keys.keys() & _SETTINGS, key=["lattice", *keys].index):
        with within(key):
            value = values.expanded(keys[key])
            by_axis = key in ("size", "periodic") and axes > 1 and _is_by_axis(value)
            if values.is_list(value) and not by_axis:
                swept.append(key)
            given = value if key in swept else [value]
            choices[key] = [_setting(key, item, axes) for item in given]
            if not choices[key] or len(set(choices[key])) < len(choices[key]):
                raise BadInput("a sweep needs one or more values, all different.")
            if key == "lattice":
                axes, *others = {LATTICES[name].n_axes for name in choices[key]}
                if others:
                    raise BadInput("these differ in dimension. Write a spec for each.")
    return choices, swept


def _is_by_axis(value: Any) -> bool:
    """[4, 6] is one size; [4x4, 6x6] and [[4, 4], [6, 6]] are sweeps."""
    return values.is_list(value) and not any(
        values.is_list(item) or re.search("[xyzX×]", str(item)) for item in value
    )


def _setting(key: str, value: Any, axes: int) -> Any:
    match key:
        case "lattice":
            return values.choice(value, LATTICES, _LATTICE_ALIASES)
        case "model":
            return values.choice(value, MODELS, _MODEL_ALIASES)
        case "distribution":
            return values.choice(value, DISTRIBUTIONS, {"gaussian": "normal"})
        case "size":
            sides = re.split("[xX×]", value) if isinstance(value, str) else value
            return _by_axis([_at_least(1, side) for side in _as_list(sides)], axes)
        case "periodic":
            return _by_axis(_wraps(value, axes), axes)
        case "legs" | "seed":
            return _at_least(2 if key == "legs" else 0, value)
    return values.number(value)


def _as_list(value: Any) -> list[Any]:
    return list(value) if values.is_list(value) else [value]


def _at_least(least: int, value: Any) -> int:
    if values.integer(value) < least:
        raise BadInput(f"{quoted(value)} is too small. Give {least} or more.")
    return values.integer(value)


def _wraps(value: Any, axes: int) -> list[bool]:
    if isinstance(value, str) and value and set(value.lower()) <= set("xyz"[:axes]):
        return [axis in value.lower() for axis in "xyz"[:axes]]
    flags = [_BOUNDARIES.get(plain(item), values.flag(item)) for item in _as_list(value)]
    if None in flags:
        raise BadInput(
            f"{quoted(value)} is not understood. Write true, false, one of them for each axis, "
            "or the names of the periodic axes, such as x."
        )
    return [bool(item) for item in flags]


def _by_axis(items: list[Any], axes: int) -> tuple[Any, ...]:
    if len(items) not in (1, axes):
        hint = "For a sweep over sizes, write [4x4, 6x6]." if axes > 1 else "A ladder has `legs`."
        raise BadInput(f"{len(items)} values do not fit a lattice with {axes} axes. {hint}")
    return tuple(items * (axes // len(items)))


def _shown(key: str, value: Any) -> Any:
    """A setting as one cell of the summary."""
    if key == "size":
        return value[0] if len(value) == 1 else "x".join(map(str, value))
    if key == "periodic":
        return value[0] if len(set(value)) == 1 else "".join(itertools.compress("xyz", value))
    return value


def _name(point: Mapping[str, Any], swept: list[str]) -> str:
    """A name from the settings that are the same all along the sweep."""
    fixed = {key: _shown(key, point[key]) for key in _SETTINGS if key in point.keys() - swept}
    if isinstance(fixed.get("periodic"), bool):
        fixed["boundary"] = "periodic" if fixed.pop("periodic") else "open"
    words = [
        str(fixed.pop(key)) for key in ("lattice", "size", "boundary", "model") if key in fixed
    ]
    return _with_values("_".join(words) or "lattice", fixed)


def _with_values(name: str, settings: Mapping[str, Any], but: str = "") -> str:
    words = (
        f"{key}={item:.12g}" if isinstance(item, float) else f"{key}={item}"
        for key, item in settings.items()
        if key != but
    )
    return "_".join([name, *words])
