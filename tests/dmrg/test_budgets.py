import dataclasses
import re
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

from hzlib.dmrg import climb, solver
from hzlib.errors import HzlibError
from hzlib.model.emit import ModelState
from hzlib.network.expectation import energy_of
from hzlib.network.state import written_out
from hzlib.solver import finetune
from hzlib.store.refinements import SavedStates
from hzlib.store.states import load_state, save_state
from hzlib.systems.load import load_systems
from tests.dense import dense_energy, dense_matrix, random_system
from tests.dmrg.cases import chain, free_fermions, solved, tick

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize(
    "spec", ["chain:14,periodic,xxz,delta=0.5,h=0.1", "square:5x5", "square:15x15", "chain:300"]
)
@pytest.mark.parametrize("seconds", [0.01, 0.6])
def test_a_run_that_is_cut_short_returns_and_saves_a_true_energy(
    monkeypatch, tmp_path, spec, seconds
):
    tick(monkeypatch, 0.02 if spec.startswith("chain:14") else 0.002)
    (system,) = load_systems([spec])
    state = solved(system, seconds=seconds, checkpoints=SavedStates(tmp_path, "a", "b"))
    assert not state.converged and "seconds" in state.warnings[0]
    assert state.seconds < 1.2 * seconds + 0.3
    saved = load_state(*tmp_path.glob("*.h5"))
    assert energy_of(system, saved.state) == pytest.approx(state.energy, rel=1e-12)


def test_an_interrupted_run_goes_on_from_its_last_stage(monkeypatch, tmp_path):
    system, modes = free_fermions(26, 1, 0, 0.5)
    saved, advance = SavedStates(tmp_path, "a", "b"), climb.Climb.advance

    def interrupted(self):
        if any(tmp_path.glob("*.h5")):
            raise KeyboardInterrupt
        advance(self)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(finetune, "_QUIET", 0)
        patch.setattr(climb.Climb, "advance", interrupted)
        solved(system, checkpoints=saved)
    before, after = load_state(*tmp_path.glob("*.h5")), solved(system, checkpoints=saved)
    assert not before.converged and after.converged
    assert after.stages[0] == before.stages[0] and after.seconds > before.seconds
    assert after.energy == pytest.approx(-modes.sum(), rel=1e-8)
    assert solved(system, checkpoints=saved).stages == after.stages


@pytest.mark.slow
def test_a_bond_that_cannot_fit_is_refused_with_one_that_does(monkeypatch):
    monkeypatch.setattr(solver, "available_memory", lambda: 1e7)
    monkeypatch.setattr("hzlib.solver.zero_shot.available_memory", lambda: 1e7)
    with pytest.raises(HzlibError, match="χ = 500 needs") as refusal:
        solved(chain(40), max_bond=500)
    fitting = int(re.search(r"to (\d+) or less", str(refusal.value))[1])
    tracemalloc.start()
    state = solved(chain(40), max_bond=fitting, max_sweeps=3, total_spin=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fitting / 2 < state.bond_dimension <= fitting and 1e6 < peak < 1e7


@pytest.mark.parametrize("kind", ["none", "SU(2) in a tilted field", "spin 1, Z2", "one site"])
def test_a_saved_state_reloads_whole(tmp_path, kind):
    system = {
        "none": random_system(5, np.random.default_rng(0)),
        "SU(2) in a tilted field": chain(6, field=(0.6, 0, 0.8)),
        "spin 1, Z2": dataclasses.replace(chain(4, (1, 0.5, 2)), spins=1),
        "one site": chain(1, field=(0, 1, 1)),
    }[kind]
    state = solved(system)
    save_state(tmp_path / "state.h5", state)
    loaded = load_state(tmp_path / "state.h5")
    vector = written_out(loaded.tree).ravel()
    assert dense_matrix(system) @ vector == pytest.approx(state.energy * vector, abs=1e-6)
    assert loaded.state.group is state.state.group
    for field in dataclasses.fields(state)[1:]:
        assert getattr(loaded, field.name) == getattr(state, field.name)
    with h5py.File(tmp_path / "state.h5", "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(HzlibError, match="version 99"):
        load_state(tmp_path / "state.h5")


def test_the_second_format_still_loads():
    state = load_state(SAMPLES / "state-2.h5")
    assert dense_energy(chain(7, periodic=True), state.tree) == pytest.approx(-2.855179256868)
    assert (state.state.group.name, state.total_spin) == ("SU(2)", 0.5)


def test_a_state_of_the_first_format_refines_further():
    start = load_state(SAMPLES / "state-1.h5").state
    state = solved(chain(4, (1, 1, 2), periodic=True), start=start)
    assert state.energy == pytest.approx(-1 - 3**0.5)
    assert np.array_equal(state.state.children, start.children)


def test_the_first_format_still_loads():
    state = load_state(SAMPLES / "state-1.h5")
    assert dense_energy(chain(4, periodic=True), state.tree) == pytest.approx(-2)
    assert state.energies == pytest.approx([-2, -1])


@pytest.mark.slow
def test_the_models_tree_is_a_contestant_and_the_zero_shot_result(monkeypatch):
    system = chain(26, periodic=True)
    good = solved(system, max_sweeps=3, max_bond=11)
    emitted = [ModelState(good.tree, good.energy)]
    monkeypatch.setattr("hzlib.solver.zero_shot._emitted", lambda *_: emitted)
    zero_shot, raced = (
        solved(system, model=Path("model"), max_sweeps=count, max_bond=12) for count in (0, 1)
    )
    assert zero_shot.energy == zero_shot.model_energy == pytest.approx(good.energy)
    assert raced.shape == "model" and raced.energy < raced.model_energy == zero_shot.energy
