"""Whole campaigns that fail, are killed, or grow."""

import json
import os
import signal

import pytest

from tests.campaign.site import ROOT, Site, jobs_in, untimed

pytestmark = pytest.mark.slow
EDGE_CASES = ROOT.parent / "shared" / "systems" / "edge_cases.jsonl"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("campaign") / "clone", batches=1)
    site.run("train")
    return site


@pytest.fixture
def site(trained, tmp_path):
    return trained.copy(tmp_path / "clone")


@pytest.mark.skipif(not EDGE_CASES.exists(), reason="edge_cases.jsonl is not beside the checkout")
def test_the_edge_cases_go_through_a_campaign(site):
    site.configure(systems=[str(EDGE_CASES)], finetune={"max_sweeps": None})
    site.run()
    cases = [json.loads(line) for line in EDGE_CASES.read_text().splitlines()]
    for row, case in zip(site.table("report/summary.csv"), cases, strict=True):
        exact = case["reference"]["energy"]
        assert row["tag"] == case["tag"]
        assert float(row["energy"]) == pytest.approx(exact, rel=1e-7)
        assert float(row["mc_energy"]) == pytest.approx(exact, rel=1e-3)
        assert float(row["model_energy"]) >= exact - 1e-9 * abs(exact)


def test_a_failed_system_gets_a_row_and_is_alone_tried_again(site):
    # Three spins have no state with S_z = 0.
    site.configure(finetune={"sz": 0})
    assert "2 of the systems failed" in site.run(fails=True)
    ring, _, chain = site.table("report/summary.csv")
    assert float(ring["energy"]) == pytest.approx(-2) and not ring["error"]
    assert (chain["energy"], chain["converged"]) == ("", "False")
    assert "3 spins have no state with sz = 0" in chain["error"]
    assert "2 systems to do, 1 done before" in site.run(fails=True)


def test_a_larger_pool_burns_in_only_its_new_shards(site):
    site.configure(pool={"size": 8})
    site.run("burn_in")
    assert "2 shards to do, 3 done before" in site.log("burn_in-0")


def test_more_steps_go_on_from_the_checkpoint_even_after_a_kill_and_ctrl_c(site):
    site.configure(train={"steps": 200, "checkpoint_every": 50})
    process = site.start("train")
    trainer = site.hold_trainer(process, after_step=60)
    assert "is in use by process" in site.run("train", fails=True)
    process.kill()
    os.kill(trainer, signal.SIGKILL)
    process.wait()
    (site.outdir / "train" / "metrics.csv").unlink()
    process = site.start("train")
    trainer = site.hold_trainer(process, after_step=70)
    os.kill(trainer, signal.SIGINT)
    os.kill(trainer, signal.SIGCONT)
    assert jobs_in(site.finish(process, fails=True)) == {"train": 1}
    site.run("train")
    resumed = (site.outdir / "train" / "model.eqx").read_bytes(), site.table("train/metrics.csv")

    assert "The earlier run is kept" in site.run("train", "--forcerun", "train")
    (interrupted,), starts = site.training_history()
    assert interrupted > 70 and starts == [0, 6, starts[2], interrupted, 0] and starts[2] >= 50
    assert resumed[0] == (site.outdir / "train" / "model.eqx").read_bytes()
    assert untimed(resumed[1]) == untimed(site.table("train/metrics.csv"))
