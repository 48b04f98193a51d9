"""What Snakemake makes of a campaign that has not run yet."""

import re
import subprocess
import sys

import pytest
import yaml

from hzlib.config.reading import asks_for_training, read_campaign
from hzlib.errors import HzlibError
from hzlib.stages.project import write_project
from tests.campaign.site import CHAIN, ROOT, Site, jobs_in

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


def test_the_cluster_campaign_trains_one_family_on_two_nodes(site):
    output = site.run("--dry-run", "--profile", "slurm", config="config/cluster.yaml")
    once = dict.fromkeys(["load_systems", "initial_model", "burn_in", "train", "report"], 1)
    assert jobs_in(output) == once | {"finetune": 8, "evaluate": 8}
    (train,) = re.findall(r"^rule train:\n(?: .*\n)*", output, re.M)
    assert all(word in train for word in ("families/j1j2_10x10/model.eqx", "gpu:4", "nodes=2"))


@pytest.mark.slow
def test_a_large_pool_fans_out_and_asks_for_gpus_on_three_rules(site):
    output = site.run("--dry-run", "--profile", "slurm", config="config/large-pool.yaml")
    fanned = {"pool_shard": 20, "burn_in": 8, "finetune": 8, "evaluate": 8}
    assert jobs_in(output) == dict.fromkeys(STAGES, 1) | fanned
    jobs = re.findall(r"^rule (\w+):\n(?: .*\n)*? +resources: .*gres=([\w:]+)", output, re.M)
    expected = {"burn_in": "gpu:1", "train": "gpu:4", "finetune": "gpu:1"}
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
@pytest.mark.slow
def test_every_stage_can_be_named(site, train, arguments, rules):
    site.configure(train=train)
    assert set(site.would_run(*arguments)) == rules


@pytest.mark.parametrize(
    ("config", "trains"),
    [
        ({}, True),
        ({"seed": 3}, True),
        ({"systems": "chain:4", "pool": None}, False),
        ({"systems": "chain:4", "train": {"steps": 400}}, True),
        ({"systems": "chain:4", "train.family.seconds": 60}, False),
        ({"systems": "chain:4", "pool.size": 3}, True),
    ],
)
def test_only_a_config_of_systems_alone_declines_the_training(config, trains):
    assert asks_for_training(ROOT / "config" / "config.yaml", config) == trains


def test_new_systems_in_a_campaign_folder_are_merely_solved(tmp_path):
    write_project(tmp_path)
    config, defaults = (path / "config" / "config.yaml" for path in (tmp_path, ROOT))
    written = yaml.safe_load(config.read_bytes())
    assert read_campaign(defaults, written) == read_campaign(defaults)
    assert asks_for_training(defaults, written)
    assert not asks_for_training(defaults, written | {"systems": ["chain:4"]})


@pytest.mark.slow
def test_a_report_that_no_campaign_wrote_is_not_replaced(site):
    (site.outdir / "report").mkdir(parents=True)
    (site.outdir / "report" / "summary.csv").write_text("mine")
    assert "no campaign wrote" in site.run(fails=True)
    assert (site.outdir / "report" / "summary.csv").read_text() == "mine"


def test_a_misspelt_setting_stops_snakemake_without_a_traceback(site):
    (site.folder / "mine.yaml").write_text("seed: 1\ntrain:\n  step: 5\n")
    output = site.run(fails=True)
    assert "mine.yaml, line 3: `train.step` is not a setting. Did you mean 'steps'?" in output
    assert "Traceback" not in output


@pytest.mark.parametrize("name", ["systems.json", "included.json"])
@pytest.mark.slow
def test_bad_input_stops_the_campaign_before_any_job(site, name):
    site.write(name, CHAIN | {"exchange": [[0, 1, 1], [2, 2, 1]]})
    output = site.run(fails=True)
    assert re.search(rf"{name}.*exchange\[1]", output)
    assert "Traceback" not in output and not site.outdir.exists()


@pytest.mark.slow
def test_an_outdir_that_cannot_be_made_is_named(site):
    site.configure(outdir="systems.json/results")
    output = site.run(fails=True)
    assert "`outdir`: systems.json is a file" in output and "Traceback" not in output


@pytest.mark.slow
def test_a_path_that_snakemake_would_misquote_is_not_sent_to_slurm(site):
    site.configure(outdir="Bob's $(touch injected)")
    assert "cannot hand the path" in site.run("--profile", "slurm", fails=True)


@pytest.mark.slow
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
    script = "import sys, hzlib.campaign.launch; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"jax", "scipy", "h5py", "networkx", "pandas"} & set(modules)
