"""A sum of Pauli strings as a Hamiltonian, for the Qiskit and OpenFermion readers."""

from array import array
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from hzlib.systems import limits
from hzlib.systems.bonds import Place, check_finite
from hzlib.systems.conventions import PAULI
from hzlib.systems.formats.description import assemble
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput
from hzlib.systems.terms import Term

Pauli = tuple[list[tuple[int, str]], complex]
"""(qubit, "X", "Y" or "Z") for each factor, and the coefficient."""

_AXES = {"X": 0, "Y": 1, "Z": 2}
_NO_FACTOR = -1, "X"
# Relative to the largest coefficient. Operator algebra leaves imaginary parts of about 1e-17.
_ROUNDING = 1e-12


def from_terms(terms: Iterable[Pauli], n_sites: int | None, place: Place, note: str) -> Hamiltonian:
    """Repeated terms add up. `place(k)` names term k; `n_sites` is by default as few as fit."""
    keys, coefficients, strings = _collected(terms, n_sites, place)
    check_finite(coefficients, place)
    keys, first_term, term_of = np.unique(keys, return_index=True, return_inverse=True)
    real, imaginary = (np.bincount(term_of, part, len(keys)) for part in coefficients.T)
    # A large constant must not excuse a coupling's imaginary part, nor the other way round.
    largest = np.abs(coefficients[keys[term_of] != 0]).max(initial=0)
    complex_terms = np.abs(imaginary) > _ROUNDING * np.maximum(largest, np.abs(real))
    if complex_terms.any():
        term = int(first_term[complex_terms].min())
        total = complex(real[term_of[term]], imaginary[term_of[term]])
        raise BadInput(
            f"the coefficient {total:g} is complex, so H is not Hermitian. Make it real.",
            place(term),
        )

    # The keys of longer strings are −1, −2, ..., so they come first and in reverse.
    longer = [
        Term(weight * 2.0 ** len(factors), "".join(a for _, a in factors), tuple(dict(factors)))
        for weight, factors in zip(real[: len(strings)][::-1].tolist(), strings, strict=True)
    ]
    keys, real = keys[len(strings) :], real[len(strings) :]
    (first, second), (a, b) = np.divmod(keys // 9, limits.SITES + 1), np.divmod(keys % 9, 3)
    first, second = first - 1, second - 1
    if n_sites is None:
        n_sites = max([int(second.max(initial=-1)), *(term.sites[-1] for term in longer)]) + 1
    is_bond, is_field = first >= 0, (first < 0) & (second >= 0)
    bonds, bond_of = np.unique(first[is_bond] * n_sites + second[is_bond], return_inverse=True)
    limits.check_size(n_sites, len(bonds))
    exchange, field = np.zeros((len(bonds), 3, 3)), np.zeros((n_sites, 3))
    exchange[bond_of, a[is_bond], b[is_bond]] = 4 * real[is_bond]
    field[second[is_field], b[is_field]] = 2 * real[is_field]
    return assemble(
        n_sites,
        np.stack(np.divmod(bonds, n_sites), axis=1),
        exchange,
        field,
        terms=tuple(longer),
        offset=real[second < 0].sum(),
        conventions=(note, f"{PAULI}; the identity is the offset, and repeated terms add up"),
    )


def _collected(
    terms: Iterable[Pauli], n_sites: int | None, place: Place
) -> tuple[np.ndarray, np.ndarray, list[tuple[tuple[int, str], ...]]]:
    """A key and [real, imaginary] for each term, and the strings of more than two factors.

    A key encodes up to two factors (0 for none), or is −1 − the index of the string.
    """
    keys, parts = array("q"), array("d")
    strings: dict[tuple[tuple[int, str], ...], int] = {}
    end = limits.SITES if n_sites is None else n_sites
    limits.check_size(end)
    try:
        for factors, coefficient in terms:
            for qubit, _ in factors:
                if not 0 <= qubit < end:
                    limits.check(qubit + 1, limits.SITES, "sites")
                    raise BadInput(f"qubit {qubit} is out of range. Number them 0 to {end - 1}.")
            factors = sorted(factors)
            for (i, _), (j, _) in pairwise(factors):
                if i == j:
                    raise BadInput(f"qubit {i} occurs twice in this term. Multiply the two out.")
            if len(factors) > 2:
                limits.check(len(factors), limits.FACTORS, "factors in one term")
                limits.check(len(strings), limits.TERMS, "terms")
                keys.append(-1 - strings.setdefault(tuple(factors), len(strings)))
            else:
                (i, a), (j, b) = [_NO_FACTOR, _NO_FACTOR, *factors][-2:]
                keys.append(((i + 1) * (limits.SITES + 1) + j + 1) * 9 + 3 * _AXES[a] + _AXES[b])
            parts.extend((coefficient.real, coefficient.imag))
    except BadInput as error:
        raise BadInput(error.args[0], place(len(keys))) from None
    return np.array(keys, np.int64), np.array(parts, np.float64).reshape(-1, 2), list(strings)
