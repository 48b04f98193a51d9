import dataclasses

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hzlib.errors import HzlibError
from hzlib.systems.hamiltonian import Hamiltonian
from tests.dense import HALF_PAULI, dense_matrix, random_system

ONE = np.eye(3)[None]


def test_a_bond_from_the_higher_site_means_what_it_says():
    coupling = np.arange(9.0).reshape(3, 3)
    system = Hamiltonian(2, [[1, 0]], [coupling], np.zeros((2, 3)))
    expected = np.einsum("ab,bij,akl->ikjl", coupling, HALF_PAULI, HALF_PAULI).reshape(4, 4)
    np.testing.assert_allclose(dense_matrix(system), expected)


def test_relabelling_rotating_and_normalising_keep_the_spectrum():
    rng = np.random.default_rng(0)
    system = random_system(5, rng)
    rotations = Rotation.from_rotvec(rng.normal(size=(5, 3))).as_matrix()
    other = system.relabelled(rng.permutation(5)).rotated(rotations)
    levels = other.scale * np.linalg.eigvalsh(dense_matrix(other.normalised())) + other.offset
    np.testing.assert_allclose(levels, np.linalg.eigvalsh(dense_matrix(system)), atol=1e-12)
    assert other.scale == pytest.approx(system.scale)
    assert other.fingerprint != system.fingerprint


def test_a_system_cannot_change_and_does_not_share_the_callers_arrays():
    field = np.zeros((2, 3))
    system = Hamiltonian(2, [[0, 1]], ONE, field)
    field += 1
    assert not system.field.any()
    with pytest.raises(ValueError, match="read-only"):
        system.exchange[0] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        system.offset = 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pairs": [[1, 1]]}, "coupled to itself"),
        ({"pairs": [[0, 2]]}, "site 2 is out of range"),
        ({"pairs": [[-1, 0]]}, "site -1 is out of range"),
        ({"pairs": [[0, 0.5]]}, "whole numbers"),
        ({"pairs": [[0, 1], [1, 0]], "exchange": [np.eye(3)] * 2}, "already coupled"),
        ({"exchange": ONE * np.nan}, "not a finite number"),
        ({"exchange": ONE * 1j}, "real numbers"),
        ({"field": np.zeros(3)}, "its shape is"),
        ({"sz": 0.5}, "no state with sz"),
        ({"sz": 0, "field": np.ones((2, 3))}, "does not conserve"),
        ({"nodes": ("a", "a")}, "twice"),
    ],
)
def test_an_impossible_system_is_refused(change, message):
    valid = {"n_sites": 2, "pairs": [[0, 1]], "exchange": ONE, "field": np.zeros((2, 3))}
    with pytest.raises(HzlibError, match=message):
        Hamiltonian(**valid | change)
