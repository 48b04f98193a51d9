"""What every rule calls: `python -m hzlib.campaign OUTDIR RULE NAME=PATH...`."""

import argparse
import contextlib
import logging
import os
import signal
import socket
from importlib import import_module
from pathlib import Path

from hzlib import devices
from hzlib.campaign.files import Files, family_in, job_module, job_name
from hzlib.campaign.jobs import Job
from hzlib.campaign.plan import Plan, load_plan
from hzlib.campaign.resources import GPU_RULES
from hzlib.campaign.slurm import MEMORY_VARIABLE
from hzlib.errors import HzlibError
from hzlib.progress import start_logging
from hzlib.store.atomic import written_aside
from hzlib.store.lock import exclusive

log = logging.getLogger("hzlib")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hzlib.campaign")
    parser.add_argument("outdir", type=Path)
    parser.add_argument("rule")
    parser.add_argument("paths", nargs="*", metavar="NAME=PATH", help="inputs and outputs")
    parser.add_argument("--part", default="", help="the shard, batch or family")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--log", type=Path)
    parser.add_argument("--task", action="store_true", help="be one node of a training job")
    arguments = parser.parse_args()
    files, name = Files(arguments.outdir), job_name(arguments.rule, arguments.part)
    # Ctrl-C is then a request to save and stop, like the scheduler's.
    signal.signal(signal.SIGINT, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        # Snakemake deletes a rule's log before each attempt, and a training may take many.
        tag = family_in(arguments.part)
        history = files.family_model(tag).with_name(files.history.name) if tag else files.history
        start_logging(arguments.log, history if arguments.rule == "train" else None)
        # A job can outlive the Snakemake that started it, and meet its own successor.
        with contextlib.nullcontext() if arguments.task else exclusive(files.job(name)):
            _run(arguments, name)
    except HzlibError as error:
        log.error("%s", error)
        raise SystemExit(2) from None
    except OSError as error:
        log.error("%s. Put that right and run again; finished work is kept.", error)
        raise SystemExit(1) from None
    except Exception:
        log.exception("Unexpected error")
        raise SystemExit(1) from None


def _run(arguments: argparse.Namespace, name: str) -> None:
    plan, cores = load_plan(arguments.outdir), min(arguments.cores, devices.available_cores())
    given = f"cores: {cores}"
    if memory := os.environ.get(MEMORY_VARIABLE):
        os.environ["SLURM_MEM_PER_NODE"] = memory  # refinement chooses its largest χ by it
        given += f", memory: {memory} MB"
    log.info("%s: starting on %s, %s", name, socket.gethostname(), given)
    devices.configure(cores=cores, gpu=arguments.rule in GPU_RULES and _may_use_a_gpu(plan, name))
    paths = {key: Path(path) for key, _, path in (pair.partition("=") for pair in arguments.paths)}
    job = Job(plan, arguments.part, cores, arguments.log, arguments.task)
    import_module(job_module(arguments.rule, arguments.part)).run(job, **paths)


def _may_use_a_gpu(plan: Plan, job: str) -> bool:
    if not devices.given_a_gpu():
        return True
    problem = devices.gpu_problem()
    if problem is None:
        devices.insist_on_gpu()
        return True
    message = f"{job} was given a GPU on {socket.gethostname()} and cannot use it: {problem}."
    if plan.campaign.cluster.unusable_gpu == "stop":
        raise HzlibError(f"{message} For a CPU-only cluster, set `cluster.gpus: 0`.")
    message += " It goes on with the CPU, which is slower."
    log.warning("WARNING: %s", message)
    with written_aside(plan.files.notices / f"{job}.txt") as aside:
        aside.write_text(message, encoding="utf-8")
    # An installation without GPU support is left as it is, so that other nodes name that cause too.
    return devices.installation_problem() is not None


if __name__ == "__main__":
    main()
