"""HamLib's HDF5 files, whose datasets hold OpenFermion text."""

import io
from typing import Any

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError
from hzlib.systems import limits
from hzlib.systems.formats import files, openfermion, rows, values
from hzlib.systems.formats.description import chosen_key, noted
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, within

MAGIC = b"\x89HDF\r\n\x1a\n"


def read_hamlib(data: bytes, options: ReadOptions) -> Hamiltonian:
    try:
        key, content, n_qubits = _chosen_dataset(data, options.key)
    except HzlibError:
        raise
    except Exception as error:  # HDF5 reports damage through many types of exception.
        raise BadInput(f"the HDF5 file is damaged ({error}). Copy it again.") from None
    with within(key):
        text = files.decode(content)
        first = openfermion.first_term(rows.head(text))
        if first is None:
            raise BadInput("this is not OpenFermion text. Choose another dataset with --key.")
        n_sites = None if n_qubits is None else values.integer(n_qubits)
        system = openfermion.read_openfermion(text, first, options, n_sites)
    return noted(system, f"read from the dataset {key!r}", tag=values.text(key))


def _chosen_dataset(data: bytes, wanted: str | None) -> tuple[str, bytes, Any]:
    import h5py  # Slow to import, and few inputs need it.

    with h5py.File(io.BytesIO(data)) as file:
        names = []

        def visit(name: str, item: Any) -> None:
            is_text = isinstance(item, h5py.Dataset) and h5py.check_string_dtype(item.dtype)
            # External and virtual datasets would read other files.
            if is_text and item.size == 1 and not (item.external or item.is_virtual):
                names.append(name)

        file.visititems(visit)
        if not names:
            raise BadInput("no dataset holds text. Give a HamLib file, or export the Hamiltonian.")
        key = chosen_key(names, wanted)
        limits.check(file[key].nbytes, limits.FILE_BYTES, "bytes")
        return key, bytes(np.ravel(file[key][()])[0]), file[key].attrs.get("nqubits")
