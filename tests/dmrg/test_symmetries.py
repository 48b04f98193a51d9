"""Any spin and any term under each group, the search over sectors, and the reported accuracy."""

import dataclasses

import numpy as np
import pytest
from scipy.sparse.linalg import eigsh
from scipy.spatial.transform import Rotation

import hzlib
from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg import climb, entries
from hzlib.dmrg.excited import lowest
from hzlib.dmrg.extrapolation import accuracy_columns, extrapolated
from hzlib.dmrg.result import Stage
from hzlib.dmrg.solver import conditions_for, refine
from hzlib.errors import HzlibError
from hzlib.network.expectation import energy_of
from hzlib.network.state import written_out
from hzlib.systems.conserved import in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems
from hzlib.tensors.groups import NONE, SU2, U1, Z2
from tests.dense import SHARED, needs_shared, sparse_matrix, spin_operators
from tests.dmrg.cases import chain
from tests.network.test_block_engine import symmetric_system

TURN = Rotation.random(rng=np.random.default_rng(0)).as_matrix()


def refined(system, **settings):
    return refine(system, FinetuneSettings(**{"seconds": 3600} | settings))


def ring(n_sites, spin, **more):
    return dataclasses.replace(chain(n_sites, periodic=True), spins=spin, **more)


def ground_energy(system):
    return eigsh(sparse_matrix(system), 1, which="SA")[0][0]


@pytest.fixture(params=["exact", "sweeps"])
def either_way(request, monkeypatch):
    if request.param == "sweeps":
        monkeypatch.setattr(entries, "exact_cost", lambda *_: np.inf)


@pytest.mark.parametrize("group", [NONE, Z2, U1, SU2], ids=str)
def test_mixed_spins_with_every_term_in_a_turned_frame_give_an_eigenvector(either_way, group):
    system = symmetric_system(group, [1, 0.5, 1.5, 0.5, 1], np.random.default_rng(0))
    state = refined(system := in_frame(system, TURN))
    vector = written_out(state.tree).ravel()
    assert state.state.group is group and state.converged
    assert state.energy == pytest.approx(ground_energy(system), rel=1e-9)
    assert np.linalg.norm(sparse_matrix(system) @ vector - state.energy * vector) < 1e-3


@pytest.mark.parametrize("field", [0, 0.9, -2.2, 9])
def test_a_field_in_any_direction_picks_the_total_spin(either_way, field):
    system = ring(6, [1, 0.5] * 3, field=np.tile(field * TURN[2], (6, 1)))
    state = refined(system)
    vector = written_out(state.tree).ravel()
    square = sum(
        np.linalg.norm(sum(a) @ vector) ** 2
        for a in zip(*spin_operators(system.spins), strict=True)
    )
    assert state.energy == pytest.approx(ground_energy(system), rel=1e-9)
    assert state.energy == pytest.approx(np.vdot(vector, sparse_matrix(system) @ vector).real)
    assert square == pytest.approx(state.total_spin * (state.total_spin + 1))


@pytest.mark.parametrize("spin, energy", [(0, -1.5), (1, -1.0), (3, 1.5)])
def test_a_chosen_total_spin_has_the_level_of_a_complete_graph(spin, energy):
    pairs = np.argwhere(np.triu(np.ones((6, 6)), 1))
    system = Hamiltonian(6, pairs, np.tile(np.eye(3) / 2, (15, 1, 1)), np.zeros((6, 3)), -0.375)
    assert refined(system, total_spin=spin).energy == pytest.approx(energy)


def test_the_second_singlet_and_the_first_triplet_of_a_ring(either_way):
    system = chain(8, periodic=True)
    ground, conditions = (
        refined(system).state,
        conditions_for(FinetuneSettings(), Clock.start(3600), 0),
    )
    levels = np.linalg.eigvalsh(sparse_matrix(system).toarray())
    assert lowest(system, ground, 2, [], conditions).energy == pytest.approx(levels[1])
    assert lowest(system, ground, 0, [ground], conditions).energy == pytest.approx(levels[4])


@pytest.mark.slow
def test_a_long_ferrimagnet_has_the_spin_of_its_sublattices():
    system = dataclasses.replace(chain(20), spins=[1, 0.5] * 10)
    system = dataclasses.replace(system, terms=[[0.01, "dot", [0, 3]], [0.01, "dot", [0, 2]]])
    state = refined(system, tolerance=1e-4)
    assert state.total_spin == 5 and state.converged


def test_a_state_that_orders_wins_where_it_is_lower():
    (system,) = load_systems(["square:5x4"])
    state = refined(system, max_bond=2, max_sweeps=4)
    assert state.state.group is NONE
    assert state.energy < refined(system, max_bond=2, max_sweeps=4, total_spin=0).energy


def test_a_sector_that_the_bond_cannot_hold_is_refused():
    with pytest.raises(HzlibError, match="Raise `max_bond`"):
        refined(chain(12), total_spin=6, max_bond=3)


@pytest.mark.parametrize(
    "bond", [(1, 1, 1), (1, 1, 0.3), (1, 0.6, 0.3)], ids=["SU(2)", "U(1)", "Z2"]
)
def test_the_contracted_variance_is_that_of_the_dense_vector(bond):
    system = dataclasses.replace(chain(12, bond, periodic=True), offset=3.0)
    state = hzlib.solve(system, max_bond=12, max_sweeps=4, seconds=3600)
    row, vector = state.summary(), written_out(state._refined.tree).ravel()
    residual = sparse_matrix(system) @ vector - state.energy * vector
    assert row["variance"] == pytest.approx(np.vdot(residual, residual).real, rel=1e-8)
    assert row["variance"] > 1e-4 and 0 < row["discarded_weight"] < 1


def stages_on(line):
    return [Stage(2**k, line(0.1**k), 0.0, None, 0.1**k) for k in range(5)]


def test_a_straight_line_is_extrapolated_to_its_end_and_a_kink_is_withheld():
    fit = extrapolated(stages_on(lambda variance: -3 + 2 * variance))
    assert fit.energy == pytest.approx(-3) and fit.error == pytest.approx(2e-4 / 4)
    assert extrapolated(stages_on(lambda variance: -3 + variance**2)) is None
    assert extrapolated(stages_on(lambda variance: -3 + variance)[:3]) is None


@pytest.mark.slow
def test_the_extrapolated_energy_of_a_lattice_covers_the_exact_one():
    (system,) = load_systems(["square:6x6"])
    row = accuracy_columns(system, refined(system, max_sweeps=4, total_spin=0))[0]
    miss = row["energy_extrapolated"] + 21.726786042  # VarBench
    assert abs(miss) < 2 * row["energy_extrapolated_error"]


def test_a_loose_tolerance_or_cutoff_stops_earlier():
    system = chain(26)
    tight, loose, cut = (
        refined(system),
        refined(system, tolerance=1e-2),
        refined(system, cutoff=1e-4),
    )
    assert loose.converged and loose.error > 10 * tight.error
    assert cut.bond_dimension < tight.bond_dimension and "`cutoff`" in cut.warnings[0]
    assert tight.energy < cut.energy < tight.energy + 1e-2


def test_single_precision_and_threads_leave_a_true_energy(monkeypatch):
    monkeypatch.setattr(climb, "_WORTH_SINGLE", -1)
    monkeypatch.setattr(climb, "_WORTH_THREADS", -1)
    monkeypatch.setattr("hzlib.tensors.threads._WORTH_A_THREAD", 0)
    monkeypatch.setattr("hzlib.dmrg.solver.blas_threads", lambda: 2)
    (system,) = load_systems(["square:4x4"])
    state = refined(system, max_bond=60, max_sweeps=3, total_spin=0)
    assert state.energy == pytest.approx(energy_of(system, state.state), rel=1e-13)
    assert 0 < state.energy + 9.189207065 < 5e-2


def test_what_only_spins_half_can_do_is_left_out_with_a_line():
    state = hzlib.solve(ring(4, 1), method="lbfgs", seconds=3600)
    row = state.summary(samples=64)
    assert state.energy == pytest.approx(-6) and row["model_energy"] is row["mc_energy"] is None
    assert "Sweeps were used" in row["warnings"][0] and "sampled columns" in row["warnings"][-1]


@needs_shared
@pytest.mark.slow
def test_the_systems_of_any_spin_reach_their_references():
    for system in load_systems([SHARED / "systems" / "any_spin.jsonl"]):
        state = refined(system)
        exact = (
            ground_energy(system) if system.tag == "mixed_anisotropic" else system.reference.energy
        )
        assert state.energy == pytest.approx(exact, rel=1e-8), system.tag


@pytest.mark.parametrize(
    "n_sites, spin, energy",
    [
        (8, 1, -11.3369560779),
        (10, 1, -14.0941299549),
        pytest.param(12, 1, -16.8695561395, marks=pytest.mark.slow),
        pytest.param(14, 1, -19.6551334999, marks=pytest.mark.slow),
        (8, 1.5, -22.9300423507),
        pytest.param(8, 2, -38.5218691354, marks=pytest.mark.slow),
        (6, 2.5, -43.9347105280),
    ],
)
def test_rings_of_higher_spins_have_their_diagonalised_energies(n_sites, spin, energy):
    state = refined(ring(n_sites, spin))
    assert state.energy == pytest.approx(energy, rel=1e-9) and state.total_spin == 0


@pytest.mark.slow
def test_the_haldane_gap():
    """White and Huse (1993) give 0.41048. Spins ½ at the ends remove the edge states, and the
    magnon in a box lies a multiple of 1 / L² above it."""

    def gap(length):
        system = dataclasses.replace(chain(length), spins=[0.5, *[1] * (length - 2), 0.5])
        singlet = refined(system, total_spin=0, max_sweeps=3)
        return refined(system, total_spin=1, tolerance=2e-6).energy - singlet.energy

    lengths = np.array([72, 102])
    fit = np.polyfit(1 / lengths**2, [gap(length) for length in lengths], 1)[::-1]
    assert fit[0] == pytest.approx(0.41048, abs=1e-3)
