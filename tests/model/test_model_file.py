from pathlib import Path

import jax
import numpy as np
import pytest

from hzlib.errors import HzlibError
from hzlib.model.emit import model_states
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
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(tmp_path, damage, message):
    (tmp_path / "model.eqx").write_bytes(damage(SAMPLE.read_bytes()))
    with pytest.raises(HzlibError, match=f"model.eqx: .*{message}"):
        load_model(tmp_path / "model.eqx")


def test_weights_that_are_not_finite_are_refused(tmp_path):
    network = tiny_network()
    network.router.cost.bias[0] = np.nan
    save_model(network, tmp_path / "model.eqx")
    with pytest.raises(HzlibError, match="model.eqx: some weights are not finite"):
        load_model(tmp_path / "model.eqx")


def test_starting_from_another_architecture_names_the_difference():
    with pytest.raises(HzlibError, match="model.layers is 1 there but 3 here"):
        starting_model(MODEL.model_copy(update={"layers": 3}), str(SAMPLE), 0)
