import dataclasses
from pathlib import Path

import jax
import numpy as np
import pytest

import hzlib
from hzlib.clock import Clock
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.result import Stage
from hzlib.errors import HzlibError
from hzlib.optim.sharding import device_mesh
from hzlib.report.pictures import pictures
from hzlib.solver.evaluate import evaluate
from hzlib.solver.finetune import finetune
from hzlib.store.refinements import SavedStates
from hzlib.store.states import load_state, save_state
from hzlib.systems.conserved import in_frame
from hzlib.vmc.group import symmetries_of
from hzlib.vmc.prospects import gain_to_come
from hzlib.vmc.schedule import Schedule, schedule_for
from hzlib.vmc.solver import Search
from tests.dmrg import test_command
from tests.vmc.cases import all_strings, expectation, matrix_of, projected_vector

SAMPLE = Path(__file__).parents[1] / "samples" / "projected-state-1.h5"
RING = "chain:10,periodic"
SMALL = {"symmetry": True, "max_bond": 4, "max_sweeps": 4, "seconds": 600}
solve = test_command.solve


@pytest.fixture(scope="module")
def state():
    return hzlib.solve(RING, **SMALL)


def dense_energy(system, found):
    return expectation(matrix_of(in_frame(system, found.rotation)), projected_vector(found))


def test_the_ground_state_is_found_outside_the_trivial_sector(state):
    """A ring of 4k + 2 spins has its ground state at momentum π."""
    row, found = state.summary(), state._refined.projection
    exact = np.linalg.eigvalsh(matrix_of(state.system).toarray())[0]
    assert row["sector"] > 0 and (row["site_permutations"], row["group_order"]) == (20, 80)
    assert abs(state.energy - dense_energy(state.system, found)) < 4 * row["energy_error"]
    assert state.energy - exact < 0.1 * (row["tree_energy"] - exact)
    assert row["effective_samples"] > 500 and state.energy == row["energy"]
    assert row["energy_per_site_error"] * 10 == pytest.approx(row["energy_error"])
    assert row["relative_gap_error"] * abs(exact) == pytest.approx(row["energy_error"])
    assert row["v_score_error"] / row["v_score"] == pytest.approx(
        row["variance_error"] / row["variance"]
    )


def test_a_projected_state_is_measured_with_errors(state):
    settings = EvaluateSettings(samples=1024, observables=True, pairs=[(0, 1)], renyi2=(0,))
    result = evaluate(state.system, state._refined, settings, seed=0)
    row, arrays = result.row, result.arrays
    assert abs(row["mc_energy"] - row["energy"]) < 4 * np.hypot(
        row["mc_error"], row["energy_error"]
    )
    assert abs(row["exchange_energy"] - row["energy"]) < 5 * row["exchange_energy_error"]
    assert np.array_equal(arrays["chosen/correlations"][0], arrays["correlations"][0, 1])
    staggered = all_strings(10) @ (-1.0) ** np.arange(10)
    density = np.abs(projected_vector(state._refined.projection)) ** 2
    peak = np.abs(arrays["structure_factor/wavevectors"][:, 0] - np.pi).argmin()
    value, error = (arrays[f"structure_factor/values{end}"][peak, 2] for end in ("", "_error"))
    assert abs(value - density @ staggered**2 / density.sum() / 10) < 4 * error < 0.4 * value
    assert any("renyi2" in warning for warning in row["warnings"])
    assert len(pictures(arrays, 10**6)["projection"]["curve"]) > 10


def test_a_saved_state_comes_back_and_has_no_overlap(state, tmp_path):
    state.save(tmp_path / "state.h5")
    loaded = hzlib.load(tmp_path / "state.h5")
    assert loaded.summary() == state.summary()
    assert np.array_equal(*(projected_vector(one._refined.projection) for one in (state, loaded)))
    with pytest.raises(HzlibError, match="sum of trees"):
        loaded.overlap(state)


def test_the_sample_file_still_holds_its_state():
    sample = hzlib.load(SAMPLE)
    energy = dense_energy(sample.system, sample._refined.projection)
    assert abs(sample.energy - energy) < 4 * sample.summary()["energy_error"] < 0.1


@pytest.mark.slow
def test_a_momentum_gives_the_lowest_level_with_that_momentum(solve, monkeypatch):
    options = "--symmetry", "--momentum", "1/3", "--max-sweeps", 12, "--seconds", 600
    monkeypatch.setattr("hzlib.solver.projection.cheap_diagonalisation", lambda *_: None)
    status, (row,), _ = solve("chain:6,periodic", *options)
    shift = np.eye(64).reshape(64, 2, 32).swapaxes(1, 2).reshape(64, 64)
    away = np.eye(64) - shift * np.exp(1j * np.pi / 3)
    matrix = matrix_of(hzlib.hamiltonian("chain:6,periodic")) + 100 * away.conj().T @ away
    assert status == 0 and row["energy"] == pytest.approx(np.linalg.eigvalsh(matrix)[0], abs=1e-5)
    assert row["tree_energy"] < row["energy"] - 1 and row["relative_gap"] is None


@pytest.mark.slow
def test_a_run_that_resumes_ends_where_an_unbroken_one_does(state, tmp_path):
    symmetries, settings = (
        symmetries_of(state.system),
        FinetuneSettings(**SMALL | {"max_sweeps": 1}),
    )
    mesh = device_mesh(jax.local_devices()[:1])
    search = Search(symmetries, settings, None, Clock.start(600), mesh, Schedule(4, 20, 128))

    def report(found, _):
        if len(found.history) == 12:
            save_state(tmp_path / "state.h5", dataclasses.replace(state._refined, projection=found))
        return True

    whole = search.optimised(search.begin(), report)
    resumed = search.optimised(load_state(tmp_path / "state.h5").projection, lambda *_: True)
    # A GPU adds in no fixed order, and a last bit can change which strings are drawn.
    slack = 0 if jax.default_backend() == "cpu" else 5 * whole.estimate.error
    assert abs(resumed.estimate.mean - whole.estimate.mean) <= slack
    assert len(resumed.history) == len(whole.history) == 30


def test_a_checkpoint_is_taken_up_and_a_finished_one_is_returned(state, tmp_path, monkeypatch):
    store, settings = (
        SavedStates(tmp_path, "a", "b"),
        FinetuneSettings(**SMALL | {"max_sweeps": None}),
    )
    unfinished = dataclasses.replace(state._refined.projection, estimate=None)
    saved = dataclasses.replace(state._refined, projection=unfinished, seconds=590.0)
    store.save(settings, saved)
    monkeypatch.setattr("hzlib.vmc.solver._MOST_SAMPLES", 1024)
    resumed = finetune(state.system, settings, checkpoints=store)
    assert np.array_equal(resumed.projection.history, unfinished.history) and resumed.seconds > 590
    assert finetune(state.system, settings, checkpoints=store).seconds == resumed.seconds


@pytest.mark.slow
def test_the_plain_tree_is_kept_where_it_is_better(solve, monkeypatch):
    _, (row,), errors = solve("chain:40,periodic,J=-1,h=1", "--symmetry", "--seconds", 600)
    assert row["converged"] and row["energy_error"] == 0 and "has converged" in errors
    monkeypatch.setattr("hzlib.vmc.attempt.schedule_for", lambda *_: Schedule(1, 2, 64))
    _, (row,), errors = solve(
        RING, "--symmetry", "--max-bond", 8, "--max-sweeps", 4, "--seconds", 600
    )
    assert row["relative_gap"] < 0.05 and row["energy_error"] == 0 and "did not get below" in errors


def test_the_forecast_of_the_sweeps_is_not_carried_away_by_their_first_gains():
    def gain(error):
        stages = [Stage(1, error(seconds), seconds) for seconds in (1, 4, 16)]
        return gain_to_come(stages, 1 / 16)

    assert gain(lambda t: t**-2) == pytest.approx(16**-2 - 256**-2)
    assert gain(lambda t: -np.log(t)) < np.log(4) / 3


def test_a_small_budget_takes_a_subgroup_unless_the_sector_is_chosen():
    symmetries = symmetries_of(hzlib.hamiltonian("square:10x10,periodic,J2=0.5"))
    short, chosen, long = (
        schedule_for(symmetries, FinetuneSettings(symmetry=True, **options), 1, False)
        for options in ({"seconds": 20}, {"seconds": 20, "sector": 1}, {"seconds": 3600})
    )
    assert short.permutations < chosen.permutations == long.permutations == 800
    assert short.bond < long.bond


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--symmetry --states 2", "--symmetry: a projected state is one level"),
        ("--sector 1", "--sector: this chooses among projected states"),
        ("--symmetry --momentum pi", "--momentum: write a number or fraction"),
        ("--symmetry --sector 8", "sectors 0 to 7"),
        ("--symmetry --sz 2 --momentum 1", "no state has"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(solve, arguments, words):
    status, rows, errors = solve("chain:4,periodic", *arguments.split())
    assert status == 2 and not rows and words in errors
