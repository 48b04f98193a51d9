"""What Snakemake's main process sees to when the jobs go to Slurm."""

import contextlib
import os
import shlex
import shutil
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Set
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from hzlib import devices
from hzlib.campaign import slurm
from hzlib.campaign.plan import Plan
from hzlib.errors import HzlibError
from hzlib.store.digests import digest

PYTHON = sys.executable
RUN = uuid.uuid4().hex[:8]  # tells the jobs of this Snakemake from those of an earlier one
OUTDIR_VARIABLE = "HZLIB_JOB_OUTDIR"


def prepare(workflow: Any, outdir: Path) -> None:
    """Keep users' text off the command line of a job, which Snakemake does not quote reliably."""
    for path in outdir, Path.cwd(), workflow.main_snakefile:
        _check_quotable(str(path))
    if shlex.quote(PYTHON) != PYTHON:
        folder, sys.executable = os.path.split(PYTHON)
        os.environ["PATH"] = os.pathsep.join([folder, os.environ.get("PATH", os.defpath)])
    if workflow.remote_exec:
        # As a script, the step would be a shell. That dies of SIGTERM at once, whereupon Slurm
        # kills what it started, and the trainer has no time to save.
        workflow.executor_settings.pass_command_as_script = False
        os.environ["HZLIB_JOB_MEMORY_MB"] = os.environ.get("SLURM_MEM_PER_NODE", "")
        return
    # A job reads the plan in `outdir`: the config may be edited while it waits in the queue.
    os.environ[OUTDIR_VARIABLE] = str(outdir)
    workflow.config_settings.config_args = workflow.config_settings.configfiles = ()
    if hasattr(workflow.executor_settings, "jobname_prefix"):
        workflow.executor_settings.jobname_prefix = f"{job_prefix(outdir)}-{RUN}"


def outdir_of_this_job() -> Path:
    return Path(os.environ[OUTDIR_VARIABLE])


def job_prefix(outdir: Path) -> str:
    """What the names of all the Slurm jobs that write to `outdir` start with."""
    return f"hzlib-{digest(outdir.resolve())}"


@contextlib.contextmanager
def submitting(plan: Plan, rules: Set[str]) -> Iterator[None]:
    """Enter it with the lock on `outdir`, which shows that no other Snakemake has jobs there."""
    if any(slurm.gpu_count(plan.campaign.cluster, rule) for rule in rules):
        _check_installation(plan)
    if left := slurm.jobs_named(job_prefix(plan.files.outdir)):
        # They would delete and write the very files that the new jobs are about to.
        logger.warning(
            f"Slurm jobs {', '.join(left)} are left from a Snakemake that was killed. They are "
            "told to save and stop, and new jobs go on from there."
        )
        slurm.cancel(left)
    shutil.rmtree(plan.files.notices, ignore_errors=True)
    this_run = f"{job_prefix(plan.files.outdir)}-{RUN}"
    with _every(2, lambda: _relay(plan.files.notices)), _every(30, lambda: _requeue(this_run)):
        yield
    _relay(plan.files.notices)


def _check_quotable(path: str) -> None:
    """Snakemake quotes a path by Python's rules, and a shell reads it by its own."""
    if "\\" in repr(path) or ("'" in path and set(path) & set("$`")):
        raise HzlibError(
            f"Snakemake cannot hand the path {path} to a Slurm job. Choose one without "
            'backslashes, and without an apostrophe if it holds ", $ or `.'
        )


def _check_installation(plan: Plan) -> None:
    if problem := devices.installation_problem():
        message = (
            f"Jobs will ask for a GPU that they cannot use: {problem}. "
            "For a CPU-only cluster, set `cluster.gpus: 0`."
        )
        if plan.campaign.cluster.unusable_gpu == "stop":
            raise HzlibError(message)
        logger.warning(f"WARNING: {message}")


def _relay(notices: Path) -> None:
    """Print what jobs on other nodes want the user to know."""
    for notice in sorted(notices.glob("*.txt")):
        logger.warning(f"WARNING: {notice.read_text(encoding='utf-8')}")
        notice.unlink()


def _requeue(prefix: str) -> None:
    for job in slurm.requeue_preempted(prefix):
        logger.warning(f"Slurm job {job} was preempted, and is back in the queue.")


@contextlib.contextmanager
def _every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
