"""Refined states on disk: one HDF5 file for each system."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hzlib.errors import HzlibError
from hzlib.levels.state import Levels
from hzlib.network.state import Tree
from hzlib.store.levels import read_levels, write_levels
from hzlib.store.projections import read_projection, write_projection
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.state import ProjectedState

FORMAT = "hzlib-state"
VERSION = 1


class Stage(NamedTuple):
    """The energy at the end of one χ, in the input's units, and the time spent until then."""

    bond_dimension: int
    energy: float
    seconds: float


@dataclasses.dataclass(frozen=True, eq=False)
class RefinedState:
    """A system's best tree. Energies are contracted, in the input's units, offset included."""

    tree: Tree
    energy: float
    fingerprint: str  # of the Hamiltonian
    stages: tuple[Stage, ...] = ()
    model_energy: float | None = None
    seconds: float = 0.0
    converged: bool = False
    warnings: tuple[str, ...] = ()
    method: str = "sweep"
    shape: str = ""  # the contestant that won the race
    sz: float | None = None
    excited: tuple[Tree, ...] = ()
    energies: tuple[float, ...] = ()  # the lowest levels, if more than one was asked for
    degeneracy: int | None = None  # how many of those levels are ground states
    site_permutations: int | None = None  # how many leave H unchanged, if they were looked for

    @property
    def bond_dimension(self) -> int:
        return self.tree.bond_dimension


AnyState = RefinedState | ProjectedState[RefinedState] | Levels[RefinedState]
"""The types of `Solution`."""


def save_state(
    path: Path,
    state: AnyState,
    system: Hamiltonian | None = None,
    columns: Mapping[str, Any] | None = None,
) -> None:
    """Write `state` so that the file is either whole or absent.

    With its `system`, and the `columns` that a sweep adds to its row, `hzlib.load` opens the file.
    """
    from hzlib.store.hdf5 import writing  # h5py takes a tenth of a second to import
    from hzlib.systems.formats.native import to_native

    plain = state.record if isinstance(state, ProjectedState) else state
    with writing(path) as file:
        file.attrs.update(format=FORMAT, version=VERSION)
        if isinstance(state, ProjectedState):
            write_projection(file.create_group("projection"), state.projection)
        if isinstance(plain, Levels):
            write_levels(file.create_group("levels"), plain, _write_tree)
            system = system or plain.system
        if system is not None:
            file["system"] = json.dumps(to_native(system))
            file["columns"] = json.dumps(columns or {})
        if swept := plain.plain if isinstance(plain, Levels) else plain:
            _write_plain(file, swept)


def _write_plain(file: Any, state: RefinedState) -> None:
    record = {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
    for level, tree in enumerate([record.pop("tree"), *record.pop("excited")]):
        _write_tree(file.create_group(f"trees/{level}"), tree)
    file["record"] = json.dumps(record)


def _write_tree(group: Any, tree: Tree) -> None:
    group["children"] = tree.children
    group["bonds"] = tree.dimensions
    group["entries"] = np.concatenate([*map(np.ravel, tree.tensors), tree.top])


def load_state(path: Path) -> AnyState:
    """Read what `save_state` wrote."""
    import h5py

    from hzlib.systems.formats.native import from_native

    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs.get("format") != FORMAT:
                raise HzlibError(f"{path}: this is not a refined state of hzlib.")
            if file.attrs["version"] != VERSION:
                raise HzlibError(
                    f"{path}: this state has format version {file.attrs['version']}, and this "
                    f"hzlib reads version {VERSION}. Upgrade hzlib."
                )
            if "levels" in file:
                system = from_native(json.loads(file["system"][()]))
                plain = _read_plain(file) if "record" in file else None
                return dataclasses.replace(read_levels(file["levels"], system, _tree), plain=plain)
            if "projection" in file:
                return ProjectedState.joined(_read_plain(file), read_projection(file["projection"]))
            return _read_plain(file)
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise HzlibError(
            f"{path}: cannot read the refined state ({error}). Delete it and refine again."
        ) from error


def _read_plain(file: Any) -> RefinedState:
    record = json.loads(file["record"][()])
    tree, *excited = (_tree(file[f"trees/{k}"]) for k in range(len(file["trees"])))
    record["stages"] = tuple(Stage(*stage) for stage in record["stages"])
    record["warnings"], record["energies"] = map(tuple, (record["warnings"], record["energies"]))
    return RefinedState(tree=tree, excited=tuple(excited), **record)


def _tree(group: Mapping[str, Any]) -> Tree:
    children, bonds = group["children"][()], group["bonds"][()]
    shapes = np.column_stack([bonds[children], bonds[len(children) + 1 :]])
    *pieces, top = np.split(group["entries"][()], np.cumsum(shapes.prod(axis=1)))
    return Tree(children, tuple(map(np.reshape, pieces, shapes)), top)
