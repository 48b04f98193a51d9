"""Training from the pretrained model never leaves it worse on its pool."""

import logging

import pytest

from hzlib.config.training import ModelSettings, TrainSettings
from hzlib.model.weights import PRETRAINED
from hzlib.store.metrics import read_outcome
from hzlib.store.models import load_model
from hzlib.store.pool_reader import PoolReader
from hzlib.train.comparison import energy_change
from tests.train.trainer import make_pool, train_in

ADAPTING = {"model": ModelSettings(), "init": "pretrained", "steps": 3}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return make_pool(tmp_path_factory.mktemp("pool"), min_sites=12, max_sites=14)


def test_weights_that_training_has_spoilt_are_not_the_result(tmp_path, pool, caplog):
    # The toy step's gradient is noise.
    optimizer = {"name": "adam", "learning_rate": 0.3, "warmup_steps": 0}
    with caplog.at_level(logging.WARNING):
        train_in(tmp_path, pool, optimizer=optimizer, **ADAPTING)
    assert (tmp_path / "model.eqx").read_bytes() == PRETRAINED.read_bytes()
    assert "keeps the pretrained weights" in caplog.text
    verdict = read_outcome(tmp_path / "metrics.csv")
    assert (verdict.init, verdict.steps, verdict.systems) == ("pretrained", 3, 5)
    assert verdict.change > 0.002 and not verdict.kept
    spoilt = load_model(tmp_path.parent / verdict.checkpoint)
    with PoolReader(pool, 0, 1) as reader:
        assert energy_change(spoilt, load_model(PRETRAINED), reader)[1] < -0.002


def test_weights_that_are_better_are_the_result(tmp_path, pool, monkeypatch):
    monkeypatch.setattr("hzlib.train.trainer.energy_change", lambda *_: (5, -0.01))
    train_in(tmp_path, pool, **ADAPTING)
    last = max((tmp_path / "state").glob("step-*")) / "model.eqx"
    assert (tmp_path / "model.eqx").read_bytes() == last.read_bytes() != PRETRAINED.read_bytes()
    assert read_outcome(tmp_path / "metrics.csv").kept
    (tmp_path / "metrics.csv").write_text("step")
    assert read_outcome(tmp_path / "metrics.csv") is None


def test_the_default_rate_is_lower_from_the_pretrained_model_and_a_chosen_one_stands():
    def rate(**settings):
        return TrainSettings(**settings).optimizer_for_start.resolved()["learning_rate"]

    assert rate() < rate(init="random") / 5
    assert rate(optimizer={"learning_rate": 0.02}) == 0.02
