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
from hzlib.network.expectation import tree_energy
from hzlib.solver import finetune
from hzlib.store.refinements import SavedStates
from hzlib.store.states import load_state, save_state
from hzlib.systems.load import load_systems
from tests.dense import dense_energy, random_system
from tests.dmrg.cases import chain, free_fermions, solved, tick

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("spec", ["chain:14", "square:5x5", "square:15x15", "chain:300"])
@pytest.mark.parametrize("seconds", [0.01, 0.6])
def test_a_run_that_is_cut_short_returns_and_saves_a_true_energy(
    monkeypatch, tmp_path, spec, seconds
):
    tick(monkeypatch, 0.02 if spec == "chain:14" else 0.002)
    (system,) = load_systems([spec])
    state = solved(system, seconds=seconds, checkpoints=SavedStates(tmp_path, "a", "b"))
    assert not state.converged and "seconds" in state.warnings[0]
    assert state.seconds < 1.2 * seconds + 0.3
    saved = load_state(*tmp_path.glob("*.h5"))
    assert tree_energy(system, saved.tree).total == pytest.approx(state.energy, rel=1e-12)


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


def test_a_bond_that_cannot_fit_is_refused_with_one_that_does(monkeypatch):
    monkeypatch.setattr(solver, "available_memory", lambda: 1e7)
    monkeypatch.setattr("hzlib.solver.zero_shot.available_memory", lambda: 1e7)
    with pytest.raises(HzlibError, match="χ = 500 needs") as refusal:
        solved(chain(40), max_bond=500)
    fitting = int(re.search(r"to (\d+) or less", str(refusal.value))[1])
    tracemalloc.start()
    state = solved(chain(40), max_bond=fitting, max_sweeps=6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert state.bond_dimension == fitting and 2e6 < peak < 1e7


def test_a_saved_state_reloads_whole(tmp_path):
    system = random_system(5, np.random.default_rng(0))
    state = solved(system, states=2)
    save_state(tmp_path / "state.h5", state)
    loaded = load_state(tmp_path / "state.h5")
    energies = [dense_energy(system, tree) for tree in (loaded.tree, *loaded.excited)]
    assert energies == pytest.approx(state.energies)
    for field in dataclasses.fields(state):
        if field.name not in ("tree", "excited"):
            assert getattr(loaded, field.name) == getattr(state, field.name)
    with h5py.File(tmp_path / "state.h5", "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(HzlibError, match="version 99"):
        load_state(tmp_path / "state.h5")


def test_the_first_format_still_loads():
    state = load_state(SAMPLES / "state-1.h5")
    assert dense_energy(chain(4, periodic=True), state.tree) == pytest.approx(-2)
    assert state.energies == pytest.approx([-2, -1])


def test_the_models_tree_is_a_contestant_and_the_zero_shot_result(monkeypatch):
    system = chain(26, periodic=True)
    good = solved(system, max_sweeps=4)
    emitted = [ModelState(good.tree, good.energy)]
    monkeypatch.setattr("hzlib.solver.zero_shot._emitted", lambda *_: emitted)
    zero_shot, raced = (solved(system, model=Path("model"), max_sweeps=count) for count in (0, 1))
    assert zero_shot.energy == zero_shot.model_energy == pytest.approx(good.energy)
    assert raced.shape == "model" and raced.energy < raced.model_energy == zero_shot.energy
