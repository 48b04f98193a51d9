"""The evaluate stage on states whose answers are known."""

import dataclasses
import itertools
import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from hzlib.config.evaluation import EvaluateSettings
from hzlib.dmrg.result import RefinedState, Stage
from hzlib.errors import HzlibError
from hzlib.network import entanglement, sampled
from hzlib.network.block_state import plain
from hzlib.network.state import balanced_shape, isometric
from hzlib.solver.evaluate import check_sites, evaluate
from hzlib.store.results import COLUMNS, load_results, save_results
from hzlib.systems.hamiltonian import Hamiltonian, Reference
from tests.dense import dense_energy, dense_matrix
from tests.network import cases


def evaluated(system, tree, energy=None, seed=0, **settings):
    energy = dense_energy(system, tree) if energy is None else energy
    state = RefinedState(
        plain(tree), energy, system.fingerprint, (Stage(tree.bond_dimension, energy, 1),)
    )
    return evaluate(system, state, EvaluateSettings(**settings), seed=seed)


def ground_tree(system):
    return cases.tree_of(cases.ground_vector(system), balanced_shape(range(system.n_sites)))


@pytest.mark.parametrize("n_sites", [1, 2, 7])
def test_the_sampled_columns_agree_with_dense_answers(n_sites, monkeypatch):
    monkeypatch.setattr(sampled, "_HELD", 10000)
    system, tree = cases.case(n_sites)
    row = evaluated(system, tree, samples=8000).row
    energy, variance = cases.dense_moments(system, tree)
    assert abs(row["mc_energy"] - energy) < 4 * row["mc_error"] < 0.08 * np.sqrt(variance)
    assert abs(row["variance"] - variance) < 4 * row["variance_error"] < 0.2 * variance
    assert row["v_score"] == pytest.approx(
        n_sites * row["variance"] / (energy - system.offset) ** 2
    )
    v_score = n_sites * variance / (energy - system.offset) ** 2
    assert abs(row["v_score"] - v_score) < 4 * row["v_score_error"] < 0.2 * v_score
    assert 1 <= row["tau"] < 3
    assert row["r_hat"] < 1.02
    lowest = np.linalg.eigvalsh(dense_matrix(system))[0]
    assert row["reference_energy"] == pytest.approx(lowest)
    assert row["relative_gap"] == pytest.approx((energy - lowest) / abs(lowest))
    assert row["warnings"] == []


def test_two_errors_cover_the_exact_energy_in_90_to_99_percent_of_runs():
    system, tree = cases.case(4, bond=2)
    system, energy = (
        dataclasses.replace(system, reference=Reference(-9)),
        dense_energy(system, tree),
    )
    rows = [evaluated(system, tree, energy, seed, samples=512).row for seed in range(200)]
    covered = np.mean([abs(row["mc_energy"] - energy) <= 2 * row["mc_error"] for row in rows])
    assert 0.90 <= covered <= 0.99
    assert sum(bool(row["warnings"]) for row in rows) <= 4


def test_an_eigenstate_has_no_variance_and_no_warning():
    system = cases.ring(6, offset=1e6)
    row = evaluated(system, ground_tree(system), samples=1).row
    assert row["mc_energy"] == pytest.approx(1e6 - 1 - 13**0.5 / 2, abs=1e-8)
    assert abs(row["mc_energy"] - row["energy"]) < row["mc_error"] < 1e-7
    assert row["variance"] < 1e-16
    assert (row["tau"], row["r_hat"], row["warnings"]) == (1, 1, [])


def test_a_system_without_terms_has_no_v_score_and_no_gap():
    system = Hamiltonian(3, [], [], np.zeros((3, 3)))
    row = evaluated(system, cases.case(3)[1], observables=True).row
    assert (row["mc_energy"], row["variance"], row["reference_energy"]) == (0, 0, 0)
    assert (row["v_score"], row["relative_gap"], len(row["warnings"])) == (None, None, 1)
    assert "breaks symmetries" in row["warnings"][0]


@pytest.mark.parametrize("factor", [1e-24, 1e20])
def test_units_scale_the_energies_and_nothing_else(factor):
    system, tree = cases.case(5)
    terms = {name: factor * getattr(system, name) for name in ("exchange", "field", "offset")}
    plain, scaled = (evaluated(s, tree).row for s in (system, dataclasses.replace(system, **terms)))
    powers = {
        "mc_energy": 1,
        "mc_error": 1,
        "variance": 2,
        "v_score": 0,
        "tau": 0,
        "relative_gap": 0,
    }
    for name, power in powers.items():
        assert scaled[name] / factor**power == pytest.approx(plain[name], rel=1e-8), name
    assert scaled["warnings"] == []


def test_a_chain_a_thousand_deep_is_sampled():
    n_sites = 1100
    system = cases.ring(n_sites)
    row = evaluated(system, cases.singlets(n_sites), -3 / 8 * n_sites, samples=256).row
    assert abs(row["mc_energy"] + 3 / 8 * n_sites) < 4 * row["mc_error"]
    # Each bond between two singlets adds 3/16.
    assert abs(row["variance"] - 3 / 32 * n_sites) < 4 * row["variance_error"]
    assert row["reference_energy"] is None


def test_doubtful_numbers_get_warnings(monkeypatch):
    system, tree = cases.case(5)
    energy = dense_energy(system, tree)
    [warning] = evaluated(system, tree, energy + 1).row["warnings"]
    assert "from the contracted energy" in warning
    wrong = dataclasses.replace(
        system, reference=Reference(energy + 1, "exact"), warnings=("Odd.",)
    )
    own, warning = evaluated(wrong, tree, samples=0).row["warnings"]
    assert own == "Odd."
    assert "below the exact reference" in warning

    def drifting(*arguments):
        local = sampled.chain_energies(*arguments)
        return local + np.linspace(-1, 1, len(local))[:, None]

    monkeypatch.setattr("hzlib.solver.evaluate.sampled_energies", drifting)
    [warning] = evaluated(system, tree).row["warnings"]
    assert "drift" in warning


def test_the_reference_is_that_of_the_state_s_sector():
    system = cases.ring(4, reference=Reference(-2, "exact"))
    state = RefinedState(
        plain(cases.tree_of(np.eye(16)[0], balanced_shape(range(4)))), 1.0, "", sz=2
    )
    row = evaluate(system, state, EvaluateSettings(observables=True), seed=0).row
    found = [row[name] for name in ("reference_energy", "mc_energy", "total_sz", "total_s2")]
    assert found == pytest.approx([1, 1, 2, 6])


def test_maxcut_gives_the_mean_cut_and_the_best_bit_string(monkeypatch):
    monkeypatch.setattr(sampled, "_HELD", 1000)
    pairs = np.array(list(itertools.combinations(range(5), 2)))
    weights = np.random.default_rng(0).integers(-2, 9, len(pairs))
    exchange = 2 * weights[:, None, None] * np.diag([0, 0, 1])
    system = Hamiltonian(5, pairs, exchange, np.zeros((5, 3)), cut_offset=weights.sum() / 2)

    def cut(bits):
        return sum(w for (i, j), w in zip(pairs, weights, strict=True) if bits[i] != bits[j])

    result = evaluated(
        system, cases.tree_of(np.ones(32), balanced_shape([3, 0, 4, 1, 2])), samples=0
    )
    cuts = [cut(bits) for bits in itertools.product("01", repeat=5)]
    assert result.row["cut"] == pytest.approx(np.mean(cuts))
    assert result.row["bitstring_cut"] == cut(result.row["bitstring"]) == max(cuts)
    assert "".join(map(str, result.arrays["bitstring"])) == result.row["bitstring"]


def test_a_result_is_repeatable_and_survives_the_results_file(tmp_path):
    system, tree = cases.case(5)
    settings = {"observables": True, "renyi2": "0, 3", "pairs": [(4, 1)], "samples": 300}
    result = evaluated(system, tree, **settings)
    assert result.row["mc_energy"] == evaluated(system, tree, samples=300).row["mc_energy"]
    assert tuple(result.row)[: len(COLUMNS)] == COLUMNS
    weights = cases.schmidt_weights(tree, [0, 3])
    assert result.row["renyi2"] == pytest.approx(-np.log(weights @ weights))
    np.testing.assert_allclose(
        result.arrays["chosen/correlations"][0], cases.dense_spins(tree)[1][4, 1]
    )
    save_results(tmp_path / "results.h5", [result])
    [loaded] = load_results(tmp_path / "results.h5")
    assert loaded.row == result.row
    assert loaded.arrays.keys() == result.arrays.keys()


def test_renyi2_falls_back_on_swaps_and_is_withheld_when_they_do_not_resolve_it(monkeypatch):
    monkeypatch.setattr(entanglement, "_WORK", 0)
    system, tree = cases.ring(24, reference=Reference(-11)), isometric(cases.singlets(24))
    row = evaluated(system, tree, -9, samples=0, renyi2=(0, 2)).row
    assert abs(row["renyi2"] - 2 * np.log(2)) < 4 * row["renyi2_error"] < 0.3
    row = evaluated(system, tree, -9, samples=0, renyi2=range(0, 24, 2)).row
    assert row["renyi2"] is None
    assert "`renyi2` is withheld" in row["warnings"][-1]


@pytest.mark.parametrize("settings", [{"renyi2": (0, 5)}, {"pairs": [(0, 1), (10**30, 2)]}])
def test_a_site_that_the_system_lacks_is_named(settings):
    system, tree = cases.case(5)
    with pytest.raises(HzlibError, match="from 0 to 4"):
        check_sites(system, EvaluateSettings(**settings))
    [warning] = evaluated(system, tree, samples=0, **settings).row["warnings"]
    assert "which this system lacks" in warning


@pytest.mark.parametrize(
    "settings", [{"samples": -1}, {"renyi2": "1,1"}, {"renyi2": [-1]}, {"pairs": [[0, 1, 2]]}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        EvaluateSettings(**settings)


def test_evaluating_imports_no_jax():
    script = (
        "import sys; from tests.network.test_evaluate import cases, evaluated;"
        "evaluated(*cases.case(3), observables=True, renyi2=[0]); sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
