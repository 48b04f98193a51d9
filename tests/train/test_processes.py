"""Training in real processes: killed, terminated, out of space, and several on loopback."""

import shutil
import signal
import socket

import numpy as np
import pytest

from tests.train.trainer import energies, finish, results, spawn, train_in, weights

pytestmark = pytest.mark.slow
REAL = {"real": True, "optimizer": {"name": "kfac"}}


def spawn_two(folder, pool, fates=(None, None), **changes):
    """Two processes with one device each, with the environment that srun would give them."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    shared = {"SLURM_STEP_NUM_TASKS": "2", "JAX_COORDINATOR_ADDRESS": address}
    environments = (shared | {"SLURM_PROCID": str(rank)} for rank in range(2))
    return [
        spawn(folder, pool, fate=fate, environment=environment, devices=2, **changes)
        for fate, environment in zip(fates, environments, strict=True)
    ]


def parked_walkers(folder):
    """Each system's newest walkers, as rows."""
    newest = {}
    for path in sorted((folder / "state/walkers").iterdir()):
        newest |= {name: x for name, x in np.load(path).items() if name.endswith("quaternions")}
    return {name: x.reshape(-1, 4 * x.shape[-2]) for name, x in newest.items()}


def test_twenty_kills_each_resume_to_the_uninterrupted_run(tmp_path, pool, uninterrupted):
    rng, torn, victim = np.random.default_rng(4), 0, tmp_path / "victim"
    for turn in range(20):
        # Each victim goes on from the wreck of the last, until the end comes too near.
        if any((victim / "state").glob("step-00000001[2-9]")):
            shutil.rmtree(victim)
        fate = "kill" if turn % 3 else "kill soon", int(rng.integers(1, 75))
        ((status, output),) = finish(spawn(victim, pool, fate=fate))
        assert status == -signal.SIGKILL, output
        places = (victim / "state").glob("step-*")
        torn += any(not (place / "manifest.json").exists() for place in places)
        resumed = train_in(shutil.copytree(victim, tmp_path / str(turn)), pool)
        assert results(resumed) == results(uninterrupted)
    assert torn >= 3


@pytest.mark.parametrize(
    ("fate", "status", "message"),
    [
        (("full disk", "step-000000006"), 2, "Free some space"),
        (("terminate twice", "step-000000006"), 143, "Stopped by SIGTERM and saved at step 6"),
    ],
)
def test_a_run_stopped_within_a_save_resumes(tmp_path, pool, uninterrupted, fate, status, message):
    ((found, output),) = finish(spawn(tmp_path, pool, fate=fate))
    assert (found, message in output, "Traceback" in output) == (status, True, False), output
    assert results(train_in(tmp_path, pool)) == results(uninterrupted)


@pytest.fixture(scope="module")
def on_four(tmp_path_factory, pool):
    """Ten steps of the real thing: sampled energies, KFAC, four devices."""
    return train_in(tmp_path_factory.mktemp("four"), pool, steps=10, devices=4, **REAL)


def test_ten_and_ten_real_steps_on_4_devices_equal_twenty(tmp_path, pool, on_four):
    halves = train_in(shutil.copytree(on_four, tmp_path / "halves"), pool, devices=4, **REAL)
    assert results(halves) == results(train_in(tmp_path / "whole", pool, devices=4, **REAL))


def test_saved_on_4_devices_goes_on_on_2_or_in_2_processes(tmp_path, pool, on_four):
    four, two, team = (shutil.copytree(on_four, tmp_path / name) for name in ("4", "2", "team"))
    train_in(four, pool, steps=11, devices=4, **REAL)
    train_in(two, pool, steps=11, devices=2, **REAL)
    endings = finish(*spawn_two(team, pool, steps=11, **REAL))
    assert [status for status, _ in endings] == [0, 0], endings

    before = weights(on_four)
    expected = weights(four) - before
    for folder in two, team:
        assert np.linalg.norm(weights(folder) - before - expected) < 1e-3 * np.linalg.norm(expected)
        np.testing.assert_allclose(energies(folder), energies(four), rtol=1e-4)
        walkers = parked_walkers(folder)
        assert len(walkers) == 5
        for system, rows in walkers.items():
            assert len(np.unique(rows, axis=0)) == len(rows)
            np.testing.assert_allclose(rows, parked_walkers(four)[system], atol=1e-3)


def test_two_processes_stop_together_and_touch_only_their_own_shares(tmp_path, pool):
    # SIGTERM to process 1 alone, as it saves step 9, stops both after step 10.
    fates = None, ("terminate twice", "step-000000009")
    endings = finish(*spawn_two(tmp_path / "halves", pool, fates))
    assert [status for status, _ in endings] == [143, 143], endings
    assert (tmp_path / "halves/state/step-000000010/optimizer-1.eqx").exists()

    # This also meets whatever the first pair left in the compilation cache.
    endings = finish(*spawn_two(tmp_path / "halves", pool))
    for rank, (status, output) in enumerate(endings):
        opened = output.partition("opened:")[2].split()
        assert status == 0 and f"optimizer-{rank}.eqx" in opened, output
        others = f"optimizer-{1 - rank}.eqx", f"{1 - rank}of2.npz"
        assert not any(file.endswith(others) for file in opened)
    # The two pieces of a sum are added in the same order as by two devices in one process.
    assert results(tmp_path / "halves") == results(train_in(tmp_path / "whole", pool, devices=2))


def test_a_save_that_one_of_two_processes_did_not_finish_does_not_count(tmp_path, pool):
    survivor, victim = spawn_two(tmp_path / "victim", pool, (None, ("kill", "step-000000009")))
    try:
        ((status, output),) = finish(victim)
    finally:
        survivor.kill()  # as srun does; alone, it would wait for JAX's heartbeat to time out
        finish(survivor)
    assert status == -signal.SIGKILL, output
    assert not (tmp_path / "victim/state/step-000000009/manifest.json").exists()
    resumed, whole = (train_in(tmp_path / name, pool, devices=2) for name in ("victim", "whole"))
    assert results(resumed) == results(whole)
