"""Folders that format 1 wrote go on where they were."""

import csv
import json
import shutil

import pytest

from hzlib.campaign.plan import make_plan
from hzlib.cli.app import main
from hzlib.config.campaign import Campaign
from hzlib.config.reading import read_campaign
from hzlib.config.refinement import FinetuneSettings
from hzlib.solver.resuming import earlier_state
from hzlib.store.refinements import Lineages
from hzlib.systems.load import load_systems
from tests.campaign.site import ROOT, Site

SAMPLE = ROOT / "tests" / "samples" / "campaign-folder-1"


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "clone", batches=1, finetune={"max_sweeps": None})
    shutil.copytree(SAMPLE, site.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    # Git keeps no times, so the files are given the order in which they were made.
    for pattern in "pool/*.h5", "pool/manifest.json", "burn_in/*", "train/model.eqx":
        for path in site.outdir.glob(pattern):
            path.touch()
    return site


def test_the_pool_and_the_training_are_not_redone(site):
    assert set(site.would_run()) == {"load_systems", "finetune", "evaluate", "report"}


@pytest.mark.slow
def test_training_goes_on_from_its_checkpoint(site):
    before = site.table("train/metrics.csv")
    site.configure(train={"steps": 8})
    site.run()
    assert site.training_history() == [[], [6]]
    assert site.table("train/metrics.csv")[:6] == before
    assert [float(row["energy"]) for row in site.table("report/summary.csv")] == pytest.approx(
        [-2, -0.75]
    )
    assert "Nothing to be done" in site.run("--dry-run")


def test_a_refined_state_is_the_start_of_the_next_refinement(site):
    (ring,), settings = load_systems(["chain:4,periodic"]), FinetuneSettings()
    saved = Lineages.opened(site.outdir / "finetune" / "stages", "weights", 0, settings)(ring, ring)
    assert earlier_state(saved, settings).energy == pytest.approx(-2)


def test_the_rows_of_an_earlier_solve_stay_and_are_not_doubled(site, capsys):
    out = site.folder / "solved"
    with pytest.raises(SystemExit) as ending:
        main(["solve", "chain:2", "chain:4,periodic", "--out", str(out), "--json"])
    assert ending.value.code == 0
    assert json.loads(capsys.readouterr().out.splitlines()[1])["converged"]
    with (out / "report" / "summary.csv").open(encoding="utf-8") as file:
        energies = {row["tag"]: float(row["energy"]) for row in csv.DictReader(file)}
        assert file.seek(0) == 0 and len(file.readlines()) == 4
    assert energies == pytest.approx(
        {"chain_6": -2.4935771339, "chain_4_periodic": -2, "chain_2": -0.75}
    )


@pytest.mark.parametrize(("named", "steps"), [(False, 400), (True, 100)])
def test_a_run_of_the_earlier_default_length_is_not_redone_shorter(tmp_path, named, steps):
    campaign = Campaign(outdir=str(tmp_path), train={"steps": 100})
    plan = make_plan(campaign)
    (plan.files.training_state(plan.trajectory) / "step-000000400").mkdir(parents=True)
    assert make_plan(campaign, steps_named=named).campaign.train.steps == steps


def test_the_default_campaign_keeps_the_key_of_its_training_run():
    plan = make_plan(read_campaign(ROOT / "config" / "config.yaml"), [ROOT])
    assert plan.trajectory == "809f73d292789f5e"
