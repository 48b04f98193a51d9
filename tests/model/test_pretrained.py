"""The shipped model, on systems that it was not trained on."""

import os
import subprocess
import sys

import numpy as np
import pytest

import hzlib
from hzlib.config.campaign import Campaign
from hzlib.config.training import ModelSettings, TrainSettings
from hzlib.ed.exact import lowest_energies
from hzlib.model.emit import model_states
from hzlib.model.weights import PRETRAINED
from hzlib.store.models import load_model, starting_model
from hzlib.systems.families import PANEL_FAMILIES, draw_system
from tests.dmrg.cases import free_fermions


def test_it_is_the_default_start_and_has_the_default_architecture():
    assert TrainSettings().init == "pretrained"
    assert load_model(PRETRAINED).settings == ModelSettings()
    assert PRETRAINED.stat().st_size <= 10e6
    with pytest.raises(ValueError, match="set `train.init` to random"):
        Campaign(model={"width": 32})


def test_it_is_close_to_exact_and_well_ahead_of_untrained_weights():
    rng = np.random.default_rng(77)
    systems = [draw_system(family, 12, rng) for family in 2 * PANEL_FAMILIES]
    exact = np.array([lowest_energies(system)[0] for system in systems])
    trained, untrained = (
        1 - np.array([state.energy for state in model_states(network, systems)]) / exact
        for network in (load_model(PRETRAINED), starting_model(ModelSettings(), "random", 0))
    )
    assert trained.min() > -1e-9 and np.median(trained) < 0.01
    assert trained.mean() < 0.7 * untrained.mean()


@pytest.mark.slow
def test_it_serves_a_chain_longer_than_any_that_it_saw():
    system, modes = free_fermions(150, 1.0, 1.0, 0.0)
    assert 0 < 1 + hzlib.prepare(system).energy / modes.sum() < 0.01


def test_a_larger_bond_dimension_needs_no_other_weights():
    # Majumdar and Ghosh's ring has −3/8 a site.
    ring = hzlib.hamiltonian("chain:16,periodic,j1j2", J2=0.5)
    lattice = hzlib.hamiltonian("square:4x4")
    (small, coarse), (large, fine) = (
        [state.energy for state in hzlib.prepare_all([ring, lattice], max_bond=bond)]
        for bond in (4, 16)
    )
    assert -6 - 1e-9 < large < min(small + 1e-9, -5.95)
    assert lowest_energies(lattice)[0] < fine < coarse - 0.05


def test_a_plain_solve_reports_the_models_energy_without_importing_jax():
    program = """
import sys, hzlib
zero_shot, solved = hzlib.prepare("chain:12,periodic"), hzlib.solve("chain:12,periodic")
assert solved.summary()["model_energy"] == zero_shot.energy > solved.energy
assert "jax" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", program], check=True, env=os.environ | {"JAX_PLATFORMS": "cpu"}
    )
