import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import hzlib
from hzlib.errors import HzlibError
from hzlib.systems.automorphisms import site_permutations
from hzlib.systems.characters import characters
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.group import symmetries_of
from tests.vmc.cases import images_of, matrix_of, ring

SQUARE = "square:6x6,periodic,J2=0.5"
TWISTED = np.eye(3) + np.array([[0, 0.3, 0], [-0.3, 0, 0], [0, 0, 0]])


def complete_graph(n_sites):
    pairs = list(itertools.combinations(range(n_sites), 2))
    return Hamiltonian(n_sites, pairs, [np.eye(3)] * len(pairs), np.zeros((n_sites, 3)))


def is_group(elements):
    known = {tuple(element) for element in elements}
    return len(known) == len(elements) and all(
        tuple(g[h]) in known for g in elements for h in elements
    )


@pytest.mark.parametrize(
    ("spec", "order"),
    [
        (SQUARE, 288),
        ("triangular:6x6,periodic", 432),
        ("square:4x4,periodic", 384),
        ("square:5x4", 4),
    ],
)
def test_a_relabelled_lattice_has_the_same_group_order(spec, order):
    system = hzlib.hamiltonian(spec)
    relabelled = system.relabelled(np.random.default_rng(0).permutation(system.n_sites))
    for one in system, relabelled:
        group = site_permutations(one, 1000)
        assert len(group) == order and (group[0] == np.arange(one.n_sites)).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_group_is_every_permutation_that_keeps_the_couplings(seed):
    rng = np.random.default_rng(seed)
    kinds = np.array([0 * TWISTED, np.eye(3), TWISTED, TWISTED.T])
    pairs = [(i, (i + step) % 6) for step in (1, 2) for i in range(6)]
    exchange = kinds[np.tile(rng.integers(4, size=(2, 2)), 3).ravel()]
    system = Hamiltonian(6, pairs, exchange, np.tile(rng.integers(2, size=(2, 1)), (3, 3)))
    dense = np.zeros((6, 6, 3, 3))
    dense[*system.pairs.T] = system.exchange
    dense += dense.transpose(1, 0, 3, 2)
    expected = {
        g
        for g in itertools.permutations(range(6))
        if (dense[np.ix_(g, g)] == dense).all() and (system.field[list(g)] == system.field).all()
    }
    assert set(map(tuple, site_permutations(system, 720))) == expected


def test_rounding_keeps_a_symmetry_and_a_small_change_breaks_it():
    system = ring(8, 1e-20 * np.eye(3))
    for change, order in (1e-14, 16), (1e-7, 2):
        exchange = system.exchange * (1 + change * (np.arange(8) == 0))[:, None, None]
        changed = Hamiltonian(8, system.pairs, exchange, system.field)
        assert len(site_permutations(changed, 100)) == order


def test_a_group_that_is_too_large_gives_a_subgroup():
    for system, most in (complete_graph(20), 60), (hzlib.hamiltonian(SQUARE), 72):
        group = site_permutations(system, most)
        assert most / 4 < len(group) <= most and is_group(group)


def test_neither_disorder_nor_a_plain_solve_loads_the_large_libraries():
    code = (
        "import sys, hzlib\n"
        "state = hzlib.solve('chain:6,periodic,J_disorder=0.3', symmetry=True, max_bond=4)\n"
        "assert 'no permutation' in state.warnings[-1]\n"
        "assert not {'igraph', 'jax'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"JAX_PLATFORMS": "cpu"}
    )


@pytest.mark.parametrize(
    ("system", "count"),
    [
        (ring(6, TWISTED), 6),
        (ring(5, np.eye(3)), 2),
        (complete_graph(5), 2),
        (hzlib.hamiltonian(SQUARE), 8),
    ],
    ids=["cyclic", "dihedral", "symmetric", "square"],
)
def test_the_characters_are_all_the_one_dimensional_representations(system, count):
    group = site_permutations(system, 1000)
    table, index = characters(group), {tuple(g): k for k, g in enumerate(group)}
    assert np.allclose(table @ table.conj().T, len(group) * np.eye(count)) and (table[0] == 1).all()
    for g, h in np.random.default_rng(0).integers(len(group), size=(50, 2)):
        assert np.allclose(table[:, index[tuple(group[g][group[h]])]], table[:, g] * table[:, h])


@pytest.mark.parametrize(
    ("n_sites", "diagonal", "field", "modulus", "flips"),
    [
        (6, (1, 1, 0.4), (0, 0, 0), 7, True),
        (6, (1, 1, 0.4), (0, 0, 0.2), 7, False),
        (6, (1, 0.7, 0.4), (0, 0, 0), 2, True),
        (5, (1, 0.7, 0.4), (0, 0, 0), 2, False),
        (6, (0, 0, 1), (0.5, 0, 0), 2, False),
        (6, (0, 0, 1), (0.5, 0, 0.1), 1, False),
    ],
)
def test_the_rotations_are_found_in_any_frame_and_commute_with_h(
    n_sites, diagonal, field, modulus, flips
):
    turn = Rotation.from_rotvec([0.3, 0.8, -0.5]).as_matrix()
    symmetries = symmetries_of(ring(n_sites, turn @ np.diag(diagonal) @ turn.T, turn @ field))
    sector = symmetries.sectors(n_sites // 2 % modulus)[0]
    assert (sector.modulus, sector.flips.any()) == (modulus, flips)
    matrix, vector = matrix_of(symmetries.system), np.random.default_rng(0).normal(size=2**n_sites)
    assert np.allclose(images_of(matrix @ vector, sector), images_of(vector, sector) @ matrix.T)


@pytest.mark.parametrize(
    ("spec", "momentum", "order"),
    [
        (SQUARE, (1, 1), 288),
        (SQUARE, (1, 0), 144),
        (SQUARE, (1 / 3, 2 / 3), 36),
        ("triangular:6x6,periodic", (1.3333, 0), 216),
        ("square:4x4,periodic", (0.5, 0), 32),
    ],
)
def test_a_momentum_keeps_its_little_group_and_gives_a_magnon_its_phases(spec, momentum, order):
    system = hzlib.hamiltonian(spec)
    symmetries = symmetries_of(system, momentum)
    assert len(symmetries.permutations) == order and len(symmetries.phases[0]) == system.n_sites
    wave = np.exp(1j * np.pi * system.positions @ momentum)
    # U_g moves the magnon at i to g[i], so its eigenvalue is wave[i] / wave[g[i]].
    eigenvalues = wave[0] / wave[symmetries.permutations[:, 0]]
    assert np.abs(symmetries.characters - eigenvalues).max(axis=1).min() < 1e-2


@pytest.mark.parametrize(
    ("system", "momentum", "words"),
    [
        ("chain:12,periodic", (0.3,), "nearest that does is 0.33333"),
        ("chain:12,periodic", (1, 0), "2 components"),
        ("chain:12", (1,), "no translation"),
        (ring(6, np.eye(3)), (1,), "positions"),
    ],
    ids=["misfit", "axes", "open", "no positions"],
)
def test_a_momentum_that_does_not_exist_is_refused(system, momentum, words):
    with pytest.raises(HzlibError, match=words):
        symmetries_of(hzlib.hamiltonian(system), momentum)
