"""Checkpoints of an optimiser's state: resharding, damage, mismatches and the stored format."""

import json
import shutil
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hzlib.errors import HzlibError
from hzlib.store.checkpoint import Checkpoints
from hzlib.store.digests import digest
from hzlib.store.metrics import MetricsLog
from hzlib.store.parking import Parking
from hzlib.train.processes import ProcessGroup
from tests.optim.problem import draw, flat, run, start
from tests.optim.test_lbfgs import descend
from tests.optim.test_updates import SETTINGS

SAMPLE = Path(__file__).parents[1] / "samples" / "checkpoint-1"


def save(folder, step, state, identity=None, rest=dict):
    checkpoints = Checkpoints(folder, ProcessGroup(), identity or {})
    checkpoints.save(step, {}, lambda path: path.write_text("weights"), state, rest)
    return checkpoints


def resharded(folder, state, parameters, devices, **settings):
    optimizer, parameters, _ = start(devices, jax.device_get(parameters), **settings)
    checkpoints = save(folder, 1, state)
    return (
        optimizer,
        parameters,
        checkpoints.optimizer_state(checkpoints.newest(), optimizer.template),
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adan", "amsgrad", "rmsprop", "muon", "kfac"])
def test_a_state_saved_on_8_devices_goes_on_on_3_and_then_on_2(tmp_path, name):
    settings = SETTINGS | {"name": name}
    optimizer, parameters, state = start(8, **settings)
    parameters, state = run(optimizer, parameters, state, [1, 2])
    expected, _ = run(optimizer, parameters, state, [3, 4])
    for step, devices in (3, 3), (4, 2):
        loaded = resharded(tmp_path / str(step), state, parameters, devices, **settings)
        parameters, state = run(*loaded, [step])
    assert state.count == 4
    np.testing.assert_allclose(flat(parameters), flat(expected), atol=1e-5)


@pytest.mark.slow
def test_the_history_of_lbfgs_is_repartitioned(tmp_path):
    optimizer, parameters, state = start(8, name="lbfgs", history=3)
    _, parameters, state = descend(optimizer, parameters, state, 4)
    expected, *_ = descend(optimizer, parameters, state, 2)
    path, *_ = descend(*resharded(tmp_path, state, parameters, 3, name="lbfgs", history=3), 2)
    np.testing.assert_allclose(path, expected, atol=1e-5)


def test_a_master_copy_and_an_absent_momentum_survive(tmp_path):
    rounded = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), draw(0))
    parameters, state = run(*start(2, rounded, name="sgd", momentum=0), [1])
    *_, loaded = resharded(tmp_path, state, parameters, 3, name="sgd", momentum=0)
    assert jax.tree.structure(loaded) == jax.tree.structure(state)
    np.testing.assert_array_equal(loaded.buffers.master[:157], state.buffers.master[:157])
    assert np.any(loaded.buffers.master[:157] != flat(parameters))


def test_equinox_alone_reads_the_optimisers_state_of_one_process(tmp_path):
    optimizer, parameters, start_state = start(2, name="adam")
    _, state = run(optimizer, parameters, start_state, [1])
    save(tmp_path, 1, state)
    loaded = eqx.tree_deserialise_leaves(tmp_path / "step-000000001/optimizer-0.eqx", start_state)
    assert loaded.count == 1
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(one)) for one in (loaded, state)))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("file", ["manifest.json", "model.eqx", "optimizer-0.eqx"])
@pytest.mark.parametrize("harm", [flip_a_bit, Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, caplog, file, harm):
    for step in 1, 2, 3:
        checkpoints = save(tmp_path, step, {"x": jnp.full(5, step)})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["step-000000002", "step-000000003"]
    harm(tmp_path / "step-000000003" / file)
    assert checkpoints.newest().step == 2
    assert "step-000000003 is damaged" in caplog.text and file in caplog.text

    harm(tmp_path / "step-000000002" / file)
    with pytest.raises(HzlibError, match="No checkpoint can be resumed"):
        checkpoints.newest()


def test_a_changed_optimiser_or_parameter_is_named(tmp_path):
    optimizer, _, state = start(1, name="adam")
    save(tmp_path, 1, state, optimizer.record())
    wider = draw(0) | {"table": np.zeros((5, 4), np.float32)}
    changed = start(1, wider, name="adam", learning_rate=0.5)[0].record()
    with pytest.raises(HzlibError) as refusal:
        Checkpoints(tmp_path, ProcessGroup(), changed).newest()
    assert "and is now 0.5" in str(refusal.value)
    assert "table was other float32[5, 3] and is now other float32[5, 4]" in str(refusal.value)


def test_a_later_format_is_refused_and_not_taken_for_damage(tmp_path):
    save(tmp_path, 1, {})
    checkpoints = save(tmp_path, 2, {})
    later = {"format": "hzlib checkpoint", "version": 3, "checksum": digest(3, {})}
    (tmp_path / "step-000000002" / "manifest.json").write_text(json.dumps(later))
    with pytest.raises(HzlibError, match="format version 3"):
        checkpoints.newest()


def test_a_checkpoint_of_format_1_still_opens(tmp_path):
    """Adam's state after a gradient of 1 on 3 devices, with a walker file and a row of metrics."""
    folder = shutil.copytree(SAMPLE, tmp_path / "state")
    checkpoints = Checkpoints(folder, ProcessGroup(), {"seed": 7})
    found = checkpoints.newest()
    state = checkpoints.optimizer_state(found, start(2, name="adam")[0].template)
    assert (found.step, state.count) == (1, 1)
    np.testing.assert_allclose(state.buffers.moments[0].mu, [0.1] * 157 + [0], rtol=1e-6)
    parking = Parking(folder, ProcessGroup(), found.step, found.files)
    assert parking.get(5)["quaternions"].tolist() == [1, 0, 0, 0]
    parking.close()
    MetricsLog(tmp_path / "metrics.csv", folder, found.files)
    assert (tmp_path / "metrics.csv").read_text().splitlines()[1] == "0,ring,-2.0,,,"
