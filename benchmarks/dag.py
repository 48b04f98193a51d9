"""A dry run of the cluster-scale campaign, against that of an empty Snakefile."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hzlib.stages.project import write_project

REPEATS = 7
TARGET = 2.5


def dry_run(folder: Path, *arguments: str) -> tuple[float, float]:
    """Seconds of wall time and of CPU time."""

    def now() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = now()
    command = [sys.executable, "-m", "snakemake", "--dry-run", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    after = now()
    return after[0] - before[0], after[1] - before[1]


def main() -> None:
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as campaign:
        Path(empty, "Snakefile").touch()
        write_project(Path(campaign))
        cluster = "--profile", "slurm", "--configfile", "config/large-pool.yaml"
        # In turns, so that both meet the same load; the first pair warms the disk's cache.
        pairs = [
            (dry_run(Path(empty)), dry_run(Path(campaign), *cluster)) for _ in range(REPEATS + 1)
        ]
    print(
        f"| Median of {REPEATS} | Empty Snakefile, s | config/large-pool.yaml, s | Ratio | Target |"
    )
    print("|---|---|---|---|---|")
    for index, clock in enumerate(["Wall time", "CPU time"]):
        bare, full = (statistics.median(pair[k][index] for pair in pairs[1:]) for k in (0, 1))
        print(f"| {clock} | {bare:.2f} | {full:.2f} | {full / bare:.2f} | ≤ {TARGET} |")


if __name__ == "__main__":
    main()
