"""Saved states: one file's, or a whole folder's."""

import json
from pathlib import Path

import h5py

from hzlib.api.arguments import PathLike, path_of
from hzlib.api.state import State
from hzlib.errors import HzlibError
from hzlib.store.records import CAMPAIGN
from hzlib.store.solves import SolveFolder
from hzlib.store.states import load_state
from hzlib.systems.formats.native import from_native
from hzlib.systems.hamiltonian import Hamiltonian


def load(path: PathLike) -> State:
    """A state that `State.save`, `--out` or a campaign wrote."""
    path = path_of("path", path)
    if path.is_dir():
        raise HzlibError(f"{path} is a folder. hzlib.load_all reads all of its states.")
    if not path.is_file():
        raise HzlibError(f"{path}: no such file. Give one that State.save wrote.")
    if not h5py.is_hdf5(path):
        raise HzlibError(f"{path} is no saved state. A Hamiltonian is read by hzlib.hamiltonian.")
    return _opened(path, None)


def load_all(folder: PathLike) -> list[State]:
    """The states of a campaign's `outdir`, or of `--out`, in the order of the summary.

    A system that could not be solved has none.
    """
    folder = path_of("folder", folder)
    if (folder / CAMPAIGN).is_file():
        return [_opened(path, system) for system, path in _of_campaign(folder)]
    if not (rows := SolveFolder(folder).rows()):
        raise HzlibError(
            f"{folder} holds no states that are filed with their systems. Give a campaign's "
            "`outdir`, or the folder of `--out`. For an older folder, run its command again first."
        )
    return [_opened(row.state, row.system) for row in rows if row.state and row.state.exists()]


def _of_campaign(folder: Path) -> list[tuple[Hamiltonian, Path]]:
    from hzlib.campaign.batches import refined_states

    return refined_states(folder)


def _opened(path: Path, system: Hamiltonian | None) -> State:
    """`system` keeps its own tag and swept values, where several share one state."""
    refined = load_state(path)
    with h5py.File(path, "r", locking=False) as file:
        stored = {
            name: json.loads(file[name][()]) for name in ("system", "columns") if name in file
        }
    if system is None and "system" in stored:
        system = from_native(stored["system"])
    campaigns = (folder for folder in path.resolve().parents[:3] if (folder / CAMPAIGN).is_file())
    for folder in campaigns if system is None else ():
        system = next((one for one, file in _of_campaign(folder) if file.name == path.name), None)
    if system is None:
        raise HzlibError(
            f"{path} holds no Hamiltonian. Run the command that wrote it again, which adds one."
        )
    return State(system, refined, stored.get("columns", {}))
