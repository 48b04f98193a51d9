"""The calls to Slurm's own commands, and what its plugin leaves undone."""

import math
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from hzlib.errors import HzlibError
from hzlib.store.digests import digest

# Carries SLURM_MEM_PER_NODE past srun, which would take that as a request for the step.
MEMORY_VARIABLE = "HZLIB_JOB_MEMORY_MB"
Tell = Callable[[str], None]


def handed_on() -> tuple[str, ...]:
    """The variables of Slurm's that a job's command needs."""
    os.environ.setdefault(MEMORY_VARIABLE, os.environ.get("SLURM_MEM_PER_NODE", ""))
    return "SLURM_CONF", "SLURM_JOB_GPUS"


def make_quotable(paths: Iterable[object]) -> None:
    """Snakemake quotes a path by Python's rules, and a shell reads it by its own."""
    for path in map(str, paths):
        if "\\" in repr(path) or ("'" in path and set(path) & set("$`")):
            raise HzlibError(
                f"Snakemake cannot hand the path {path} to a Slurm job. Choose one without "
                'backslashes, and without an apostrophe if it holds ", $ or `.'
            )
    if shlex.quote(sys.executable) != sys.executable:  # this one it does not quote at all
        folder, sys.executable = os.path.split(sys.executable)
        os.environ["PATH"] = os.pathsep.join([folder, os.environ.get("PATH", os.defpath)])


def job_prefix(outdir: Path) -> str:
    """What the names of all the Slurm jobs that write to `outdir` start with."""
    return f"hzlib-{digest(outdir.resolve())}"


def stop_leftovers(outdir: Path, tell: Tell) -> None:
    """Call it with the lock on `outdir`, which shows that no living Snakemake has jobs there."""
    listing = _ask("squeue", "--noheader", f"--user={os.getuid()}", "--format=%i %j")
    if left := re.findall(rf"^(\S+) {job_prefix(outdir)}", listing or "", re.MULTILINE):
        # They would delete and write the very files that the new jobs are about to.
        tell(
            f"Slurm jobs {', '.join(left)} are left from a Snakemake that was killed. They are "
            "told to save and stop, and new jobs go on from there."
        )
        _ask("scancel", *left)
        while _is_queued(left):
            time.sleep(1)


class Watch:
    """Revises the jobs' states at each poll, where the plugin would wait for ever."""

    def __init__(self, notices: Path, tell: Tell) -> None:
        self._notices, self._tell, self._stuck = notices, tell, Counter[str]()

    def __call__(self, active: Sequence[str], states: Mapping[str, str]) -> dict[str, str]:
        relay(self._notices, self._tell)
        revised = dict(states)
        for job in active:
            state = states.get(job, "gone")
            stuck = state in ("PREEMPTED", "NODE_FAIL", "gone")
            # Slurm may be about to requeue it, or to list it, so it is left alone at first sight.
            self._stuck[job] = self._stuck[job] + 1 if stuck else 0
            if self._stuck[job] < 2 or _is_queued([job]):
                continue
            if state == "gone":
                revised[job] = "UNKNOWN"  # Snakemake then goes by whether the outputs are there
            elif _ask("scontrol", "requeue", job) is None:
                revised[job] = "FAILED"
            else:
                self._tell(f"Slurm job {job} ended as {state}, and is back in the queue.")
        return revised


def relay(notices: Path, tell: Tell) -> None:
    """Print what jobs on other nodes want the user to know."""
    for notice in sorted(notices.glob("*.txt")):
        tell(f"WARNING: {notice.read_text(encoding='utf-8')}")
        notice.unlink()


@cache
def limits(partition: str | None) -> tuple[float, float]:
    """The memory of a partition's largest node in MB, and its time limit in minutes."""
    listing = _ask("sinfo", "--noheader", "--exact", "--format=%P %m %l")
    return partition_limits(listing or "", partition)


def partition_limits(listing: str, partition: str | None) -> tuple[float, float]:
    """Read lines such as `main* 8000 2-00:00:00`, where a star marks the default partition."""
    names = partition.split(",") if partition else []
    rows = [
        (int(memory), _minutes(span))
        for name, star, memory, span in re.findall(r"^(\S+?)(\*?) (\d+)\+? (\S+)$", listing, re.M)
        if name in names or (star and not names)
    ]
    memories, times = zip(*rows, strict=True) if rows else ([math.inf], [math.inf])
    return max(memories), min(times)


def _minutes(span: str) -> float:
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", span)
    if not match:
        return math.inf
    days, hours, minutes = (int(part or 0) for part in match.groups())
    return (days * 24 + hours) * 60 + minutes


def _is_queued(jobs: Sequence[str]) -> bool:
    """Whether any of them waits, runs, or has a process left."""
    listing = _ask("squeue", "--noheader", f"--jobs={','.join(jobs)}", "--format=%T") or ""
    return bool(
        set(listing.split()) & {"PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "COMPLETING"}
    )


def _ask(*command: str) -> str | None:
    """What one of Slurm's commands prints; None if it fails, is absent or does not answer."""
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return None


def run_on_each_node(command: Sequence[str], nodes: int, cores: int) -> int:
    """Run a command once on each node of this job. Returns its exit status."""
    # Slurm signals the tasks itself; staying alive keeps the job's lock until they have saved.
    signal.signal(signal.SIGTERM, lambda *_: None)
    shape = [f"--nodes={nodes}", f"--ntasks={nodes}", f"--cpus-per-task={cores}"]
    return subprocess.call(["srun", *shape, "--kill-on-bad-exit", "--export=ALL", *command])
