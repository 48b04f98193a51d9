import itertools
from functools import reduce

import numpy as np
import pytest

from hzlib.ed.exact import lowest_energies
from tests.systems.examples import FILES

N = 3


@pytest.fixture(scope="module")
def molecule():
    """Random integrals as FCIDUMP rows, and their matrix on all states of 2N spin orbitals."""
    rng = np.random.default_rng(0)
    one = rng.normal(size=(N, N)) / 4
    one = one + one.T - 8 * np.eye(N)
    factors = rng.normal(size=(4, N, N)) / 4
    factors = factors + factors.transpose(0, 2, 1)
    two = np.einsum("kpq,krs->pqrs", factors, factors)

    parts = [[np.diag([1, -1])] * k + [np.eye(2, k=1)] + [np.eye(2)] * (5 - k) for k in range(6)]
    lower = np.array([reduce(np.kron, part) for part in parts]).reshape(N, 2, 64, 64)
    hop = np.einsum("psba,qsbc->pqac", lower, lower)
    matrix = 0.7 * np.eye(64) + np.tensordot(one - np.einsum("prrq->pq", two) / 2, hop)
    matrix += np.einsum("pqab,pqbc->ac", hop, np.tensordot(two, hop)) / 2

    orbitals = list(itertools.combinations_with_replacement(range(N), 2))
    rows = [
        f"{two[(*a, *b)]:.17e} {b[1] + 1} {b[0] + 1} {a[1] + 1} {a[0] + 1}"
        for a, b in itertools.combinations_with_replacement(orbitals, 2)
    ]
    rows += [f"{one[p, q]:.17e} {q + 1} {p + 1} 0 0" for p, q in orbitals]
    return "\n".join([*rows, "-3.0 1 0 0 0", "0.7 0 0 0 0"]), matrix


@pytest.mark.parametrize("n_pairs", range(N + 1))
def test_levels_are_those_of_the_fermions_with_every_electron_paired(read, molecule, n_pairs):
    rows, matrix = molecule
    system = read(f"&FCI NORB={N},\nNELEC={2 * n_pairs}, MS2=0 /\n{rows}")
    filled = np.array(list(itertools.product([0, 1], repeat=2 * N)))
    counted = filled.sum(axis=1) == 2 * n_pairs
    paired = counted & (filled[:, ::2] == filled[:, 1::2]).all(axis=1)
    levels = lowest_energies(system, paired.sum())
    np.testing.assert_allclose(levels, np.linalg.eigvalsh(matrix[paired][:, paired]), atol=1e-10)
    assert levels[0] >= np.linalg.eigvalsh(matrix[counted][:, counted])[0] - 1e-10
    assert "upper bound on full CI" in system.warnings[0]


def test_the_pair_number_holds_where_another_has_a_lower_energy(read, molecule):
    one, two = (read(f"&FCI NORB={N} NELEC={n} &END\n{molecule[0]}") for n in (2, 4))
    np.testing.assert_array_equal(one.field, two.field)
    assert lowest_energies(one)[0] > lowest_energies(two)[0] + 1


def test_an_integral_listed_in_two_orders_counts_once(read):
    text = FILES["pairs.fcidump"]
    assert read(text + "0.25 1 2 2 1\n0.5 1 1 2 2").fingerprint == read(text).fingerprint


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NELEC=2", "NELEC=3", "line 1: with NELEC = 3"),
        ("MS2=0", "MS2=2", "cannot all be paired"),
        ("MS2=0", "UHF=.TRUE.", "UHF is set"),
        ("NELEC=2", "NELEC=6", "do not fit"),
        ("NORB=2,", "", "no NORB"),
        ("&END", "", "closed by &END"),
        ("2 2 2 2", "2 2 3 2", "line 7: these are not the indices"),
        ("2 2 2 2", "1 1 2 2", "line 5: this integral is listed again"),
        ("0.625", "(0.6,0.1)", "line 7"),
    ],
)
def test_integrals_that_have_no_pair_hamiltonian_are_refused(refusal, old, new, message):
    assert message in refusal(FILES["pairs.fcidump"].replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.001 0 0 0 0", "0.001 0 0 0 0\n 0.1234-100 1 2 1 1"),
        ("ORBSYM=1,1,", "ORBSYM=" + "\n1," * 150),
        ("MS2=0,", "MS2=0, ! H2/STO-3G"),
        ("0.5 2 2 1 1", "0.5 2 2 1 1 ! (22|11)"),
    ],
)
def test_fortrans_ways_of_writing_are_read(read, old, new):
    text = FILES["pairs.fcidump"]
    assert read(text.replace(old, new)).fingerprint == read(text).fingerprint
