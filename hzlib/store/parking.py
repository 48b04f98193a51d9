"""Each system's walkers between its visits: a few in memory, the rest on disk."""

import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from hzlib.store.checksums import Checksums, write_checksummed
from hzlib.train.processes import ProcessGroup

WALKERS = "walkers"
Parked = dict[str, np.ndarray]

_HELD_SYSTEMS, _HELD_BYTES = 256, 64 * 2**20
_ENTRY = 4  # bytes for each system in the table of segments


class Parking:
    """The walkers of the systems that this process owns: those with index % size == rank.

    Newly parked walkers spill to *segments*, which are never changed. A checkpoint lists the
    segments that still hold some system's newest walkers, so it writes only what was parked
    since the last. Even the table from system to segment is a file, to keep memory constant.
    """

    def __init__(
        self, folder: Path, group: ProcessGroup, step: int = 0, files: Checksums | None = None
    ) -> None:
        """Go on from the checkpoint at `step`, which lists `files`."""
        self._folder, self._group, self._step = folder, group, step
        self._held: dict[int, Parked] = {}
        self._segments: Checksums = {}
        self._names: dict[int, str] = {}  # by number, which starts at 1
        self._systems: Counter[int] = Counter()  # whose newest walkers each segment holds
        self._added = self._spills = 0
        self._table = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        for name, checksum in sorted((files or {}).items()):
            anothers = name.endswith(f"of{group.size}.npz") and checksum.writer != group.rank
            if name.startswith(f"{WALKERS}/") and not anothers:
                with np.load(folder / name) as segment:
                    indices = {int(member.partition("/")[0]) for member in segment}
                self._segments[name] = checksum
                self._enter(name, list(filter(self.owns, indices)))

    def close(self) -> None:
        self._table.close()

    def owns(self, index: int) -> bool:
        return index % self._group.size == self._group.rank

    def get(self, index: int) -> Parked | None:
        """What was last parked for a system of this process, if anything."""
        if index in self._held:
            return self._held[index]
        if not (number := self._number(index)):
            return None
        with np.load(self._folder / self._names[number]) as segment:
            members = [member for member in segment if member.startswith(f"{index}/")]
            return {member.partition("/")[2]: segment[member] for member in members}

    def put(self, index: int, walkers: Parked) -> None:
        """Park a system's walkers, unless they are another process's to park."""
        if self.owns(index):
            self._held[index] = walkers
            held = sum(array.nbytes for parked in self._held.values() for array in parked.values())
            if len(self._held) >= _HELD_SYSTEMS or held >= _HELD_BYTES:
                self._spill()

    def flush(self, step: int) -> Checksums:
        """The files that the checkpoint at `step` needs for this process's systems."""
        self._spill()
        self._step, self._spills = step, 0
        return dict(self._segments)

    def _spill(self) -> None:
        if not self._held:
            return
        # Names sort by age, whichever processes wrote them.
        rank, size = self._group.rank, self._group.size
        name = f"{WALKERS}/{self._step:09d}-{self._spills:06d}-{rank}of{size}.npz"
        arrays = {
            f"{index}/{key}": array
            for index, parked in self._held.items()
            for key, array in parked.items()
        }
        self._segments[name] = write_checksummed(self._folder, name, arrays, rank)
        self._enter(name, list(self._held))
        self._held.clear()
        self._spills += 1

    def _enter(self, name: str, indices: list[int]) -> None:
        self._added += 1
        self._names[self._added], self._systems[self._added] = name, len(indices)
        for index in indices:
            if older := self._number(index):
                self._systems[older] -= 1
            os.pwrite(self._table.fileno(), self._added.to_bytes(_ENTRY), index * _ENTRY)
        for number in [number for number, count in self._systems.items() if not count]:
            del self._systems[number], self._segments[self._names.pop(number)]

    def _number(self, index: int) -> int:
        return int.from_bytes(os.pread(self._table.fileno(), _ENTRY, index * _ENTRY))
