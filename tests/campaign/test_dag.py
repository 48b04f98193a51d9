"""What Snakemake makes of a campaign that has not run yet."""

import re
import subprocess
import sys

import pytest

from hzlib.errors import HzlibError
from hzlib.stages.project import write_project
from tests.campaign.site import CHAIN, Site, jobs_in

STAGES = {
    "load_systems",
    "pool_shard",
    "pool",
    "burn_in",
    "train",
    "finetune",
    "evaluate",
    "report",
}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "clone")


def test_the_cluster_campaign_fans_out_and_asks_for_gpus_on_four_rules(site):
    output = site.run("--dry-run", "--profile", "slurm", config="config/cluster.yaml")
    fanned = {"pool_shard": 20, "burn_in": 8, "finetune": 8, "evaluate": 8}
    assert jobs_in(output) == dict.fromkeys(STAGES, 1) | fanned
    jobs = re.findall(r"^rule (\w+):\n(?: .*\n)*? +resources: .*gres=([\w:]+)", output, re.M)
    expected = {"burn_in": "gpu:1", "train": "gpu:4", "finetune": "gpu:1", "evaluate": "gpu:1"}
    assert dict(jobs) == expected


@pytest.mark.parametrize(
    ("train", "arguments", "rules"),
    [
        ({}, ["pool_shard", "load_systems"], {"pool_shard", "load_systems"}),
        ({}, ["--until", "burn_in"], {"pool_shard", "pool", "burn_in"}),
        ({"estimator": "exact"}, ["train"], {"pool_shard", "pool", "train"}),
        ({"steps": 0}, ["--until", "train", "--forcerun", "train", "pool"], {"initial_model"}),
        ({"steps": 0}, ["burn_in", "--until", "pool"], set()),
    ],
)
def test_every_stage_can_be_named(site, train, arguments, rules):
    site.configure(train=train)
    assert set(site.would_run(*arguments)) == rules


def test_a_misspelt_setting_stops_snakemake_without_a_traceback(site):
    (site.folder / "mine.yaml").write_text("seed: 1\ntrain:\n  step: 5\n")
    output = site.run(fails=True)
    assert "mine.yaml, line 3: `train.step` is not a setting. Did you mean 'steps'?" in output
    assert "Traceback" not in output


@pytest.mark.parametrize("name", ["systems.json", "included.json"])
def test_bad_input_stops_the_campaign_before_any_job(site, name):
    site.write(name, CHAIN | {"exchange": [[0, 1, 1], [2, 2, 1]]})
    output = site.run(fails=True)
    assert re.search(rf"{name}.*exchange\[1]", output)
    assert "Traceback" not in output and not site.outdir.exists()


def test_an_outdir_that_cannot_be_made_is_named(site):
    site.configure(outdir="systems.json/results")
    output = site.run(fails=True)
    assert "`outdir`: systems.json is a file" in output and "Traceback" not in output


def test_a_path_that_snakemake_would_misquote_is_not_sent_to_slurm(site):
    site.configure(outdir="Bob's $(touch injected)")
    assert "cannot hand the path" in site.run("--profile", "slurm", fails=True)


def test_a_campaign_folder_uses_the_installed_rules_and_its_own_settings(tmp_path):
    write_project(tmp_path)
    (tmp_path / "config" / "config.yaml").write_text("batches: 3\n")
    command = [sys.executable, "-m", "snakemake", "--dry-run", "--profile", "slurm"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    jobs = jobs_in(done.stdout + done.stderr)
    assert set(jobs) == STAGES and jobs["finetune"] == 3
    with pytest.raises(HzlibError, match="already has Snakefile"):
        write_project(tmp_path)


def test_the_snakefile_imports_no_numerical_library_but_numpy():
    script = "import sys, hzlib.campaign.driver; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"jax", "scipy", "h5py", "networkx", "pandas"} & set(modules)
