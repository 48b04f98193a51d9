"""Saved work only gets better, and is used only by runs that could have reached it."""

import dataclasses

import pytest

from hzlib.config.refinement import FinetuneSettings
from hzlib.solver.finetune import finetune
from hzlib.solver.resuming import earlier_state
from hzlib.store.refinements import Lineages, SavedStates
from hzlib.systems.load import load_systems

(CHAIN,) = load_systems(["chain:8"])
EXACT = -3.374932598688
FULL, CHEAP = FinetuneSettings(seconds=600), FinetuneSettings(seconds=600, max_bond=2)


@pytest.fixture
def saved(tmp_path):
    return SavedStates(tmp_path, "lineage", "code")


def test_a_cheap_run_leaves_the_better_state(saved):
    full = finetune(CHAIN, FULL, checkpoints=saved)
    assert finetune(CHAIN, CHEAP, checkpoints=saved).energy > EXACT + 1e-3
    again = finetune(CHAIN, FULL, checkpoints=saved)
    assert (again.energy, again.seconds) == (pytest.approx(EXACT), full.seconds)


def test_a_cheap_run_is_a_start_and_uses_up_no_time(saved):
    cheap = dataclasses.replace(finetune(CHAIN, CHEAP), seconds=600.0)
    saved.save(CHEAP, cheap)
    start = earlier_state(saved, FULL)
    assert (start.energy, start.seconds) == (cheap.energy, 0)
    assert finetune(CHAIN, FULL, checkpoints=saved).energy == pytest.approx(EXACT)


def test_a_run_that_lags_behind_another_does_not_replace_its_state(saved):
    full, cheap = (finetune(CHAIN, settings) for settings in (FULL, CHEAP))
    saved.save(FULL, dataclasses.replace(full, seconds=9.0))
    saved.save(FULL, dataclasses.replace(cheap, seconds=1.0))
    assert saved.load(FULL).energy == full.energy


def test_other_code_goes_on_from_a_state_and_checks_its_convergence_again(saved):
    full = finetune(CHAIN, FULL, checkpoints=saved)
    upgraded = dataclasses.replace(saved, code="later")
    assert (upgraded.load(FULL).energy, upgraded.load(FULL).converged) == (full.energy, False)
    assert finetune(CHAIN, FULL, checkpoints=upgraded).converged


def test_a_damaged_state_is_passed_over(saved, tmp_path):
    finetune(CHAIN, FULL, checkpoints=saved)
    (path,) = tmp_path.glob("*.h5")
    path.write_bytes(b"damaged")
    assert finetune(CHAIN, FULL, checkpoints=saved).energy == pytest.approx(EXACT)


def test_another_hamiltonian_sector_seed_or_model_has_its_own_states(tmp_path):
    def lineage(system=CHAIN, model="weights", seed=0, **settings):
        lineages = Lineages(tmp_path, model, seed, FinetuneSettings(**settings), "code")
        return lineages(system, system).lineage

    (other,) = load_systems(["chain:8,J=2"])
    differing = lineage(), lineage(other), lineage(model="new"), lineage(seed=1), lineage(sz=1)
    assert len(set(differing)) == 5 and lineage(seconds=1, max_bond=2) == lineage()
