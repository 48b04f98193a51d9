"""The contract of hzlib/campaign/shim.py with Snakemake."""

import asyncio
import inspect
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import snakemake_executor_plugin_slurm as plugin
import snakemake_executor_plugin_slurm_jobstep as step_plugin

from hzlib.campaign import shim

SNAKEFILE = """
from pathlib import Path
from hzlib.campaign import shim

out = Path(config["out"])
shim.around_the_dag(
    workflow,
    lambda: print("forced", sorted(shim.name_stages(workflow, {"part": [out / "1"], "no": []}))),
    lambda: shim.keep_records_in(workflow, out, lambda path, recorded: recorded),
)

rule all:
    input: out / "whole"

rule part:
    output: out / r"{number,\\d}"
    params: config["value"]
    shell: "echo {params} > {output}"

rule whole:
    input: out / "1"
    output: out / "whole"
    shell: "cp {input} {output}"

rule nothing:
    input: []

onstart:
    print("running", sorted(shim.jobs_to_run(workflow)))
    print(shim.mode(workflow), shim.config_files(workflow))
"""


def test_stages_have_names_and_records_travel_with_their_folder(tmp_path):
    def run(folder, out, value, *arguments):
        folder.mkdir(exist_ok=True)
        options = "-c1", "-s", tmp_path / "Snakefile", "--config", f"out={out}", f"value={value}"
        command = [sys.executable, "-m", "snakemake", *arguments, *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        return done.stdout + done.stderr

    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    first = run(tmp_path, "out", "a", "all", "--forcerun", "part", "no")
    assert "forced ['no', 'part']" in first
    assert "[('all', ''), ('part', '1'), ('whole', '')]" in first
    assert "Mode(in_a_job=False, submits=False, touches=False) []" in first
    assert "Nothing to be done" in run(tmp_path / "elsewhere", "../out", "a", "--dry-run")
    run(tmp_path / "elsewhere", tmp_path / "out", "b", "part")
    assert [(tmp_path / "out" / name).read_text() for name in ("1", "whole")] == ["b\n", "a\n"]


@pytest.fixture
def workflow(monkeypatch):
    for owner, name in [
        (plugin, "query_job_status"),
        (plugin, "delete_slurm_environment"),
        (plugin.Executor, "check_active_jobs"),
        (step_plugin, "subprocess"),
    ]:
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setattr(os, "environ", os.environ | {"SLURM_CONF": "a.conf", "SLURM_JOB_ID": "1"})
    return SimpleNamespace(
        config_settings=SimpleNamespace(), executor_settings=plugin.ExecutorSettings()
    )


def test_each_poll_of_the_slurm_plugin_passes_through_our_watch(workflow):
    assert "await query_job_status(" in inspect.getsource(plugin.Executor.check_active_jobs)
    shim.prepare_submission(workflow, "ours", lambda active, states: states | {"seen": [*active]})
    plugin.Executor.check_active_jobs(None, [SimpleNamespace(external_jobid="7")])
    logger = SimpleNamespace(debug=print, warning=print, error=print)
    states, _ = asyncio.run(plugin.query_job_status("echo '7|NODE_FAIL'", logger))
    assert states == {"7": "NODE_FAIL", "seen": ["7"]}
    assert workflow.executor_settings.jobname_prefix == "ours"


def test_slurm_conf_outlives_both_plugins_cleaning_of_the_environment(workflow):
    assert "delete_slurm_environment()" in inspect.getsource(plugin.Executor.__init__)
    assert "subprocess.Popen(" in inspect.getsource(step_plugin.Executor.run_job)
    assert hasattr(step_plugin.ExecutorSettings(), "pass_command_as_script")
    shim.prepare_submission(workflow, "ours", dict)
    plugin.delete_slurm_environment()
    assert [name for name in os.environ if name.startswith("SLURM_")] == ["SLURM_CONF"]
    shim.prepare_job_step(workflow, ["SLURM_CONF"])
    step = step_plugin.subprocess.Popen("echo $SLURM_CONF", shell=True, env={}, stdout=-1)
    assert step.communicate()[0] == b"a.conf\n"


def test_no_other_module_touches_the_workflows_attributes():
    campaign = inspect.getfile(shim).removesuffix("shim.py")
    found = subprocess.run(
        ["grep", "-rnoE", r"workflow\.\w+", campaign, "--include=*.py", "--exclude=shim.py"],
        capture_output=True,
        text=True,
    )
    used = {line.rpartition(".")[2] for line in found.stdout.split()}
    assert used == {"cores"}  # which Snakemake documents
