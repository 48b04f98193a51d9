import dataclasses
from pathlib import Path

import numpy as np
import pytest

from hzlib.errors import HzlibError
from hzlib.store.burn_in import read_burn_in, write_burn_in
from hzlib.store.models import starting_model
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.train.burn_in import equilibration
from hzlib.train.step import Stepper
from tests.dense import random_system
from tests.train.tiny import BOND, MODEL, ROUTER, SAMPLER, draw_of, tiny_network

SAMPLES = Path(__file__).parents[1] / "samples"
SYSTEMS = [random_system(n, np.random.default_rng(n), density=1) for n in (3, 4)]


def burnt_in(folder, systems, steps=40):
    network = starting_model(MODEL, "random", 0)
    burnt = equilibration(network, ROUTER, SAMPLER, steps=steps, bond_dimension=BOND, seed=0)
    write_burn_in(folder / "walkers.h5", ((system, burnt(system)) for system in systems))
    return folder


def stored(folder, system, row, sampler=SAMPLER, shard="walkers.h5"):
    draw = dataclasses.replace(draw_of(system), shard=shard, row=row)
    return read_burn_in(folder, draw, ROUTER, sampler)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return burnt_in(tmp_path_factory.mktemp("burn_in"), SYSTEMS)


@pytest.mark.slow
def test_burn_in_tunes_the_langevin_move_to_its_target(folder):
    step = Stepper(router=ROUTER, sampler=SAMPLER, estimator="vmc", bond_dimension=BOND, seed=0)
    tuned, fresh = (
        step(tiny_network(), [draw_of(SYSTEMS[1])], [walkers], 0).rows[0]["acceptance"]
        for walkers in (stored(folder, SYSTEMS[1], 1), None)
    )
    assert abs(tuned - 0.57) < 0.05 < abs(fresh - 0.57)


@pytest.mark.slow
def test_a_systems_walkers_do_not_depend_on_its_neighbours_in_the_shard(folder, tmp_path):
    alone = stored(burnt_in(tmp_path, SYSTEMS[1:]), SYSTEMS[1], 0)
    np.testing.assert_equal(alone, stored(folder, SYSTEMS[1], 1))


@pytest.mark.slow
def test_walkers_of_another_pool_or_sampler_are_refused_by_name(folder):
    with pytest.raises(HzlibError, match="row 0: these walkers are for another pool"):
        stored(folder, SYSTEMS[1], 0)
    with pytest.raises(HzlibError, match="sampler.walkers is 64 there but 8 here"):
        stored(folder, SYSTEMS[0], 0, SAMPLER.model_copy(update={"walkers": 8}))
    with pytest.raises(HzlibError, match="other.h5 is missing"):
        stored(folder, SYSTEMS[0], 0, shard="other.h5")


def test_the_sample_of_format_1_opens():
    pair = Hamiltonian(2, [(0, 1)], [np.eye(3)], np.zeros((2, 3)))
    walkers = stored(SAMPLES, pair, 0, SAMPLER.model_copy(update={"walkers": 2}), "burn-in-1.h5")
    assert walkers["quaternions"].shape == (4, 2, 2, 2, 4)
    np.testing.assert_allclose(np.linalg.norm(walkers["quaternions"], axis=-1), 1, atol=1e-6)
    assert walkers["betas"].tolist() == [[0, 1]] * 4
    assert set(walkers) == {"quaternions", "betas", "step_sizes", "redrawn"}
