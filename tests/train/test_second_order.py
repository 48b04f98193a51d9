"""Training under L-BFGS and KFAC, which ask more of the step than a gradient."""

import numpy as np
import pydantic
import pytest

from hzlib.config.pool import PoolSettings
from hzlib.ed.exact import lowest_energies
from hzlib.errors import HzlibError
from hzlib.store.pool import write_pool
from hzlib.store.pool_reader import PoolReader
from tests.dense import random_system
from tests.train.toy import ToyStepper
from tests.train.trainer import POOL, energies, make_pool, results, rows_of, train_in

LBFGS = {"optimizer": {"name": "lbfgs"}, "estimator": "exact"}


def losses(folder, pool):
    """Each step's mean energy per site above the exact one, in each system's own scale.

    Most of it cannot be removed: χ is 2, and the routes drawn include the worst of four leaves.
    """
    with PoolReader(pool, 0, 20) as reader:
        systems = {draw.system.tag: draw.system for draw in reader.batch(0)}
    exact = {tag: lowest_energies(system)[0] for tag, system in systems.items()}
    steps = {}
    for row in rows_of(folder):
        system = systems[row["system"]]
        excess = (float(row["energy"]) - exact[system.tag]) / system.scale / system.n_sites
        steps.setdefault(row["step"], []).append(excess)
    return np.array([np.mean(excesses) for excesses in steps.values()])


@pytest.mark.slow
def test_lbfgs_lowers_the_whole_pools_energy_at_every_step_and_resumes_bit_for_bit(tmp_path):
    pool, own = tmp_path / "pool", random_system(4, np.random.default_rng(0))
    # With no symmetry, levels do not cross, and the objective is smooth.
    settings = PoolSettings(**POOL, families=["general"], include_share=0.6)
    write_pool(pool, settings, seed=0, included=[own])
    whole = train_in(tmp_path / "whole", pool, real=True, **LBFGS)
    train_in(tmp_path / "halves", pool, real=True, steps=10, **LBFGS)
    assert results(train_in(tmp_path / "halves", pool, real=True, **LBFGS)) == results(whole)

    assert len(energies(whole)) == 20 * 6
    excess = losses(whole, pool)
    assert np.all(np.diff(excess) < 0) and 0 < excess[-1] < 0.8 * excess[0]


@pytest.mark.slow
def test_kfac_learns_from_contracted_energies(tmp_path, pool):
    """Most of the excess is there to stay, so the bound is not L-BFGS's 0.8.

    It starts at 0.041. The best states of rank 2, found on dense matrices, leave 0.029 as the mean
    over these systems and the three pairings of their leaves, which is 0.70 of the start. Routes
    are drawn anew at each step, and the means of ten steps then scatter from 0.78 to 0.83.
    """
    kfac = {"optimizer": {"name": "kfac"}, "estimator": "exact", "batch": 5}
    excess = losses(train_in(tmp_path, pool, real=True, steps=60, **kfac), pool)
    assert 0 < excess[-10:].mean() < 0.9 * excess[:3].mean()


def test_lbfgs_ends_early_where_it_finds_no_lower_energy(tmp_path, pool, monkeypatch, caplog):
    real = ToyStepper.__call__
    monkeypatch.setattr(ToyStepper, "__call__", lambda *a, **k: real(*a, **k)._replace(loss=1.0))
    caplog.set_level("INFO", "hzlib")
    assert rows_of(train_in(tmp_path, pool, **LBFGS)) == []
    assert "L-BFGS has converged after 0 steps" in caplog.text
    assert (tmp_path / "model.eqx").exists()


def test_lbfgs_is_refused_without_a_fixed_objective(tmp_path, pool):
    with pytest.raises(pydantic.ValidationError, match="needs a fixed objective.*exact"):
        train_in(tmp_path, pool, optimizer={"name": "lbfgs"})
    with pytest.raises(HzlibError, match="fixed objective, but pool.on_the_fly"):
        train_in(tmp_path, make_pool(tmp_path / "endless", on_the_fly=True), **LBFGS)
    with pytest.raises(HzlibError, match="fixed objective: the whole pool, of 65 systems"):
        train_in(tmp_path, make_pool(tmp_path / "large", size=65, shard_size=65), **LBFGS)
