"""The search by sweeps, on systems that are small enough for a dense matrix to check it."""

import numpy as np
import pytest

import hzlib
from hzlib.levels import exact
from tests.ed.cases import Oracle

approx = pytest.approx


@pytest.fixture(autouse=True)
def nothing_is_cheap(monkeypatch):
    monkeypatch.setattr(exact.Diagonalisation, "seconds", np.inf)


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ("chain:7,periodic", 5),
        ("chain:8,periodic,J2=0.5", 3),
        ("chain:8,periodic,h=1.1", 4),
        ("chain:7,xxz,J=-1,delta=2,h=0.01", 3),
        ("chain:7,xxz,delta=1.5", 4),
        ("chain:6,periodic,tfi,h=0.3", 4),
    ],
)
def test_swept_levels_and_their_labels_are_the_dense_ones(spec, count, tmp_path):
    hzlib.solve(spec, states=count, seconds=600).save(tmp_path / "levels.h5")
    state = hzlib.load(tmp_path / "levels.h5")
    oracle, row = Oracle(state.system), state.summary()
    assert row["converged"] and row["method"] == "sweep"
    assert state.energies == approx(oracle.energies[:count], abs=1e-9)
    for level in state.levels:
        vector = level.to_vector()
        assert np.linalg.norm(oracle.matrix @ vector - level.energy * vector) < 1e-5
        oracle.check_labels(vector, level.labels, 1e-4)
        assert ("momentum" in level.labels) == ("periodic" in spec)
    ground = oracle.ground_space()[0]
    assert row["degeneracy"] == ground.shape[1]
    assert state.correlations() == approx(oracle.means(ground)[1], abs=1e-5)


def test_a_pinned_spin_makes_the_search_refine_its_tolerance():
    bonds = [[i, i + 1, 1] for i in range(8)]
    system = hzlib.hamiltonian(n_sites=9, exchange=bonds, field=[1e8] + [0] * 8)
    assert hzlib.solve(system, states=2, seconds=600).summary()["gap"] == approx(0.2867, abs=1e-3)


def test_a_chosen_total_spin_is_averaged_over_its_multiplet():
    state = hzlib.solve("chain:8", total_spin=1, seconds=600)
    assert state.energy == approx(Oracle(state.system).energies[1])
    assert state.observables()["degeneracy"] == 3 and state.observables()["total_s2"] == approx(2)


@pytest.mark.slow
def test_the_dimer_coverings_of_a_long_ring_are_both_found():
    found = hzlib.solve("chain:20,periodic,J2=0.5", seconds=600).observables()
    nearest = np.einsum("ijaa->ij", found["correlations"]).diagonal(1)
    assert found["degeneracy"] == 2 and nearest == approx([-0.375] * 19, abs=2e-3)


@pytest.mark.slow
def test_the_gaps_of_a_long_chain_are_its_lowest_modes():
    """Free fermions, with the energies cos(π k / 21)."""
    state, modes = (
        hzlib.solve("chain:20,xxz,delta=0", states=4, seconds=600),
        np.cos(np.pi * np.arange(1, 11) / 21),
    )
    assert state.energies == approx(np.array([0, 1, 1, 2]) * modes[-1] - modes.sum(), rel=1e-7)
    assert [level.labels["sz"] for level in state.levels] == [0, 1, -1, 0] and state.converged


def test_a_diagonalisation_that_stalls_gives_way_to_sweeps(monkeypatch):
    monkeypatch.setattr(exact.Diagonalisation, "seconds", 0)
    for name in "_ALWAYS_DENSE", "_MOST_DENSE", "_MOST_STEPS":
        monkeypatch.setattr(f"hzlib.ed.blocks.{name}", 2)
    row = hzlib.solve("chain:6", states=2, seconds=600).summary()
    assert row["method"] == "sweep" and row["gap"] == approx(0.491582, abs=1e-6)
    with pytest.raises(hzlib.HzlibError, match="chain_6.*did not converge"):
        hzlib.exact("chain:6")
