"""HDF5 files that say what they are: attributes `format` and `version` at the root."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5py

from hzlib.store.atomic import written_aside
from hzlib.store.records import check_format, damaged, missing


class _SpillingFile:
    """A file that goes on in memory once a write fails, since libhdf5 crashes on such a failure."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def write(self, content: Any) -> int:
        rest = memoryview(content)
        while rest:
            rest = rest[self._surely("write", rest) :]
        return len(content)

    def truncate(self, size: int) -> int:
        return self._surely("truncate", size)

    def _surely(self, action: str, argument: Any) -> int:
        position = self._file.tell()
        try:
            return getattr(self._file, action)(argument)
        except OSError as error:
            self._file.seek(0)
            self.error, self._file = error, io.BytesIO(self._file.read())
            self._file.seek(position)
            return getattr(self._file, action)(argument)


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    """A new file, which appears at `path` only once it is whole."""
    with written_aside(path) as aside, aside.open("w+b", buffering=0) as on_disk:
        target = _SpillingFile(on_disk)
        with h5py.File(target, "w") as file:
            yield file
        if target.error:
            raise target.error


@contextmanager
def creating(path: Path, kind: str, version: int) -> Iterator[h5py.File]:
    """`writing`, for a file of this kind and version."""
    with writing(path) as file:
        file.attrs.update(format=f"hzlib {kind}", version=version)
        yield file


@contextmanager
def reading(path: Path, kind: str, version: int) -> Iterator[h5py.File]:
    """An open file of this kind and version. Damage met inside the block is named too."""
    # Nobody writes a file in place, so HDF5's own locks, which some clusters lack, add nothing.
    try:
        with h5py.File(path, "r", locking=False) as file:
            check_format(path, file.attrs, kind, version)
            yield file
    except FileNotFoundError:
        raise missing(path) from None
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise damaged(path, error) from None
