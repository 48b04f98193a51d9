import dataclasses
import itertools
from functools import reduce

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hzlib.dmrg import entries
from hzlib.ed.exact import lowest_energies
from hzlib.errors import HzlibError
from hzlib.network.block_state import plain
from hzlib.network.expectation import energy_of
from hzlib.network.overlap import overlap
from hzlib.network.state import random_tree
from hzlib.systems.hamiltonian import Hamiltonian, Reference
from hzlib.systems.load import load_systems
from tests.dense import (
    SHARED,
    dense_energy,
    dense_matrix,
    dense_vector,
    needs_shared,
    random_shape,
    random_system,
)
from tests.dmrg.cases import chain, free_fermions, solved


@pytest.fixture
def truncated(monkeypatch):
    """Treat small systems like large ones, whose middle node never spans all states."""
    monkeypatch.setattr(entries, "exact_cost", lambda *_: np.inf)


def assert_ground_state(system, state, exact, tolerance=1e-8):
    assert -1e-12 < (state.energy - exact) / abs(exact) < tolerance
    assert state.converged is True and not state.warnings
    contracted = energy_of(system, state.state) + system.offset
    assert contracted == pytest.approx(state.energy, rel=1e-12)


@pytest.mark.parametrize("n_sites", range(1, 9))
def test_general_couplings_give_the_dense_ground_state(n_sites):
    system = random_system(n_sites, np.random.default_rng(n_sites))
    state, exact = solved(system), np.linalg.eigvalsh(dense_matrix(system))[0]
    assert_ground_state(system, state, exact, 1e-11)
    assert dense_energy(system, state.tree) == pytest.approx(exact, abs=1e-10)


@needs_shared
@pytest.mark.slow
def test_the_panel_and_the_edge_cases_are_solved():
    files = [SHARED / "systems" / name for name in ("panel.jsonl", "edge_cases.jsonl")]
    for system in load_systems(files):
        assert_ground_state(system, solved(system), system.reference.energy, 1e-10)


def test_a_real_problem_in_a_turned_frame_comes_back_in_that_frame():
    turn = Rotation.random(rng=np.random.default_rng(0)).as_matrix()
    system = chain(7, (1, 0.3, -0.6), (0.4, 0, 0.2)).rotated(np.tile(turn, (7, 1, 1)))
    exact = np.linalg.eigvalsh(dense_matrix(system))[0]
    assert dense_energy(system, solved(system).tree) == pytest.approx(exact, abs=1e-10)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_do_not_matter(unit):
    system, modes = free_fermions(10, unit, unit / 2, unit / 3)
    assert_ground_state(system, solved(system), -modes.sum())


@pytest.mark.parametrize(
    "n_sites, jx, jy, hz",
    [
        pytest.param(26, 1, 1, 0.47, id="one sector of many", marks=pytest.mark.slow),
        pytest.param(30, 1, 0, 0.36, id="tunnelling"),
        pytest.param(26, 1, 0.9, 0.5, id="close parities"),
        pytest.param(
            40,
            *[np.random.default_rng(1).random(39) ** 3] * 2,
            0,
            id="weak links",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_shuffled_chains_reach_the_free_fermion_energy(n_sites, jx, jy, hz):
    system, modes = free_fermions(n_sites, jx, jy, hz)
    assert_ground_state(system, solved(system), -modes.sum())


def test_a_glass_in_a_weak_field_tunnels_between_its_two_minima(truncated):
    rng, pairs = np.random.default_rng(2), np.argwhere(np.triu(np.ones((14, 14)), 1))
    exchange = rng.normal(size=(len(pairs), 1, 1)) * np.diag([0, 0, 1])
    system = Hamiltonian(14, pairs, exchange, np.tile([0.6, 0, 0], (14, 1)))
    assert_ground_state(system, solved(system), lowest_energies(system)[0], 1e-9)


def test_each_independent_part_is_solved_in_its_own_units():
    ring, scales = chain(6, periodic=True), [1, 1e-9, 1]
    pairs = np.concatenate([ring.pairs + 6 * k for k in range(3)])
    exchange = np.concatenate([ring.exchange * scale for scale in scales])
    field = np.zeros((20, 3))
    field[19] = 0, 2, 0
    system = Hamiltonian(20, pairs, exchange, field, offset=0.5)
    one, order = np.linalg.eigvalsh(dense_matrix(ring))[0], np.random.default_rng(0).permutation(20)
    state = solved(system.relabelled(order))
    assert_ground_state(system.relabelled(order), state, one * sum(scales) - 1 + 0.5, 1e-12)
    weak = Hamiltonian(20, ring.pairs + 6, ring.exchange, 0 * field).relabelled(order)
    assert energy_of(weak, plain(state.tree)) == pytest.approx(one)


@pytest.mark.parametrize("density", [0.2, 1.0], ids=["eliminated", "annealed"])
def test_a_classical_glass_along_tilted_axes_has_the_enumerated_minimum(density):
    rng = np.random.default_rng(3)
    couplings = np.triu(rng.normal(size=(24, 24)) * (rng.random((24, 24)) < density), 1)
    fields, pairs = rng.normal(size=24), np.argwhere(couplings)
    exchange = couplings[*pairs.T, None, None] * np.diag([0, 0, 1])
    system = Hamiltonian(24, pairs, exchange, np.outer(fields, [0, 0, 1]))
    system = system.rotated(Rotation.random(24, rng=rng).as_matrix())
    spins = (np.arange(2**12)[:, None] >> np.arange(12) & 1) - 0.5
    first, second = (
        ((spins @ couplings[half, half]) * spins).sum(axis=1) + spins @ fields[half]
        for half in (slice(12), slice(12, 24))
    )
    exact = (first[:, None] + second + spins @ couplings[:12, 12:] @ spins.T).min()
    state = solved(system)
    assert_ground_state(system, state, exact, 1e-12)
    assert state.bond_dimension == 1


@pytest.mark.parametrize("kind", ["xxz", "dm", "ising"])
def test_every_sector_of_twelve_spins(kind):
    rng = np.random.default_rng(4)
    bond = {"xxz": np.diag([1, 1, 0.5]), "dm": [[1, 0.7, 0], [-0.7, 1, 0], [0, 0, -1]]}
    pairs = [(i, (i + step) % 12) for i in range(12) for step in (1, 2)]
    exchange = rng.normal(size=(24, 1, 1)) * bond.get(kind, np.diag([0, 0, 1]))
    system = Hamiltonian(12, pairs, exchange, np.outer(rng.normal(size=12), [0, 0, 1]))
    total = reduce(np.add.outer, [np.array([0.5, -0.5])] * 12).ravel()
    for sz in range(-6, 7):
        state = solved(system, sz=sz)
        assert_ground_state(system, state, lowest_energies(system.in_sector(sz))[0], 1e-10)
        assert np.abs(dense_vector(state.tree)[total != sz]).max() < 1e-10


@pytest.mark.parametrize(
    "ups, strength",
    [*(pytest.param(ups, 1, marks=pytest.mark.slow) for ups in (3, 13)), (5, 0.05), (5, 0)],
)
def test_a_sector_of_a_disordered_chain_fills_the_lowest_orbitals(ups, strength):
    rng = np.random.default_rng(5)
    hopping, field = strength * rng.random(29), rng.uniform(-0.5, 0.5, 30)
    system, _ = free_fermions(30, hopping, hopping, field)
    orbitals = np.linalg.eigvalsh(np.diag(field) + np.diag(hopping / 2, -1))
    assert_ground_state(system, solved(system, sz=ups - 15), orbitals[:ups].sum() - field.sum() / 2)


def test_a_sector_is_refused_unless_it_is_conserved():
    with pytest.raises(HzlibError, match="does not conserve"):
        solved(chain(4, field=(1, 0, 0)), sz=0)


@pytest.mark.parametrize("bond", [1, 2, 3, 5])
def test_a_small_bond_gives_an_upper_bound_and_says_so(bond):
    system = random_system(8, np.random.default_rng(6))
    state = solved(system, max_bond=bond)
    assert state.bond_dimension == bond and not state.converged and "max_bond" in state.warnings[0]
    assert state.energy == pytest.approx(dense_energy(system, state.tree), abs=1e-10)
    assert state.energy > np.linalg.eigvalsh(dense_matrix(system))[0] + 1e-4


@pytest.mark.slow
def test_a_count_of_sweeps_gives_one_result_whatever_the_reference():
    (system,) = load_systems(["square:7x4"])
    first = solved(system, max_sweeps=2)
    second = solved(dataclasses.replace(system, reference=Reference(-1.0)), max_sweeps=2)
    assert first.energy == second.energy and "max_sweeps" in first.warnings[0]
    bonds, energies = np.array([stage[:2] for stage in first.stages]).T
    assert (np.diff(bonds) > 0).all() and (np.diff(energies) < 0).all()
    assert (bonds[-1], energies[-1]) == (first.bond_dimension, first.energy)


def test_a_start_of_any_shape_keeps_its_shape():
    rng = np.random.default_rng(7)
    system, start = random_system(8, rng), random_tree(random_shape(8, rng), 2, rng)
    state = solved(system, start=start)
    assert np.array_equal(state.tree.children, start.children)
    assert_ground_state(system, state, np.linalg.eigvalsh(dense_matrix(system))[0])


@pytest.mark.parametrize("n_sites", [7, pytest.param(27, marks=pytest.mark.slow)])
def test_a_degenerate_state_does_not_flip_from_its_start(n_sites):
    start = solved(chain(n_sites, (1, 1, 3)), sz=-0.5).tree
    assert abs(overlap(start, solved(chain(n_sites, (1, 1, 3.1)), start=start).tree)) > 0.99


@pytest.mark.slow
def test_a_start_does_not_hide_a_crossing_of_levels():
    start = solved(free_fermions(26, 1, 1, 0.0)[0]).tree
    system, modes = free_fermions(26, 1, 1, 0.45)
    assert_ground_state(system, solved(system, start=start), -modes.sum())


@pytest.mark.parametrize("seed", [0, 3, *(pytest.param(k, marks=pytest.mark.slow) for k in (1, 2))])
def test_a_sector_of_a_dense_ising_glass_has_the_enumerated_minimum(seed):
    couplings = np.triu(np.random.default_rng(seed).normal(size=(22, 22)), 1)
    pairs = np.argwhere(couplings)
    exchange = couplings[*pairs.T, None, None] * np.diag([0, 0, 1])
    system = Hamiltonian(22, pairs, exchange, np.zeros((22, 3)))
    spins = np.eye(22)[[*itertools.combinations(range(22), 6)]].sum(axis=1) - 0.5
    exact = ((spins @ couplings) * spins).sum(axis=1).min()
    assert_ground_state(system, solved(system, sz=-5), exact)


@pytest.mark.parametrize("sz", [0, 3])
def test_a_domain_in_a_sector_may_sit_at_either_end(truncated, sz):
    system = chain(14, (1, 1, -3)).in_sector(sz)
    assert_ground_state(system, solved(system), lowest_energies(system)[0])
