import numpy as np
import pytest
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from hzlib.systems.conserved import conserved, in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from tests.dense import dense_matrix

DM = [[1, 0.3, 0], [-0.3, 1, 0], [0, 0, 1]]
CASES = {
    "Heisenberg": ("SU(2)", np.eye(3), 0, {}),
    "in a field": ("SU(2)", np.eye(3), [0, 0, 0.4], {}),
    "chirality": ("SU(2)", np.eye(3), 0, {"terms": [[0.5, "chirality", [0, 1, 2]]]}),
    "biquadratic": ("SU(2)", np.eye(3), 0, {"spins": 1, "terms": [[1, "biquadratic", [0, 1]]]}),
    "XXZ": ("U(1)", np.diag([1, 1, 0.5]), 0, {}),
    "DM": ("U(1)", DM, 0, {}),
    "uneven field": ("U(1)", np.eye(3), np.outer([1, 1, 1, 2], [0, 0, 1]), {}),
    "single ion": ("U(1)", np.eye(3), 0, {"spins": 1, "single_ion": 0.3}),
    "zzz": ("U(1)", np.eye(3), 0, {"terms": [[0.5, "zzz", [0, 1, 2]]]}),
    "XYZ": ("Z2", np.diag([1, 0.7, 0.5]), 0, {}),
    "transverse field": ("Z2", np.diag([0, 0, 1]), [0.4, 0, 0], {}),
    "cluster": ("Z2", np.diag([0, 1, 0]), [0.4, 0, 0], {"terms": [[1, "zxz", [0, 1, 2]]]}),
    "tilted field": ("none", np.diag([0, 0, 1]), [0.4, 0, 0.1], {}),
    "odd term": ("none", np.diag([0, 0, 1]), [0.4, 0, 0], {"terms": [[1, "zzz", [0, 1, 2]]]}),
}


def ring(bond, field, **more):
    pairs = [(0, 1), (1, 2), (2, 3), (0, 3)]
    exchange = np.multiply.outer([1, 2, -1, 0.5], bond)
    return Hamiltonian(4, pairs, exchange, np.broadcast_to(field, (4, 3)), **more)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_group_is_found_in_any_frame_and_commutes_with_the_dense_matrix(case, turned):
    group, bond, field, more = CASES[case]
    system = ring(bond, field, **more)
    if turned:
        system = in_frame(system, Rotation.random(rng=np.random.default_rng(1)).as_matrix())
    found = conserved(system)
    assert found.group == group and np.linalg.det(found.rotation) == pytest.approx(1)

    def total(axis):
        return dense_matrix(ring(np.zeros((3, 3)), found.rotation[axis], spins=system.spins))

    matrix = dense_matrix(system) - found.zeeman * total(2)
    generators = {"SU(2)": [total(0), total(2)], "U(1)": [total(2)], "none": []}
    for generator in generators.get(group, [expm(1j * np.pi * total(2))]):
        assert np.abs(generator @ matrix - matrix @ generator).max() < 1e-11


def test_a_strong_field_does_not_hide_a_weak_coupling():
    field = np.outer([1e15, 0, 0, 0], [0, 0, 1])
    assert conserved(ring(np.diag([1, 0.5, 0]), field)).group == "Z2"
