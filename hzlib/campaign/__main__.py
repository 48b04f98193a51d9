"""What every rule calls: `python -m hzlib.campaign OUTDIR RULE [PART] --cores N --log FILE`."""

import argparse
import logging
import os
import signal
import socket
from pathlib import Path

from hzlib import devices
from hzlib.campaign.files import Files, job_name
from hzlib.campaign.plan import CODE, Plan, load_plan
from hzlib.campaign.slurm import GPU_RULES
from hzlib.errors import HzlibError
from hzlib.progress import start_logging
from hzlib.store.atomic import written_aside
from hzlib.store.lock import exclusive

log = logging.getLogger("hzlib")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hzlib.campaign")
    parser.add_argument("outdir", type=Path)
    parser.add_argument("rule", choices=list(CODE))
    parser.add_argument("part", nargs="?", default="", help="the shard or batch")
    parser.add_argument("--cores", type=int, default=devices.available_cores())
    parser.add_argument("--log", type=Path)
    parser.add_argument("--task", action="store_true", help="be one node of a training job")
    arguments = parser.parse_args()
    files = Files(arguments.outdir)
    # Snakemake deletes a rule's log before each attempt, and a training may take many.
    start_logging(arguments.log, files.history if arguments.rule == "train" else None)
    # Ctrl-C is then a request to save and stop, like the scheduler's.
    signal.signal(signal.SIGINT, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        if arguments.task:
            _run(arguments)
            return
        # A job can outlive the Snakemake that started it, and meet its own successor.
        with exclusive(files.job(arguments.rule, arguments.part)):
            _run(arguments)
    except HzlibError as error:
        log.error("%s", error)
        raise SystemExit(2) from None
    except OSError as error:
        log.error("%s. Put that right and run again; finished work is kept.", error)
        raise SystemExit(1) from None
    except Exception:
        log.exception("Unexpected error")
        raise SystemExit(1) from None


def _run(arguments: argparse.Namespace) -> None:
    plan, rule, part = load_plan(arguments.outdir), arguments.rule, arguments.part
    cores = min(arguments.cores, devices.available_cores())
    devices.configure(cores=cores)
    given = f"cores: {cores}"
    if memory := os.environ.get("HZLIB_JOB_MEMORY_MB"):
        os.environ["SLURM_MEM_PER_NODE"] = memory  # refinement chooses its largest χ by it
        given += f", memory: {memory} MB"
    log.info("%s: starting on %s, %s", job_name(rule, part), socket.gethostname(), given)
    if rule in GPU_RULES:
        _check_gpu(plan, job_name(rule, part))
    if rule != "train":
        # Several of these jobs may share a workstation's one GPU.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    from hzlib.campaign import jobs

    job = jobs.Job(plan, part, cores, arguments.log)
    if arguments.task:
        jobs.train_task(job)
        return
    stamp = plan.stamp(rule, part)
    for earlier in stamp.parent.glob("*.done"):
        earlier.unlink()
    jobs.JOBS[rule](job)
    stamp.touch()


def _check_gpu(plan: Plan, job: str) -> None:
    if not devices.given_a_gpu():
        return
    problem = devices.gpu_problem()
    if problem is None:
        devices.insist_on_gpu()
        return
    message = f"{job} was given a GPU on {socket.gethostname()} and cannot use it: {problem}."
    if plan.campaign.cluster.unusable_gpu == "stop":
        raise HzlibError(f"{message} For a CPU-only cluster, set `cluster.gpus: 0`.")
    message += " It goes on with the CPU, which is slower."
    log.warning("WARNING: %s", message)
    with written_aside(plan.files.notices / f"{job}.txt") as aside:
        aside.write_text(message, encoding="utf-8")
    if devices.installation_problem() is None:
        os.environ["JAX_PLATFORMS"] = "cpu"


if __name__ == "__main__":
    main()
