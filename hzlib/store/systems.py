"""Many Hamiltonians in one HDF5 file of flat arrays."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hzlib.store.hdf5 import creating, reading
from hzlib.store.records import damaged
from hzlib.systems.hamiltonian import Hamiltonian, Reference
from hzlib.systems.terms import term_rows
from hzlib.systems.units import DEFAULT_G

VERSION = 2
# Each array's dtype and trailing shape, and the array that says where each system's rows start.
LAYOUT = {
    "pairs": (np.int64, (2,), "bond_starts"),
    "exchange": (np.float64, (3, 3), "bond_starts"),
    "field": (np.float64, (3,), "site_starts"),
    "records": (np.uint8, (), "record_starts"),
}
STARTS = ("bond_starts", "site_starts", "record_starts")


@dataclasses.dataclass(frozen=True)
class Header:
    """What a file says about itself."""

    count: int
    digest: str
    origin: dict[str, Any]


class SystemTable(Sequence[Hamiltonian]):
    """The systems of one file. Each is built when it is asked for, so that a table is small."""

    def __init__(self, header: Header, arrays: Mapping[str, np.ndarray]) -> None:
        self.header = header
        self._arrays = arrays

    def __len__(self) -> int:
        return self.header.count

    def __getitem__(self, row: Any) -> Any:
        rows = range(len(self))[row]
        return [self._system(k) for k in rows] if isinstance(rows, range) else self._system(rows)

    def _system(self, row: int) -> Hamiltonian:
        parts: dict[str, Any] = {
            name: self._arrays[name][slice(*self._arrays[starts][row : row + 2])]
            for name, (_, _, starts) in LAYOUT.items()
        }
        record = json.loads(parts.pop("records").tobytes())
        if record["reference"] is not None:
            record["reference"] = Reference(**record["reference"])
        return Hamiltonian(**parts, **{name: _frozen(value) for name, value in record.items()})


def save_systems(
    path: Path, systems: Iterable[Hamiltonian], origin: Mapping[str, Any] | None = None
) -> None:
    """Write the systems, with a note of where they came from."""
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in LAYOUT}
    for system in systems:
        for name in "pairs", "exchange", "field":
            pieces[name].append(getattr(system, name))
        pieces["records"].append(np.frombuffer(record_of(system).encode(), np.uint8))
    arrays = {}
    for name, (dtype, shape, starts) in LAYOUT.items():
        arrays[name] = np.concatenate([np.empty((0, *shape), dtype), *pieces[name]])
        arrays[starts] = np.cumsum([0, *map(len, pieces[name])], dtype=np.int64)
    with creating(path, "systems", VERSION) as file:
        count = len(pieces["records"])
        file.attrs.update(count=count, digest=_digest(arrays), origin=json.dumps(origin or {}))
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip", compression_opts=1)


def read_header(path: Path) -> Header:
    """What the file says about itself, without reading its systems."""
    with reading(path, "systems", VERSION) as file:
        attributes = file.attrs
        return Header(
            int(attributes["count"]), attributes["digest"], json.loads(attributes["origin"])
        )


def read_systems(path: Path) -> SystemTable:
    """The systems in a file, after checking its shapes, dtypes and digest."""
    header = read_header(path)
    with reading(path, "systems", VERSION) as file:
        arrays = {name: file[name][()] for name in (*LAYOUT, *STARTS)}
        for name, (dtype, shape, starts) in LAYOUT.items():
            _expect(starts, arrays[starts], np.int64, (header.count + 1,))
            _expect(name, arrays[name], dtype, (int(arrays[starts][-1]), *shape))
    if _digest(arrays) != header.digest:
        raise damaged(path, "its digest differs")
    return SystemTable(header, arrays)


def record_of(system: Hamiltonian) -> str:
    """Everything about a system but its bonds and fields, as JSON."""
    names = [field.name for field in dataclasses.fields(system) if field.name not in LAYOUT]
    record = {name: getattr(system, name) for name in names} | {"terms": term_rows(system.terms)}
    # What a system does not have takes no room, however many sites there are.
    if system.is_quadratic_spin_half:
        del record["spins"], record["single_ion"], record["terms"]
    if (system.g == DEFAULT_G * np.eye(3)).all():
        del record["g"]
    for name in "cell", "torus", "recipe":
        if record[name] is None:
            del record[name]
    return json.dumps(_plain(record))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Reference):
        return _plain(dataclasses.asdict(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    # Free-form metadata may hold anything that YAML can spell, such as a date.
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _expect(name: str, array: np.ndarray, dtype: type, shape: tuple[int, ...]) -> None:
    if array.dtype != dtype or array.shape != shape:
        raise ValueError(
            f"`{name}` is {array.dtype} of shape {array.shape}, not {np.dtype(dtype)} of {shape}"
        )


def _digest(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].ravel().data)
    return digest.hexdigest()[:24]
