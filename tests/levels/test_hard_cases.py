"""Inputs on which a solver is tempted to skip a level, mix two, or show order that is not there."""

import json
from pathlib import Path

import numpy as np
import pytest

import hzlib

approx = pytest.approx


def chain(couplings, axes=(1, 1, 1), **keys):
    bonds = [[i, i + 1, [value * axis for axis in axes]] for i, value in enumerate(couplings)]
    document = {"n_sites": len(bonds) + 1, "exchange": bonds, **keys}
    Path("chain.json").write_text(json.dumps(document))
    return "chain.json"


def dots(row):
    return np.einsum("ijaa->ij", row["correlations"])


EDGE_SPINS = [0.05, 1] * 5 + [0.05]


@pytest.mark.parametrize(
    ("spec", "momentum", "energy", "labels"),
    [
        ("chain:8,periodic,J=-1,h=0.3", "1", -1.630059, {"momentum": [1]}),
        ("chain:8,periodic,xxz,J=-1,delta=2", "1", -2.237756, {"momentum": [1]}),
        ("chain:8,periodic,xxz,delta=-0.5", "1/2", -1.366025, {"momentum": [0.5]}),
        ("chain:16,periodic,j1j2,J2=0.3", "1", -6.150411, {"total_spin": 0, "sz": 0}),
    ],
)
def test_a_momentum_gives_its_lowest_level(run, spec, momentum, energy, labels):
    (row,) = run(f"solve {spec} --symmetry --momentum {momentum}")
    assert row["energy"] == approx(energy, abs=1e-6) and row["converged"]
    assert labels.items() <= row["levels"][0].items()


def test_a_classical_chain_skips_no_level(run):
    couplings = [-1.0] * 23
    couplings[7], couplings[15] = -0.1, -0.2
    (row,) = run(f"solve {chain(couplings, (0, 0, 1))} --states 4 --observables")
    assert row["energies"] == approx([-5.325, -5.325, -5.275, -5.275])
    assert row["degeneracy"] == 2 and row["converged"]
    assert abs(row["total_sz"]) == approx(12) and "one ground configuration" in row["warnings"]


@pytest.mark.parametrize("command", ["solve", "exact"])
def test_a_strong_bond_does_not_hide_the_gap_of_a_weak_one(run, command):
    (row,) = run(f"{command} {chain([1e4, 0, 1e-4])} --states 2")
    assert row["energies"] == approx([-7500.000075, -7499.999975], abs=1e-10)
    assert row["degeneracy"] == 1


def test_weak_ends_form_a_unique_singlet(run):
    (row,) = run(f"solve {chain([1, 1e4, 1])} --states 2 --observables")
    assert row["gap"] == approx(5.0e-5, rel=1e-3) and row["degeneracy"] == 1
    assert row["total_spin"] == 0 and row["total_s2"] == approx(0, abs=1e-9)


@pytest.mark.parametrize("field", [1e8, 1e9])
def test_a_pinned_spin_leaves_the_gap_of_the_others(run, field):
    (row,) = run(f"solve {chain([1] * 8, field=[field] + [0] * 8)} --states 2")
    assert row["gap"] == approx(0.2867, abs=1e-4)


def test_a_splitting_of_less_than_a_billionth_is_not_mixed(run):
    (row,) = run(f"exact {chain(EDGE_SPINS)} --states 4")
    assert row["energies"] == approx([-3.751910774741] + [-3.751910774170] * 3, abs=1e-12)
    assert [level["total_spin"] for level in row["levels"]] == [0, 1, 1, 1]


def test_edge_spins_pair_up(run):
    (row,) = run(f"solve {chain(EDGE_SPINS)} --observables")
    assert np.abs(row["spin"]).max() < 1e-9 and dots(row)[0, 11] == approx(-0.749015, abs=1e-6)


def test_a_gap_below_the_rounding_is_not_given_as_a_number(run):
    (row,) = run(f"exact {chain([1e-4, 1] * 5 + [1e-4])} --states 2 --observables")
    assert row["gap"] is None and "`gap` is withheld" in row["warnings"]
    assert row["degeneracy"] == 1 and dots(row)[0, 11] == approx(-0.75, abs=1e-6)


@pytest.mark.parametrize("field", [0.1, 0.001])
def test_an_ordered_ising_chain_is_a_cat_state(run, field):
    (row,) = run(f"solve chain:12,tfi,J=-1,h={field} --renyi2 0,1,2,3,4,5 --observables")
    assert row["renyi2"] == approx(0.693160 if field == 0.1 else np.log(2), abs=1e-6)
    assert row["total_sz"] == approx(0, abs=1e-9) and row["degeneracy"] == 1


def test_the_two_dimer_coverings_are_averaged(run):
    (row,) = run("solve chain:12,periodic,J2=0.5 --observables --renyi2 0,1")
    nearest = dots(row)[np.arange(12), np.arange(-1, 11)]
    assert row["degeneracy"] == 2 and np.ptp(nearest) < 1e-9
    assert row["renyi2"] is None and "entropy/renyi2" not in row and "no mean" in row["warnings"]


@pytest.mark.parametrize("seed", [0, 1])
def test_an_odd_ring_is_fourfold_and_uniform(seed):
    state = hzlib.solve("chain:11,periodic", seed=seed)
    found = state.observables()
    assert found["degeneracy"] == 4 and not found["spin"].any()
    assert found["bond_energies"] == approx([state.energy / 11] * 11, abs=1e-9)


def test_symmetry_finds_the_ground_state_of_an_odd_ring(run):
    (row,) = run("solve chain:9,periodic --symmetry")
    assert row["relative_gap"] == 0 and row["levels"][0]["momentum"] == approx([4 / 9])


def test_an_unconverged_state_says_what_it_breaks():
    row = hzlib.solve("chain:12,periodic", max_bond=1, observables=True).summary()
    assert row["degeneracy"] is None
    assert any("rotations of all spins" in one and "translations" in one for one in row["warnings"])


def test_a_ground_space_too_large_to_span_is_withheld():
    triangles = [[3 * k + i, 3 * k + j, 1] for k in range(7) for i, j in ((0, 1), (1, 2), (0, 2))]
    state = hzlib.exact({"n_sites": 21, "exchange": triangles}, observables=True)
    row = state.summary()
    assert row["degeneracy"] == 4**7 and "total_sz" not in row and "too many" in row["warnings"][0]
    with pytest.raises(hzlib.HzlibError, match="too many to span"):
        state.spin()
    assert state.levels[0].expect([[1, "dot", bond[:2]] for bond in triangles]) == approx(-5.25)


@pytest.mark.slow
def test_a_sweep_of_the_ordered_ising_ring_shows_no_transition(run):
    rows = run("solve chain:32,periodic,tfi,J=-1,h=0.3..0.35..0.05 --observables --seconds 600")
    assert [row["total_sz"] for row in rows] == approx([0, 0], abs=1e-9)
    assert all(row["degeneracy"] == 1 and row["converged"] for row in rows)


@pytest.mark.slow
def test_an_unconverged_state_in_a_field_has_a_whole_total_sz(run):
    (row,) = run("solve triangular:6x6,periodic,h=1.0 --observables --max-bond 16 --max-sweeps 3")
    assert not row["converged"] and row["total_sz"] == approx(round(row["total_sz"]), abs=1e-9)
