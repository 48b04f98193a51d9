"""The keys that say how a unit cell is repeated: size, cluster, periodic and twist."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from hzlib.systems.formats import values
from hzlib.systems.names import BadInput, plain, quoted, within
from hzlib.systems.supercell import Supercell

TWISTS = ("twist", "twist_x", "twist_y", "twist_z")
KEYS = ("size", "cluster", "periodic", *TWISTS)
BOUNDARIES = {"periodic": True, "pbc": True, "open": False, "obc": False}


def words(value: Any) -> list[Any]:
    """The entries of nested lists, or of text such as `2,2;-2,4`, in order."""
    if values.is_list(value):
        return [word for item in value for word in words(item)]
    if not isinstance(value, str):
        return [value]
    return re.findall(r"[^][(),;\s]+", re.sub(r"\s*([xX×])\s*(?=\d)", r"\1", value))


def at_least(least: int, value: Any) -> int:
    if values.integer(value) < least:
        raise BadInput(f"{quoted(value)} is too small. Give {least} or more.")
    return values.integer(value)


def read_size(value: Any, axes: int) -> tuple[int, ...]:
    sides = [side for word in words(value) for side in re.split("[xX×]", str(word))]
    return _by_axis([at_least(1, side) for side in sides], axes)


def read_cluster(value: Any, axes: int) -> tuple[tuple[int, ...], ...]:
    entries = [values.integer(word) for word in words(value)]
    if len(entries) != axes**2:
        raise BadInput(
            f"a cell with {axes} axes needs {axes} vectors of {axes} whole numbers, in units of "
            "its own vectors. In a plane, one such cluster is [[2, 2], [-2, 4]]."
        )
    return tuple(tuple(entries[row * axes : (row + 1) * axes]) for row in range(axes))


def read_periodic(value: Any, axes: int) -> tuple[bool, ...]:
    given = words(value)
    letters = "".join(map(str, given)).lower()
    for names in "xyz"[:axes], "abc"[:axes]:
        if letters and set(letters) <= set(names):
            return tuple(axis in letters for axis in names)
    flags = [BOUNDARIES.get(plain(item), values.flag(item)) for item in given]
    if None in flags:
        raise BadInput(
            f"{quoted(value)} is not understood. Write true, false, one of them for each axis, "
            "or the names of the periodic axes, such as x."
        )
    return _by_axis([bool(item) for item in flags], axes)


def _by_axis(items: list[Any], axes: int) -> tuple[Any, ...]:
    if len(items) not in (1, axes):
        hint = (
            f"Write one for each, as in {'x'.join('4' * axes)}. For a sweep over sizes, list them."
        )
        hint = hint if axes > 1 else "A ladder has `legs`."
        raise BadInput(f"{len(items)} values do not fit a lattice with {axes} axes. {hint}")
    return tuple(items * (axes // len(items)))


def read_supercell(keys: Mapping[str, Any], axes: int) -> Supercell:
    """A `size` is open and a `cluster` is a torus, unless `periodic` says otherwise."""
    if "size" in keys and "cluster" in keys:
        raise BadInput("`cluster` takes the place of `size`. Keep one of the two.")
    with within("periodic"):
        periodic = read_periodic(keys.get("periodic", "cluster" in keys), axes)
    if "cluster" in keys:
        with within("cluster"):
            return twisted(Supercell(read_cluster(keys["cluster"], axes), periodic), keys)
    with within("size"):
        supercell = Supercell.box(read_size(keys["size"], axes), periodic)
    return twisted(supercell, keys)


def twisted(supercell: Supercell, keys: Mapping[str, Any]) -> Supercell:
    """`twist` holds for every periodic side that has no angle of its own."""
    angles = {}
    for key in keys.keys() & TWISTS:
        with within(key):
            angles[key] = values.number(keys[key])
            sides = (
                supercell.periodic
                if key == "twist"
                else supercell.periodic["xyz".index(key[-1]) :][:1]
            )
            if not any(sides):
                raise BadInput("a twist needs a periodic side. Set `periodic`, or leave it out.")
    twist = (
        angles.get(key, angles.get("twist", 0.0) * wraps)
        for key, wraps in zip(TWISTS[1:], supercell.periodic, strict=False)
    )
    return dataclasses.replace(supercell, twist=tuple(twist)) if angles else supercell
