import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hzlib.model.frames import classical_directions, classical_frames, spinor_rotations
from hzlib.systems.hamiltonian import Hamiltonian
from tests.dense import dense_matrix, operator, random_system


def heisenberg(n_sites, pairs):
    exchange = np.tile(np.eye(3), (len(pairs), 1, 1))
    return Hamiltonian(n_sites, pairs, exchange, np.zeros((n_sites, 3)))


def in_frames(system):
    return system.rotated(classical_frames(system, classical_directions(system)))


def all_up_energy(system):
    return system.exchange[:, 2, 2].sum() / 4 + system.field[:, 2].sum() / 2


def test_the_triangular_lattice_orders_at_120_degrees():
    side = 9
    pairs = [
        (x * side + y, (x + dx) % side * side + (y + dy) % side)
        for x in range(side)
        for y in range(side)
        for dx, dy in [(1, 0), (0, 1), (1, 1)]
    ]
    assert all_up_energy(in_frames(heisenberg(side**2, pairs))) / side**2 == pytest.approx(
        -0.375, abs=1e-4
    )


def test_a_ring_in_its_frames_is_the_same_on_every_bond_however_it_was_rotated():
    ring = heisenberg(8, [(site, (site + 1) % 8) for site in range(8)])
    rotations = Rotation.from_quat(np.random.default_rng(0).normal(size=(8, 4))).as_matrix()
    framed = in_frames(ring.rotated(rotations))
    np.testing.assert_allclose(framed.exchange, np.tile(np.diag([-1, 1, -1]), (8, 1, 1)), atol=1e-3)


def test_spinor_rotations_turn_the_framed_matrix_into_the_original():
    system = random_system(4, np.random.default_rng(1))
    frames = classical_frames(system, classical_directions(system))
    unitary = operator(4, dict(enumerate(spinor_rotations(frames))))
    turned = unitary @ dense_matrix(system.rotated(frames)) @ unitary.conj().T
    np.testing.assert_allclose(turned, dense_matrix(system), atol=1e-12)


@pytest.mark.parametrize("field", [0.0, 1.0])
def test_free_spins_get_proper_rotations(field):
    system = Hamiltonian(3, np.zeros((0, 2), int), np.zeros((0, 3, 3)), np.eye(3) * field)
    frames = classical_frames(system, classical_directions(system))
    np.testing.assert_allclose(np.linalg.det(frames), 1)
    assert all_up_energy(system.rotated(frames)) == pytest.approx(-1.5 * field, abs=1e-9)
