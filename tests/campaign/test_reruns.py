"""One tiny campaign is run; each test changes a copy of it and asks what would run again."""

import json
import os
import time

import h5py
import pytest

from hzlib.store.records import read_record
from tests.campaign.site import AWKWARD_TAG, CHAIN, TRIANGLE, Site

pytestmark = pytest.mark.slow
FROM_EVALUATE = {"evaluate": 2, "report": 1}
FROM_FINETUNE = FROM_EVALUATE | {"finetune": 2}
FROM_TRAIN = FROM_FINETUNE | {"train": 1}
FROM_POOL = FROM_TRAIN | {"pool": 1, "burn_in": 2}
FAULTY_EVALUATE = """
def evaluate(system, *arguments, sound=evaluate, **options):
    if system.tag == "chain":
        raise RuntimeError("a fault")
    return sound(system, *arguments, **options)
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("campaign") / "a clone", outdir="out $(touch injected)")
    site.run()
    return site


@pytest.fixture
def site(finished, tmp_path):
    return finished.copy(tmp_path / "moved")


def test_the_summary_has_the_exact_energies(finished):
    rows = finished.table("report/summary.csv")
    assert [row["tag"] for row in rows] == ["ring", AWKWARD_TAG, "chain"]
    for row, exact in zip(rows, [-2, -0.75, -1], strict=True):
        assert float(row["energy"]) == pytest.approx(exact, abs=1e-8)
        assert float(row["reference_energy"]) == pytest.approx(exact, abs=1e-8)
        assert float(row["mc_energy"]) == pytest.approx(exact, abs=1e-4)
        assert float(row["model_energy"]) >= exact - 1e-9


def test_the_results_file_has_the_rows_and_the_settings(finished):
    with h5py.File(finished.outdir / "report" / "results.h5") as file:
        assert json.loads(file.attrs["config"])["train"]["steps"] == 6
        assert file["systems/00001"].attrs["tag"] == AWKWARD_TAG
        assert file["systems/00002"].attrs["energy"] == pytest.approx(-1)


def test_training_visits_the_pool_and_the_included_system_only(finished):
    rows = finished.table("train/metrics.csv")
    assert [int(row["step"]) for row in rows] == list(range(6))
    assert {row["system"].rpartition("-")[2] for row in rows} == {*"01234", "chain"}


def test_the_batches_share_the_work(finished):
    shards = [
        set(read_record(finished.outdir / f"burn_in/batch-{k}.json", "burn-in batch", 1)["shards"])
        for k in (0, 1)
    ]
    assert list(map(len, shards)) == [2, 2] and shards[0].isdisjoint(shards[1])
    assert "2 systems to do" in finished.log("finetune-0")
    assert "1 systems to do" in finished.log("finetune-1")


def test_paths_and_tags_are_never_run_as_commands(finished):
    assert finished.outdir.is_dir() and not list(finished.folder.rglob("injected"))


def test_a_comment_or_a_touched_input_reruns_nothing(site):
    with (site.folder / "mine.yaml").open("a") as file:
        file.write("# a comment\n")
    later = time.time() + 60
    for name in "systems.json", "included.json", "config/config.yaml", "hzlib/dmrg/sweep.py":
        os.utime(site.folder / name, (later, later))
    assert "Nothing to be done" in site.run("--dry-run")


def test_slurm_resources_and_devices_rerun_nothing(site):
    cluster = {"gpus": 4, "nodes": 2, "partition": "long", "train": {"memory_mb": 9, "cpus": 9}}
    site.configure(cluster=cluster, train={"devices": 8})
    assert "Nothing to be done" in site.run("--dry-run", "--profile", "slurm")


@pytest.mark.parametrize(
    ("change", "jobs"),
    [
        ({"evaluate": {"samples": 512}}, FROM_EVALUATE),
        ({"finetune": {"max_bond": 2}}, FROM_FINETUNE),
        ({"train": {"steps": 8}}, FROM_TRAIN),
        ({"train": {"optimizer": {"name": "sgd"}}}, FROM_TRAIN),
        ({"burn_in": {"steps": 3}}, FROM_TRAIN | {"burn_in": 2}),
        # The last shard is filled up, and one is added; two are full already.
        ({"pool": {"size": 8}}, FROM_POOL | {"pool_shard": 2}),
        ({"train": {"steps": 0}}, FROM_FINETUNE | {"initial_model": 1}),
    ],
    ids=json.dumps,
)
def test_a_setting_reruns_its_own_stage_and_those_after(site, change, jobs):
    site.configure(**change)
    assert site.would_run() == jobs


def test_one_more_system_is_the_only_one_refined(site):
    before = site.table("report/summary.csv")
    site.write("systems.json", [TRIANGLE, CHAIN, CHAIN | {"tag": "new", "field": 2}])
    assert site.would_run() == FROM_FINETUNE | {"load_systems": 1}
    site.run()
    *kept, new = site.table("report/summary.csv")
    assert kept == before  # the column `seconds` too
    assert float(new["energy"]) == pytest.approx(-2.5)
    assert len(list(site.outdir.glob("finetune/states/*"))) == 4


def test_a_change_of_code_reruns_the_rules_that_run_it(site):
    site.edit_code("solver/evaluate.py")
    site.edit_code("cli/app.py")
    assert site.would_run() == FROM_EVALUATE


def test_a_system_that_fails_in_evaluate_keeps_its_energy_and_says_why(site):
    site.edit_code("solver/evaluate.py", FAULTY_EVALUATE)
    assert "1 of the systems failed" in site.run(fails=True)
    ring, _, chain = site.table("report/summary.csv")
    assert float(ring["mc_energy"]) == pytest.approx(-2, abs=1e-4) and not ring["error"]
    assert float(chain["energy"]) == pytest.approx(-1) and not chain["mc_energy"]
    assert chain["error"] == "evaluate failed: RuntimeError: a fault"


def test_another_generator_builds_the_pool_anew_unless_it_is_forced(site):
    site.configure(pool={"min_sites": 4})
    assert site.would_run() == FROM_POOL | {"pool_shard": 3}
    site.configure(pool={"force": True})
    assert site.would_run() == {}


def test_a_change_of_the_training_code_retrains_only_when_asked_to(site):
    site.edit_code("train/loop.py")
    output = site.run("--dry-run")
    assert "Nothing to be done" in output and "--forcerun train" in output
    assert site.would_run("--forcerun", "train") == FROM_TRAIN


def test_settings_are_followed_without_snakemakes_own_records(site):
    (site.folder / ".snakemake").rename(site.folder / "elsewhere")
    site.configure(evaluate={"samples": 512})
    assert site.would_run() == FROM_EVALUATE


def test_a_lost_model_does_not_leave_a_stale_report(site):
    (site.outdir / "train" / "model.eqx").unlink()
    assert site.would_run() == FROM_TRAIN


def test_without_sweeps_the_models_trees_come_in_batches_and_are_the_results(site):
    site.configure(finetune={"max_sweeps": 0})
    site.run()
    rows = site.table("report/summary.csv")
    assert [float(row["energy"]) for row in rows] == pytest.approx([-2, -0.75, -1], abs=1e-8)
    assert all(row["energy"] == row["model_energy"] for row in rows)
    assert "0 systems to do" in site.log("finetune-0")
