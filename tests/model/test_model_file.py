import re
import shutil
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

from hzlib.errors import HzlibError
from hzlib.model.emit import model_states
from hzlib.model.weights import PRETRAINED, read_weights
from hzlib.store.models import load_model, save_model, starting_model
from tests.dense import dense_energy, random_system
from tests.train.tiny import MODEL, tiny_network

SAMPLE = Path(__file__).parents[1] / "samples" / "model-1.eqx"


def test_a_saved_model_loads_without_a_template(tmp_path):
    network = tiny_network(1)
    save_model(network, tmp_path / "model.eqx")
    loaded = load_model(tmp_path / "model.eqx")
    assert loaded.settings == MODEL
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(one)) for one in (loaded, network)))


def test_the_manuals_lines_load_a_model_with_equinox_alone(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "model.md").read_text()
    (lines,) = re.findall(r"```python\n(import json\n.*?)```", manual, re.DOTALL)
    (tmp_path / "results/train").mkdir(parents=True)
    shutil.copy(PRETRAINED, tmp_path / "results/train/model.eqx")
    monkeypatch.chdir(tmp_path)
    exec(lines, names := {})
    network = names["network"]
    assert isinstance(network, eqx.Module) and isinstance(network.trunk.layers[0].mix, eqx.Module)
    save_model(network, tmp_path / "again.eqx")
    assert (tmp_path / "again.eqx").read_bytes() == PRETRAINED.read_bytes()


def test_numpy_alone_reads_each_array_into_the_same_place_and_emits_the_same_state():
    network, weights = load_model(PRETRAINED), read_weights(PRETRAINED)
    for path, array in jax.tree.leaves_with_path(network):
        part = weights
        for key in path:
            part = getattr(part, key.name) if hasattr(key, "name") else part[key.idx]
        np.testing.assert_array_equal(part, array)
    system = random_system(11, np.random.default_rng(0))
    by_equinox, by_numpy = (model_states(one, [system])[0].energy for one in (network, weights))
    assert by_equinox == by_numpy


def test_the_sample_of_format_1_still_emits_the_state_that_it_did_when_saved():
    system = random_system(4, np.random.default_rng(0), density=1)
    energy = dense_energy(system, model_states(load_model(SAMPLE), [system], 2)[0].tree)
    assert energy == pytest.approx(-4.99775, abs=1e-4)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "fail their checksum"),
        (lambda data: b"", "not an hzlib model"),
        (lambda data: b"[1]\n", "not an hzlib model"),
        (lambda data: data.partition(b"\n")[2], "not an hzlib model"),
        (lambda data: data.replace(b'"version": 1', b'"version": 2'), "Upgrade hzlib"),
        (lambda data: data.replace(b'"width": 8', b'"width": 12'), "do not fit the architecture"),
        (lambda data: data.replace(b'"layers": 1', b'"layers": 2'), "do not fit the architecture"),
    ],
)
@pytest.mark.parametrize("read", [load_model, read_weights])
def test_a_damaged_model_is_refused_with_the_cause(tmp_path, read, damage, message):
    (tmp_path / "model.eqx").write_bytes(damage(SAMPLE.read_bytes()))
    with pytest.raises(HzlibError, match=f"model.eqx: .*{message}"):
        read(tmp_path / "model.eqx")


def test_weights_that_are_not_finite_are_refused(tmp_path):
    network = tiny_network()
    network.router.cost.bias[0] = np.nan
    save_model(network, tmp_path / "model.eqx")
    with pytest.raises(HzlibError, match="model.eqx: some weights are not finite"):
        load_model(tmp_path / "model.eqx")


def test_starting_from_another_architecture_names_the_difference():
    with pytest.raises(HzlibError, match="model.layers is 1 there but 3 here"):
        starting_model(MODEL.model_copy(update={"layers": 3}), str(SAMPLE), 0)
