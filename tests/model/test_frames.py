import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hzlib.model.bonds import dense_bonds, listed_bonds
from hzlib.model.frames import classical_directions, classical_frames, spinor_rotations
from hzlib.systems.hamiltonian import Hamiltonian
from tests.dense import dense_matrix, operator, random_system


def heisenberg(n_sites, pairs):
    exchange = np.tile(np.eye(3), (len(pairs), 1, 1))
    return Hamiltonian(n_sites, pairs, exchange, np.zeros((n_sites, 3)))


def frames_of(system):
    return classical_frames(classical_directions(listed_bonds(system)))[: system.n_sites]


def in_frames(system):
    return system.rotated(frames_of(system))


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


def test_a_ring_finds_its_neel_state_however_it_was_rotated():
    ring = heisenberg(8, [(site, (site + 1) % 8) for site in range(8)])
    rotations = Rotation.from_quat(np.random.default_rng(0).normal(size=(8, 4))).as_matrix()
    framed = in_frames(ring.rotated(rotations))
    np.testing.assert_allclose(framed.exchange[:, 2], np.tile([0, 0, -1], (8, 1)), atol=1e-3)


def test_padded_bonds_rotate_as_the_hamiltonian_does():
    system = random_system(4, np.random.default_rng(2), density=1)
    rotations = Rotation.from_quat(np.random.default_rng(3).normal(size=(4, 4))).as_matrix()
    for turned, expected in (
        (dense_bonds([system]).rotated(rotations[None]), dense_bonds([system.rotated(rotations)])),
        (listed_bonds(system).rotated(rotations), listed_bonds(system.rotated(rotations))),
    ):
        np.testing.assert_allclose(turned.exchange, expected.exchange, atol=1e-12)
        np.testing.assert_allclose(turned.field, expected.field, atol=1e-12)


def test_spinor_rotations_turn_the_framed_matrix_into_the_original():
    system = random_system(4, np.random.default_rng(1))
    frames = frames_of(system)
    unitary = operator(4, dict(enumerate(spinor_rotations(frames))))
    turned = unitary @ dense_matrix(system.rotated(frames)) @ unitary.conj().T
    np.testing.assert_allclose(turned, dense_matrix(system), atol=1e-12)


@pytest.mark.parametrize("field", [0.0, 1.0])
def test_free_spins_get_proper_rotations(field):
    system = Hamiltonian(3, np.zeros((0, 2), int), np.zeros((0, 3, 3)), np.eye(3) * field)
    frames = frames_of(system)
    np.testing.assert_allclose(np.linalg.det(frames), 1)
    assert all_up_energy(system.rotated(frames)) == pytest.approx(-1.5 * field, abs=1e-9)
