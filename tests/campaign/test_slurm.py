"""Campaigns on the real two-node Slurm that local-slurm.sh has started in $SLURM_DIR."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.campaign.site import Site, untimed, wait_until

RUN = [str(Path(__file__).with_name("local-slurm.sh")), "run"]
PROFILE = ("--profile", "slurm")
# The plugin waits ten seconds longer after each look at the queue, and has no setting for that.
IMPATIENCE = """
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor

RemoteExecutor.next_seconds_between_status_checks = property(lambda _: 0.5, lambda *_: None)
"""
ONE_CORE = {rule: {"cpus": 1} for rule in ("burn_in", "train", "finetune", "evaluate")}

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif(
        "SLURM_DIR" not in os.environ,
        reason="there is no Slurm: start one with tests/campaign/local-slurm.sh and set SLURM_DIR",
    ),
]


def slurm(*command):
    return subprocess.check_output([*RUN, *map(str, command)], text=True, timeout=120).strip()


def move_to_the_cluster(site):
    site.prefix = RUN
    with (site.folder / "Snakefile").open("a") as file:
        file.write(IMPATIENCE)


def submitted(site):
    """What Slurm knows of each job that the last Snakemake submitted."""
    output = (site.folder / "snakemake.out").read_text()
    shown = (slurm("scontrol", "show", "job", job) for job in re.findall(r"jobid (\d+)", output))
    return [dict(re.findall(r"(\w+)=(\S*)", job)) for job in shown]


def preempt():
    slurm("srun", "--partition=urgent", "--nodes=2", "--exclusive", "--chdir=/", "true")


def assert_trained_alike(site, local):
    assert untimed(site.table("train/metrics.csv")) == untimed(local.table("train/metrics.csv"))
    models = [(one.outdir / "train" / "model.eqx").read_bytes() for one in (site, local)]
    assert models[0] == models[1]


def assert_saved_and_resumed(site, local):
    (stop,), starts = site.training_history()
    assert stop > 10 and starts == [0, stop]
    assert_trained_alike(site, local)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    train = {"steps": 200, "checkpoint_every": 1000}
    site = Site(tmp_path_factory.mktemp("local") / "clone", train=train, cluster=ONE_CORE)
    site.run("--cores", "1")
    return site


@pytest.fixture
def untrained(local, tmp_path):
    """The local campaign, as it was before the training."""
    site = local.copy(tmp_path / "a clone")
    shutil.rmtree(site.outdir / "train")
    move_to_the_cluster(site)
    return site


def test_the_profile_gives_the_local_results_with_gpus_on_the_right_jobs(local, tmp_path):
    site = Site(tmp_path / "a $(touch injected) clone", **local.settings)
    site.configure(outdir='out "$(touch injected)"', cluster={"gpu_model": "fake", "gpus": 2})
    # A clone's own .venv has the clone's awkward path too.
    (site.folder / ".venv").symlink_to(sys.prefix)
    site.python = str(site.folder / ".venv" / Path(sys.executable).relative_to(sys.prefix))
    move_to_the_cluster(site)
    output = site.run(*PROFILE)

    assert_trained_alike(site, local)
    assert untimed(site.table("report/summary.csv")) == untimed(local.table("report/summary.csv"))
    gpus = {
        re.sub("rule_|_wildcards.*", "", job["Comment"]): job.get("TresPerNode", "").split("gpu")[
            -1
        ]
        for job in submitted(site)
    }
    assert gpus == {
        **dict.fromkeys(
            ["load_systems", "pool_shard", "pool", "finetune", "evaluate", "report"], ""
        ),
        "burn_in": ":fake:1",
        "train": ":fake:2",
    }
    assert re.search("train was given a GPU on .* and cannot use it: .*(JAX|NVIDIA)", output)
    assert "cores: 1, memory: 4000 MB" in site.log("finetune-0")
    assert not list(tmp_path.rglob("injected"))


def test_two_nodes_train_as_one_does(untrained, local):
    untrained.configure(cluster={"nodes": 2}, train={"steps": 10})
    untrained.run("train", *PROFILE)
    assert [job["NumNodes"] for job in submitted(untrained)] == ["2"]
    assert "on 2 cpu device(s) in 2 process(es)" in untrained.log("train")
    # Sums over devices are rounded in another order, so these two agree closely but not exactly.
    energies = [
        [float(row["energy"]) for row in one.table("train/metrics.csv")[:10]]
        for one in (untrained, local)
    ]
    np.testing.assert_allclose(*energies, rtol=1e-3, atol=1e-4)


def test_a_preempted_training_saves_and_goes_on(untrained, local):
    process = untrained.start("train", *PROFILE)
    untrained.hold_trainer(process, after_step=10)
    preempt()
    untrained.finish(process)
    assert [job["Restarts"] for job in submitted(untrained)] == ["1"]
    assert_saved_and_resumed(untrained, local)


def test_a_training_out_of_time_saves_and_comes_back_with_more(untrained, local):
    process = untrained.start("train", *PROFILE)
    untrained.hold_trainer(process, after_step=10)
    slurm("scontrol", "update", f"JobId={submitted(untrained)[0]['JobId']}", "EndTime=now+2")
    untrained.finish(process)
    first, second = submitted(untrained)
    assert (first["JobState"], second["TimeLimit"]) == ("TIMEOUT", "01:30:00")
    assert (first["MinMemoryNode"], second["MinMemoryNode"]) == ("4000M", "6000M")
    assert_saved_and_resumed(untrained, local)


def test_a_rerun_takes_over_from_a_killed_snakemake(untrained, local):
    process = untrained.start("train", *PROFILE)
    untrained.hold_trainer(process, after_step=10)
    (orphan,) = submitted(untrained)
    process.kill()
    process.wait()
    output = untrained.run("train", *PROFILE)
    assert f"Slurm jobs {orphan['JobId']} are left from a Snakemake that was killed" in output
    assert_saved_and_resumed(untrained, local)


def test_a_job_that_preemption_cancels_is_put_back_in_the_queue():
    def state():
        return slurm("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")

    options = ["--partition=cancelling", "--job-name=ours-1", "--output=/dev/null", "--chdir=/"]
    job = slurm("sbatch", "--parsable", "--requeue", *options, "--wrap=sleep 100")
    wait_until(lambda: state() == "RUNNING")
    preempt()
    wait_until(lambda: state() == "PREEMPTED", 30)
    script = f"""
import pathlib, hzlib.campaign.slurm
watch = hzlib.campaign.slurm.Watch(pathlib.Path("no notices"), print)
for poll in 1, 2:
    watch(["{job}"], {{"{job}": "PREEMPTED"}})
"""
    assert "is back in the queue" in slurm(sys.executable, "-c", script)
    assert state() in ("PENDING", "RUNNING")
    slurm("scancel", job)
