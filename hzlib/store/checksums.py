"""The files of a checkpoint: written once, then known by their checksums."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from hzlib.store.atomic import written_aside
from hzlib.store.digests import file_digest


class Checksum(NamedTuple):
    """A file's checksum, and the process that wrote it and will check it."""

    digest: str
    writer: int


Checksums = dict[str, Checksum]
"""By path within the run's folder."""


def write_arrays(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    """NumPy's .npz, whose members can be read one by one."""
    np.savez(file, allow_pickle=False, **arrays)


def write_checksummed(
    folder: Path, name: str, arrays: Mapping[str, np.ndarray], writer: int
) -> Checksum:
    """Write `arrays` to a file that is either whole or absent."""
    with written_aside(folder / name) as aside, aside.open("wb") as file:
        write_arrays(file, arrays)
    return Checksum(file_digest(folder / name), writer)


def checksum_problem(folder: Path, name: str, checksum: Checksum) -> str | None:
    """What is wrong with a file, if anything."""
    if not (folder / name).is_file():
        return f"{name} is missing"
    return None if file_digest(folder / name) == checksum.digest else f"{name} fails its checksum"
