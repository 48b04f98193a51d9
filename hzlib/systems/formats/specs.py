"""Lattice specs: their keys, their one-line form, and lists of values as sweeps."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

from hzlib.config.systems import ReadOptions
from hzlib.systems import checks, lattices, limits
from hzlib.systems.conventions import convention_of
from hzlib.systems.formats import extent, onsite, unknown, values
from hzlib.systems.formats.description import DESCRIPTION, assemble, described, json_ready
from hzlib.systems.formats.sweeps import with_values
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.model_keys import MODELS, NUMBERS, SHELLS
from hzlib.systems.models import DISTRIBUTIONS, LatticeModel
from hzlib.systems.names import BadInput, listed, plain, quoted, suggestion, within
from hzlib.systems.supercell import Supercell

_SHAPE = ("lattice", "size", "cluster", "cylinder", "legs", "periodic")
_SETTINGS = (*_SHAPE, "model", "spin", *NUMBERS, "direction", "distribution", "seed", "sz")
_KEYS = {plain(name): name for name in (*_SETTINGS, *DESCRIPTION, "convention", "positions")}
_KEYS |= {"j1": "J", "l": "size", "boundary": "periodic", "pbc": "periodic", "seeds": "seed"}
_KEYS |= {"s": "spin", "spins": "spin", "jchi": "chirality", "detuning": "delta", "δ": "delta"}
_KEYS |= {"γ": "Gamma", "ω": "Omega", "α": "alpha", "unit": "units"}
_KEYS |= {name + mark: "Gamma_prime" for name in ("gamma", "γ") for mark in ("'", "′", "p")}
_MODEL_ALIASES = dict.fromkeys(("ising", "tfim", "transverseising", "transversefieldising"), "tfi")
_MODEL_ALIASES |= {"xxx": "heisenberg", "dzyaloshinskiimoriya": "dm"}
_LATTICE_ALIASES = {"triangle": "triangular", "kagomé": "kagome", "squarekagome": "shuriken"}
_LATTICE_ALIASES |= {"c60": "truncated_icosahedron"}


def is_spec(document: Mapping[Any, Any]) -> bool:
    """A native system may name its lattice as a description, but it also lists its sites."""
    names = {plain(key) for key in document}
    lists_sites = names & {"exchange", "nsites", "nspins", "nodes", "spec", "cell"}
    has_law = "positions" in names and names & {"model", "alpha", "dipolar", "c6"}
    return bool("lattice" in names or has_law) and not lists_sites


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
        elif plain(word) in extent.BOUNDARIES:
            current = "periodic"
        elif plain(word) in MODELS or plain(word) in _MODEL_ALIASES:
            current = "model"
        elif lattices.CYLINDER.fullmatch(word):
            current = "cylinder"
        elif re.match("[a-zA-Z]", word) and values.as_number(items.get(current, "0")[-1][:1]):
            raise BadInput(
                f"{quoted(word)} is not understood."
                f"{suggestion(word, [*extent.BOUNDARIES, *MODELS])} "
                "Write open, periodic, a model's name or key=value."
            )
        if word:
            items.setdefault(current, []).append(value)
    return {key: words[0] if len(words) == 1 else words for key, words in items.items()}


def read_spec(document: Mapping[Any, Any], options: ReadOptions) -> list[Hamiltonian]:
    """One system for each combination of the listed values; the last key varies fastest."""
    keys = _keys(document, options)
    with within("positions"):
        points = _points(keys["positions"]) if "positions" in keys else None
    choices, swept = _choices(keys)
    description = described({key: value for key, value in keys.items() if key not in choices})
    if swept and "reference" in description:
        raise BadInput("one reference energy cannot serve a whole sweep. Leave it out.")
    limits.check(math.prod(map(len, choices.values())), limits.SWEEP_POINTS, "points in a sweep")
    convention, models, terms = convention_of(keys.get("convention")), [], 0
    for row in itertools.product(*choices.values()):
        settings = dict(zip(choices, row, strict=True))
        models.append(LatticeModel(settings, *_geometry(settings, points), convention))
        terms += sum(models[-1].counts())
        limits.check(terms, limits.TERMS_PER_INPUT, "sites and bonds in one sweep")

    name = description.pop("tag", None) or _name(models[0].settings, swept)
    offset, systems = description.pop("offset", 0.0), []
    for model in models:
        parameters = {key: _shown(key, model.settings[key]) for key in swept}
        parts = model.build(description.get("units", ""))
        parts["offset"] += offset
        recipe = keys | dict(model.settings)
        if isinstance(recipe.get("spin"), tuple):
            recipe["spin"] = [recipe["spin"]]
        system = assemble(
            tag=with_values(name, parameters),
            sz=model.settings.get("sz"),
            parameters=parameters,
            sweep=name if swept else "",
            ensemble=with_values(name, parameters, but="seed") if "seed" in swept else "",
            recipe=json_ready(recipe | _as_written(model.settings)),
            **parts,
            **description,
        )
        systems.append(system)
    return systems


def _as_written(settings: Mapping[str, Any]) -> dict[str, Any]:
    """On a chain, a list would be taken for a sweep."""
    return {
        key: _shown(key, settings[key]) or False for key in settings.keys() & {"size", "periodic"}
    }


def _keys(document: Mapping[Any, Any], options: ReadOptions) -> dict[str, Any]:
    """The spec's keys by their proper names, with those that the options add."""
    for key, value in document.items():
        if value is None and _KEYS.get(plain(key)) in _SETTINGS:
            raise BadInput("the value is missing. Give one, or leave the key out.", str(key))
    if "G" in document and plain(document.get("model")) == "kitaev":
        raise BadInput("G may mean Kitaev's Γ or the g factor. Write Gamma or g.")
    keys = values.by_key(unknown.kept(document, options), _KEYS)
    for key in keys.keys() - _KEYS.values():
        if not isinstance(key, unknown.Anchored):
            known = [name for name in _SETTINGS if SHELLS.get(name, 0) < 4]
            raise BadInput(
                f"unknown key {quoted(key)}.{suggestion(key, _KEYS.values())} "
                f"A lattice spec has {listed(known, len(known))}."
            )
        del keys[key]
    unknown.refuse_options(options, "a lattice spec", "coupling")
    for key in "spin", "size", "cluster", "periodic":
        if (given := getattr(options, key)) is not None:
            if key in keys and extent.words(str(keys[key])) != extent.words(given):
                raise BadInput(f"both the spec and --{key} give {key}. Keep one of the two.")
            words = extent.words(given)
            keys[key] = words[0] if len(words) == 1 else [words] if key == "spin" else words
    if options.convention:
        keys.setdefault("convention", options.convention)
    if plain(keys.get("lattice")) == "ring":
        keys = {"periodic": True} | keys | {"lattice": "chain"}
    if "positions" in keys and "lattice" in keys:
        raise BadInput("`positions` takes the place of `lattice`. Keep one of the two.")
    return keys


def _points(value: Any) -> tuple[tuple[float, ...], ...]:
    given = values.array(value)
    if given.ndim not in (1, 2) or not given.size or given.size > 3 * len(given):
        raise BadInput("give one to three coordinates for each site.")
    return tuple(map(tuple, given.reshape(len(given), -1).tolist()))


def _geometry(settings: Mapping[str, Any], points: Any) -> tuple[lattices.Lattice, Supercell]:
    name = settings.get("lattice", "")
    limits.check(settings.get("legs", 2), 1000, "legs")
    lattice = lattices.of_points(points) if points else lattices.named(name)
    if name == "ladder":
        lattice = lattices.ladder(settings.get("legs", 2))
    if not lattice.n_axes:
        return lattice, extent.twisted(Supercell(), settings)
    if not settings.keys() & {"size", "cluster"}:
        raise BadInput("the key 'size' is missing. Give the number of unit cells, such as 4x4.")
    if "cylinder" not in settings:
        return lattice, extent.read_supercell(settings, lattice.n_axes)
    for key in settings.keys() & {"cluster", "periodic"}:
        raise BadInput(f"a cylinder has its own {key}. Give only its length, as `size`.")
    (length,) = settings["size"]
    return lattice, extent.twisted(lattices.cylinder(name, settings["cylinder"], length), settings)


def _choices(keys: Mapping[str, Any]) -> tuple[dict[str, list[Any]], list[str]]:
    """The values that each setting takes, and the settings that were given as lists."""
    choices: dict[str, list[Any]] = {}
    swept = []
    axes = 0
    for key in sorted(keys.keys() & _SETTINGS, key=["lattice", *keys].index):
        with within(key):
            if key in _SHAPE[1:] and not axes:
                raise BadInput("this has no effect, for these sites do not repeat. Leave it out.")
            own_axes = 1 if key == "size" and "cylinder" in keys else axes
            given, is_swept = _listed(key, values.expanded(keys[key]), own_axes)
            swept += [key] * is_swept
            choices[key] = [_setting(key, item, own_axes) for item in given]
            if not choices[key] or len(set(choices[key])) < len(choices[key]):
                raise BadInput(
                    "a list is a sweep, which needs one or more values, all different. "
                    "A vector is given by its parts, such as hx and hz."
                )
            if key == "lattice":
                axes, *others = {lattices.named(name).n_axes for name in choices[key]}
                if others:
                    raise BadInput("these differ in dimension. Write a spec for each.")
    return choices, swept


def _listed(key: str, value: Any, axes: int) -> tuple[list[Any], bool]:
    """A key's values, and whether they are a sweep. [4, 6] is one size; [4x4, 6x6] is a sweep."""
    if key == "cluster":
        entries, count = extent.words(value), axes**2
        return [entries[k : k + count] for k in range(0, len(entries), count)], len(entries) > count
    if not values.is_list(value):
        return [value], False
    if key == "spin" and len(value) == 1 and values.is_list(value[0]):
        return list(value), False
    # A sweep has no repeats, so these are the sites' spins.
    if key == "spin" and len(set(map(str, value))) < len(value):
        return [value], False
    if key == "g" and len(value) == 3 and all(map(values.is_list, value)):
        return [value], False
    is_flat = not any(values.is_list(item) or re.search("[xyzX×]", str(item)) for item in value)
    if is_flat and (key in ("size", "periodic") and axes > 1 or key == "direction"):
        return [value], False
    return list(value), True


def _setting(key: str, value: Any, axes: int) -> Any:
    match key:
        case "lattice":
            return values.choice(value, lattices.NAMES, _LATTICE_ALIASES)
        case "model":
            return values.choice(value, MODELS, _MODEL_ALIASES)
        case "distribution":
            return values.choice(value, DISTRIBUTIONS, {"gaussian": "normal"})
        case "size":
            return extent.read_size(value, axes)
        case "cluster":
            return extent.read_cluster(value, axes)
        case "periodic":
            return extent.read_periodic(value, axes)
        case "cylinder":
            return values.text(value).upper()
        case "legs" | "seed":
            return extent.at_least(2 if key == "legs" else 0, value)
        case "spin":
            spins = [values.number(word) for word in extent.words(value)]
            checked = tuple(checks.spins(spins or 0, len(spins)).tolist())
            return checked if len(checked) > 1 else checked[0]
        case "g" if values.is_list(value):
            return tuple(map(tuple, onsite.of_one_site("g", value).tolist()))
        case "direction":
            return _direction(value)
    return values.number(value)


def _direction(value: Any) -> tuple[float, ...]:
    """An axis, three numbers, or Miller indices such as 111 or 1-10."""
    if str(value).lower() in ("x", "y", "z"):
        return tuple(float(axis == value.lower()) for axis in "xyz")
    entries = extent.words(value)
    if len(entries) == 1 and re.fullmatch(r"(-?[0-9]){3}", str(entries[0])):
        entries = re.findall("-?[0-9]", str(entries[0]))
    if len(entries) != 3 or not any(vector := tuple(map(values.number, entries))):
        raise BadInput(f"{quoted(value)} is not a direction. Write x, y, z, 111 or three numbers.")
    return vector


def _shown(key: str, value: Any) -> Any:
    """A setting as one cell of the summary."""
    if key == "size":
        return value[0] if len(value) == 1 else "x".join(map(str, value))
    if key == "periodic":
        return value[0] if len(set(value)) == 1 else "".join(itertools.compress("xyz", value))
    if isinstance(value, tuple):
        return ",".join(f"{entry:g}" for entry in extent.words(value))
    return value


def _name(point: Mapping[str, Any], swept: list[str]) -> str:
    """A name from the settings that are the same all along the sweep."""
    fixed = {key: _shown(key, point[key]) for key in _SETTINGS if key in point.keys() - swept}
    if isinstance(fixed.get("periodic"), bool):
        fixed["boundary"] = "periodic" if fixed.pop("periodic") else "open"
    first = ("lattice", "size", "cylinder", "boundary", "model")
    words = [str(fixed.pop(key)) for key in first if key in fixed]
    return with_values("_".join(words) or "lattice", fixed)
