"""Training that is stopped, damaged or changed, within one process."""

import dataclasses
import errno
import os
import shutil
import signal
from pathlib import Path

import jax
import numpy as np
import pytest

from hzlib.config.pool import PoolSettings
from hzlib.errors import HzlibError
from hzlib.store.burn_in import write_burn_in
from hzlib.store.models import save_model, starting_model
from hzlib.store.pool import read_shard, write_pool
from hzlib.store.pool_reader import PoolReader
from hzlib.train.launch import slurm_launch, start_devices
from hzlib.train.progress import Progress
from tests.dense import random_system
from tests.train.tiny import MODEL, ROUTER, SAMPLER
from tests.train.toy import ToyStepper
from tests.train.trainer import energies, make_pool, results, rows_of, train_in, weights

SAMPLES = Path(__file__).parents[1] / "samples"


def during_steps(monkeypatch, action):
    """Let `action(step, walkers, outcome)` see, or replace, the outcome of each step."""
    real = ToyStepper.__call__

    def call(self, network, draws, walkers, step):
        outcome = real(self, network, draws, walkers, step)
        return action(step, walkers, outcome) or outcome

    monkeypatch.setattr(ToyStepper, "__call__", call)


def spoil(monkeypatch, steps):
    def action(step, _, outcome):
        spoilt = jax.tree.map(lambda leaf: leaf * np.nan, outcome.gradient)
        return outcome._replace(gradient=spoilt) if step in steps else None

    during_steps(monkeypatch, action)


def test_ten_and_ten_steps_equal_twenty_bit_for_bit(tmp_path, pool, uninterrupted):
    halfway = results(train_in(tmp_path, pool, steps=10))
    # Snakemake deletes a rule's outputs before it runs.
    (tmp_path / "model.eqx").unlink()
    (tmp_path / "metrics.csv").unlink()
    assert results(train_in(tmp_path, pool, checkpoint_every=7)) == results(uninterrupted)
    assert halfway[0] != results(uninterrupted)[0]

    rows = rows_of(tmp_path)
    assert [int(row["step"]) for row in rows] == list(range(20))
    with PoolReader(pool, 0, 1) as reader:
        assert [row["system"] for row in rows] == [reader.batch(k)[0].system.tag for k in range(20)]
    times = np.array([[row["step_walltime"], row["walltime"]] for row in rows], float)
    np.testing.assert_allclose(times[:, 0].cumsum(), times[:, 1], atol=1e-3)


@pytest.mark.slow
def test_ten_and_ten_real_steps_equal_twenty_bit_for_bit(tmp_path, pool):
    whole = train_in(tmp_path / "whole", pool, real=True)
    train_in(tmp_path / "halves", pool, real=True, steps=10)
    assert results(train_in(tmp_path / "halves", pool, real=True)) == results(whole)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_goes_on_on_other_devices(tmp_path, version):
    """Three steps of Muon on 3 devices, from the sample model and pool."""
    few = SAMPLER.model_copy(update={"walkers": 2})
    settings = {"sampler": few, "init": str(SAMPLES / "model-1.eqx"), "steps": 6, "devices": 2}
    shutil.copytree(SAMPLES / f"training-{version}", tmp_path / "resumed/state")
    resumed, whole = (
        train_in(tmp_path / name, SAMPLES / "pool-1", **settings) for name in ("resumed", "whole")
    )
    stored = (SAMPLES / f"training-{version}/metrics/000000003.csv").read_text()
    assert (resumed / "metrics.csv").read_text().startswith(stored)
    np.testing.assert_allclose(weights(resumed), weights(whole), atol=1e-5)
    np.testing.assert_allclose(energies(resumed), energies(whole), atol=1e-4)


@pytest.mark.slow
def test_only_the_first_step_compiles(tmp_path, pool, monkeypatch, caplog):
    counts = []
    monkeypatch.setattr(Progress, "note", lambda *_: counts.append(caplog.text.count("Compiling")))
    with jax.log_compiles():
        train_in(tmp_path, pool, real=True, steps=8)
    assert counts[0] > 0 and counts == [counts[0]] * 8


def test_fewer_steps_than_were_made_lose_nothing(tmp_path, pool, uninterrupted, monkeypatch):
    longer = shutil.copytree(uninterrupted, tmp_path / "longer")
    expected = results(train_in(tmp_path / "fresh", pool, steps=4))
    assert results(train_in(longer, pool, steps=4)) == expected
    during_steps(monkeypatch, lambda *_: pytest.fail("a finished run takes no step"))
    assert results(train_in(longer, pool)) == results(uninterrupted)


def test_metrics_are_written_as_training_goes_and_walkers_return(tmp_path, pool, monkeypatch):
    last, returned = {}, []

    def action(step, walkers, outcome):
        assert len(rows_of(tmp_path)) == step
        tag = outcome.rows[0]["system"]
        if tag in last:
            returned.append(tag)
            np.testing.assert_equal(walkers[0], last[tag])
        last[tag] = outcome.walkers[0]

    during_steps(monkeypatch, action)
    train_in(tmp_path, pool, steps=12)
    assert len(returned) == 7


@pytest.mark.parametrize("part", ["step-*/optimizer-0.eqx", "walkers/*", "metrics/*"])
def test_a_damaged_newest_checkpoint_costs_only_time(tmp_path, pool, uninterrupted, caplog, part):
    shutil.copytree(uninterrupted, tmp_path, dirs_exist_ok=True)
    os.truncate(max((tmp_path / "state").glob(part)), 100)
    assert results(train_in(tmp_path, pool)) == results(uninterrupted)
    assert "Going back to the checkpoint of step 18" in caplog.text


@pytest.mark.slow
def test_a_disk_that_fills_at_any_write_loses_nothing(tmp_path, pool, monkeypatch):
    expected, real = results(train_in(tmp_path / "whole", pool, steps=4)), os.fsync
    for room in range(0, 33, 3):
        writes = iter(range(room))

        def fsync(descriptor, writes=writes):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            real(descriptor)

        with monkeypatch.context() as patch, pytest.raises(HzlibError, match="Free some space"):
            patch.setattr(os, "fsync", fsync)
            train_in(tmp_path / str(room), pool, steps=4)
        assert results(train_in(tmp_path / str(room), pool, steps=4)) == expected


def test_sigterm_gives_up_the_step_under_way_and_saves(tmp_path, pool, uninterrupted, monkeypatch):
    before = signal.getsignal(signal.SIGTERM)
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        during_steps(patch, lambda step, *_: step == 7 and signal.raise_signal(signal.SIGTERM))
        train_in(tmp_path, pool)
    signal.signal(signal.SIGTERM, before)
    assert stop.value.code == 143
    assert (tmp_path / "state/step-000000007/manifest.json").exists()
    assert not (tmp_path / "model.eqx").exists()
    assert results(train_in(tmp_path, pool)) == results(uninterrupted)


def test_a_step_that_is_not_finite_is_skipped_and_logged(tmp_path, pool, monkeypatch, caplog):
    before = weights(train_in(tmp_path, pool, steps=2))
    spoil(monkeypatch, {2, 3, 4, 5, 7})
    np.testing.assert_array_equal(weights(train_in(tmp_path, pool, steps=6)), before)
    assert np.isfinite(weights(train_in(tmp_path, pool, steps=9))).all()
    assert "".join(row["skipped"] for row in rows_of(tmp_path)) == "001111010"
    assert "Step 7" in caplog.text


def test_five_skips_in_a_row_stop_the_run_even_across_a_resume(tmp_path, pool, monkeypatch):
    spoil(monkeypatch, range(1, 99))
    train_in(tmp_path, pool, steps=4)
    with pytest.raises(HzlibError, match="step 6: 5 steps in a row.*learning_rate"):
        train_in(tmp_path, pool)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": MODEL.model_copy(update={"width": 12})}, "model.width was 8 and is now 12"),
        ({"optimizer": {"name": "adamw"}}, "optimizer.name was muon and is now adamw"),
        ({"sampler": SAMPLER.model_copy(update={"walkers": 3})}, r"walkers was \d+ and is now 3"),
        ({"batch": 2}, "train.batch was 1 and is now 2"),
        ({}, "pool.systems was 5 and is now 6"),
    ],
)
def test_a_change_is_named_and_the_run_is_kept(tmp_path, pool, uninterrupted, change, message):
    folder = shutil.copytree(uninterrupted, tmp_path / "run")
    with pytest.raises(HzlibError, match=message):
        train_in(folder, pool if change else make_pool(tmp_path / "pool", size=6), **change)
    assert results(train_in(folder, pool)) == results(uninterrupted)


def test_init_takes_only_the_weights(tmp_path, pool, uninterrupted):
    checkpoint = uninterrupted / "state/step-000000020"
    save_model(starting_model(MODEL, str(checkpoint), 5), tmp_path / "model.eqx")
    assert (tmp_path / "model.eqx").read_bytes() == results(uninterrupted)[0]
    still = {"name": "sgd", "learning_rate": 1e-30}
    train_in(tmp_path, pool, steps=1, init=str(checkpoint / "model.eqx"), optimizer=still)
    np.testing.assert_allclose(weights(tmp_path), weights(uninterrupted), atol=1e-20)
    assert [row["step"] for row in rows_of(tmp_path)] == ["0"]


def burnt_in(folder, pool, value):
    """A burn-in folder whose every number is `value`."""
    shape = ToyStepper(
        router=ROUTER, sampler=SAMPLER, estimator="vmc", bond_dimension=2, seed=0
    ).walker_shape
    for shard in pool.glob("*.h5"):
        systems = read_shard(shard)
        walkers = ({"quaternions": np.full(shape(one), value, np.float32)} for one in systems)
        write_burn_in(folder / shard.name, zip(systems, walkers, strict=True))
    return folder


def test_first_visits_start_from_the_burn_in_or_from_another_campaigns(tmp_path, pool, monkeypatch):
    own, other = burnt_in(tmp_path / "own", pool, 1), burnt_in(tmp_path / "other", pool, 2)
    given = []
    during_steps(monkeypatch, lambda _, walkers, __: given.append(walkers[0]["quaternions"]))
    train_in(tmp_path / "first", pool, steps=6, burn_in=own)
    train_in(tmp_path / "second", pool, steps=2, burn_in=own, reuse_mcmc=str(other))
    starts = [one.max() if one.min() == one.max() else None for one in given]
    assert starts == [1, 1, 1, 1, 1, None, 2, 2]

    fewer = SAMPLER.model_copy(update={"walkers": 3})
    with pytest.raises(HzlibError, match=r"sampler.walkers is \d+ there but 3 here"):
        train_in(tmp_path / "fewer", pool, sampler=fewer, reuse_mcmc=str(other))


def test_a_run_in_a_new_folder_names_what_differs_from_the_last(tmp_path, pool, caplog):
    train_in(tmp_path / "first", pool, steps=1)
    shutil.copytree(tmp_path / "first/state", tmp_path / "second/earlier")
    train_in(tmp_path / "second", pool, steps=1, batch=2)
    assert "starts from step 0: train.batch was 1 and is now 2" in caplog.text
    assert "earlier, at step 1" in caplog.text


def test_a_setting_of_another_optimiser_is_reported_and_changes_nothing(
    tmp_path, pool, uninterrupted, caplog
):
    train_in(tmp_path, pool, steps=10)
    train_in(tmp_path, pool, optimizer={"name": "muon", "damping": 7})
    assert "train.optimizer.damping is ignored: muon does not use it" in caplog.text
    assert results(tmp_path) == results(uninterrupted)


def test_a_schedule_far_shorter_than_the_run_is_reported(tmp_path, pool, caplog):
    train_in(tmp_path, pool, steps=4, optimizer={"decay_steps": 2})
    assert "floor" not in caplog.text
    train_in(tmp_path, pool, steps=5, optimizer={"decay_steps": 2})
    assert "The rate reaches its floor at step 2 of 5" in caplog.text


@pytest.mark.slow
def test_bfloat16_resumes_from_its_master_copy_bit_for_bit(tmp_path, pool):
    settings = {"optimizer": {"name": "adan", "parameter_type": "bfloat16"}, "devices": 3}
    whole = train_in(tmp_path / "whole", pool, batch=2, **settings)
    train_in(tmp_path / "halves", pool, steps=10, batch=2, **settings)
    assert results(train_in(tmp_path / "halves", pool, batch=2, **settings)) == results(whole)


def test_systems_drawn_on_the_fly_park_no_walkers(tmp_path):
    pool = make_pool(tmp_path / "pool", on_the_fly=True)
    whole = train_in(tmp_path / "whole", pool, steps=6)
    train_in(tmp_path / "halves", pool, steps=3)
    assert results(train_in(tmp_path / "halves", pool, steps=6)) == results(whole)
    assert len({row["system"] for row in rows_of(whole)}) == 6
    assert not list((whole / "state").glob("walkers/*"))


def test_a_tag_stays_text_in_the_metrics_through_a_resume(tmp_path):
    system = dataclasses.replace(random_system(3, np.random.default_rng(0)), tag='=1+1,"é"')
    write_pool(tmp_path / "pool", PoolSettings(size=0), seed=0, included=[system])
    for steps in 1, 2:
        train_in(tmp_path, tmp_path / "pool", steps=steps)
    assert [row["system"] for row in rows_of(tmp_path)] == ["'" + system.tag] * 2


def test_slurms_environment_gives_the_first_node_and_a_port_of_the_step(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert slurm_launch({"SLURM_NTASKS": "2", "SLURM_PROCID": "0"}) is None
    step = {"SLURM_STEP_NUM_TASKS": "3", "SLURM_PROCID": "2", "SLURM_JOB_ID": "10"}
    nodes = {"SLURM_STEP_NODELIST": "gpu[03-05,09]-ib,big1", "SLURM_STEP_ID": "1"}
    assert slurm_launch(step | nodes) == ("gpu03-ib:20161", 3, 2)


def test_more_devices_than_there_are_is_refused():
    assert start_devices(None).size == 8
    with pytest.raises(HzlibError, match="train.devices is 9, but only 8 cpu devices"):
        start_devices(9)
