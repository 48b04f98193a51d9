"""Qiskit's Pauli lists and dictionaries, in which qubit 0 is the rightmost letter."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hzlib.systems.formats import values
from hzlib.systems.formats.paulis import Pauli, from_terms
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, plain, quoted

_LABEL = re.compile(r"[IXYZ]*|[ixyz]*")
_FACTOR = re.compile(r"[XYZ]")
_FIELDS = {"label": 0, "pauli": 0, "coeff": 1, "coefficient": 1}


def is_paulis(document: Any) -> bool:
    """By most of the first terms, so that a slip in one gets this reader's message."""
    if isinstance(document, Mapping):
        # Coordinates are often kept under x, y and z.
        labels = [None if key in ("x", "y", "z") else key for key in itertools.islice(document, 9)]
    elif values.is_list(document):
        rows = map(_as_row, document[:9])
        labels = [row[0] if values.is_list(row) and 1 < len(row) < 4 else None for row in rows]
    else:
        return False
    found = sum(
        isinstance(label, str) and bool(_LABEL.fullmatch(label.strip())) for label in labels
    )
    return found > 0 and 2 * found >= len(labels)


def read_paulis(document: Any, n_sites: int | None = None) -> Hamiltonian:
    """`n_sites` is needed only where the last qubits occur in no sparse term."""
    listing = document.items() if isinstance(document, Mapping) else map(_as_row, document)
    rows: Sequence[Any] = list(listing)
    dense = (row[0] for row in rows if values.is_list(row) and len(row) == 2)
    first = next((label for label in dense if isinstance(label, str)), None)
    if first is None:
        note = "Qiskit sparse Pauli list: each letter acts on the qubit listed for it"
    else:
        note = "Qiskit Pauli strings: qubit 0 is the rightmost letter, and qubit k is site k"
        n_sites = len(first.strip()) if n_sites is None else n_sites

    def place(index: int) -> str:
        row = rows[index]
        shown = row[:-1] if values.is_list(row) and len(row) > 1 else [row]
        return f"term {index + 1}, {' on '.join(map(quoted, shown))}"

    return from_terms(_terms(rows, n_sites), n_sites, place, note)


def _as_row(item: Any) -> Any:
    """{"label": "ZZ", "coeff": 1} as ["ZZ", 1]."""
    if isinstance(item, Mapping) and len(item) == 2:
        fields = {_FIELDS.get(plain(key)): value for key, value in item.items()}
        if fields.keys() == {0, 1}:
            return [fields[0], fields[1]]
    return item


def _terms(rows: Sequence[Any], n_sites: int | None) -> Iterator[Pauli]:
    for row in rows:
        if not values.is_list(row) or len(row) not in (2, 3) or not isinstance(row[0], str):
            raise BadInput('a term is ["IZX", c] or ["ZX", [1, 0], c]. Correct this one.')
        label = row[0].strip()
        # Mixed case is refused because Qiskit reads the i of "iXZ" as a phase.
        if not _LABEL.fullmatch(label):
            raise BadInput("a Pauli string has only the letters I, X, Y and Z. Correct it.")
        label = label.upper()
        if len(row) == 3:
            qubits = [values.integer(qubit) for qubit in values.rows_of(row[1], "qubits")]
            if len(qubits) != len(label):
                raise BadInput("the letters and the qubits differ in number. Give one for each.")
            factors = [factor for factor in zip(qubits, label, strict=True) if factor[1] != "I"]
        elif len(label) == n_sites:
            factors = [(len(label) - found.end(), found[0]) for found in _FACTOR.finditer(label)]
        else:
            raise BadInput(f"this has {len(label)} letters for {n_sites} qubits. Pad it with I.")
        yield factors, row[-1] if type(row[-1]) is float else values.complex_number(row[-1])
