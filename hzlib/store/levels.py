"""A spectrum inside a state's file."""

import dataclasses
import json
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hzlib.ed.basis import Group, Orbits, Space
from hzlib.ed.eigenvectors import Eigenvector
from hzlib.ed.sectors import Sector
from hzlib.levels.pure import Pure
from hzlib.levels.state import Levels, most_members
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spectrum import Level, Spectrum

_NOT_IN_RECORD = "system", "spectrum", "plain", "arrays"


def write_levels(group: Any, state: Levels, write_tree: Callable[[Any, Any], None]) -> None:
    """Fill an HDF5 group with the levels that were asked for, and the other ground states."""
    spectrum, count = state.spectrum, state.count
    if state.counted and not state.classical and spectrum.degeneracy <= most_members(state.system):
        count = max(count, spectrum.degeneracy)
    names = (field.name for field in dataclasses.fields(state) if field.name not in _NOT_IN_RECORD)
    levels = [(level.energy, level.labels, level.partners) for level in spectrum.levels[:count]]
    record = {name: getattr(state, name) for name in names}
    group["record"] = json.dumps([record, vars(spectrum) | {"levels": levels}, [*state.arrays]])
    group.update({f"arrays/{k}": array for k, array in enumerate(state.arrays.values())})
    for index, level in enumerate(spectrum.levels[:count]):
        own, pure = group.create_group(str(index)), level.state()
        if not isinstance(pure, Eigenvector):
            write_tree(own, pure)
            continue
        orbits, space = pure.sector.orbits, pure.sector.orbits.space
        own.update(orbits.group._asdict(), order=space.order, charge=[space.modulus, space.charge])
        own.update(characters=pure.sector.characters, values=pure.values, rotation=pure.rotation)


def read_levels(group: Any, system: Hamiltonian, read_tree: Callable[[Any], Pure]) -> Levels:
    """What `write_levels` wrote."""
    record, spectrum, names = json.loads(group["record"][()])

    def state(own: Any) -> Callable[[], Pure]:
        if "values" not in own:
            tree = read_tree(own)
            return lambda: tree
        arrays = {name: item[()] for name, item in own.items()}
        return cache(lambda: _eigenvector(system, **arrays))

    spectrum["levels"] = tuple(
        Level(energy, labels, state(group[str(index)]), partners)
        for index, (energy, labels, partners) in enumerate(spectrum["levels"])
    )
    record["warnings"] = tuple(record["warnings"])
    arrays = {name: group[f"arrays/{k}"][()] for k, name in enumerate(names)}
    return Levels(system, Spectrum(**spectrum), arrays=arrays, **record)


def _eigenvector(system: Hamiltonian, **arrays: np.ndarray) -> Eigenvector:
    dimensions = [site.dimension for site in system.sites]
    space = Space(dimensions, arrays["order"].tolist(), *arrays["charge"].tolist())
    orbits = Orbits(space, Group(arrays["permutations"], arrays["flips"]))
    return Eigenvector(Sector(orbits, arrays["characters"]), arrays["values"], arrays["rotation"])
