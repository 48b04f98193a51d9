"""HDF5 files that say what they are: attributes `format` and `version` at the root."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from hzlib.store.atomic import written_aside
from hzlib.store.records import check_format, damaged, missing


@contextmanager
def creating(path: Path, kind: str, version: int) -> Iterator[h5py.File]:
    """A new file, which appears at `path` only once it is whole."""
    # Nobody writes a file in place, so HDF5's own locks, which some clusters lack, add nothing.
    with written_aside(path) as aside, h5py.File(aside, "w", locking=False) as file:
        file.attrs.update(format=f"hzlib {kind}", version=version)
        yield file


@contextmanager
def reading(path: Path, kind: str, version: int) -> Iterator[h5py.File]:
    """An open file of this kind and version. Damage met inside the block is named too."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            check_format(path, file.attrs, kind, version)
            yield file
    except FileNotFoundError:
        raise missing(path) from None
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise damaged(path, error) from None
