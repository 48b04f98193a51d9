"""Refined states on disk: one HDF5 file for each system."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hzlib.dmrg.result import RefinedState, Stage
from hzlib.errors import HzlibError
from hzlib.levels.state import Levels
from hzlib.network.block_state import BlockTree
from hzlib.network.block_state import plain as without_symmetry
from hzlib.network.state import Tree
from hzlib.store.levels import read_levels, write_levels
from hzlib.store.projections import read_projection, write_projection
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.blocks import Fusion, Space, flattened, unflattened
from hzlib.tensors.groups import group_named
from hzlib.vmc.state import ProjectedState

FORMAT = "hzlib-state"
VERSION = 2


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
    for level, tree in enumerate([record.pop("state"), *record.pop("excited")]):
        _write_tree(file.create_group(f"trees/{level}"), tree)
    file["record"] = json.dumps(record)


def _write_tree(group: Any, state: Tree | BlockTree) -> None:
    """A node's entries are a matrix [out, left ⊗ right] for each sector of its bond, in turn."""
    state = state if isinstance(state, BlockTree) else without_symmetry(state)
    spaces, matrices = state.spaces, []
    for (left, right), tensor in zip(state.children.tolist(), state.tensors, strict=True):
        fusion = Fusion(state.group, 2, spaces[left], spaces[right])
        matrices.append(fusion.matrices(tensor.blocks, tensor.legs[2], tensor.sample))
    group.attrs.update(group=state.group.name, member=state.member)
    group.update(children=state.children, rotation=state.rotation, top=state.top)
    group["sectors"] = [
        (vertex, *pair) for vertex, space in enumerate(spaces) for pair in space.items()
    ]
    group["entries"] = np.concatenate([np.zeros(0, np.float32), *map(flattened, matrices)])


def load_state(path: Path) -> AnyState:
    """Read what `save_state` wrote."""
    import h5py

    from hzlib.systems.formats.native import from_native

    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs.get("format") != FORMAT:
                raise HzlibError(f"{path}: this is not a refined state of hzlib.")
            if file.attrs["version"] not in range(1, VERSION + 1):
                raise HzlibError(
                    f"{path}: this state has format version {file.attrs['version']}, and this "
                    f"hzlib reads up to version {VERSION}. Upgrade hzlib."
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
    state, *excited = (_tree(file[f"trees/{k}"]) for k in range(len(file["trees"])))
    record["stages"] = tuple(Stage(*stage) for stage in record["stages"])
    record["warnings"], record["energies"] = map(tuple, (record["warnings"], record["energies"]))
    return RefinedState(state=state, excited=tuple(excited), **record)


def _tree(group: Any) -> BlockTree:
    children, entries = group["children"][()], group["entries"][()]
    if "bonds" in group:  # version 1: dense tensors
        bonds = group["bonds"][()]
        shapes = np.column_stack([bonds[children], bonds[len(children) + 1 :]])
        *pieces, top = np.split(entries, np.cumsum(shapes.prod(axis=1)))
        return without_symmetry(Tree(children, tuple(map(np.reshape, pieces, shapes)), top))
    rule, tensors = group_named(group.attrs["group"]), []
    spaces: list[Space] = [{} for _ in range(2 * len(children) + 1)]
    for vertex, sector, size in group["sectors"][()].tolist():
        spaces[vertex][sector] = size
    for (left, right), own in zip(children.tolist(), spaces[len(children) + 1 :], strict=True):
        fusion = Fusion(rule, 2, spaces[left], spaces[right])
        sizes = {one: (size, fusion.space[one]) for one, size in own.items() if one in fusion.space}
        tensor = fusion.tensor(unflattened(entries, sizes))
        tensors.append(tensor._replace(legs=(*tensor.legs[:2], own)))
        entries = entries[sum(rows * columns for rows, columns in sizes.values()) :]
    frame = group["rotation"][()], int(group.attrs["member"]), group["top"][()]
    return BlockTree(rule, children, tuple(tensors), *frame)
