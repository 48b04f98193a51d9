"""Run the checks side by side, and report each as it ends."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hzlib import devices
from hzlib.gpu_check import CHECKS, Reading, discrepancy

_SECONDS = 450
_CORES_FOR_A_CHECK = 2
_writing = threading.Lock()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hzlib.gpu_check", description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"by default all: {', '.join(CHECKS)}")
    parser.add_argument("--out", type=Path, default=Path("results-gpu-check"))
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"there is no check {min(unknown)}; choose from {', '.join(CHECKS)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    report = arguments.out / "report.jsonl"
    report.write_text("")
    problem, cores = devices.gpu_problem(), devices.available_cores()
    print(
        f"No GPU: {problem}.\nThe same checks run on the CPU, at a small size."
        if problem
        else "Each check runs on the GPU, and then on the CPU.",
        flush=True,
    )
    checks, deadline = arguments.checks or CHECKS, time.monotonic() + _SECONDS
    at_once = min(len(checks), max(2, cores // _CORES_FOR_A_CHECK))
    _note(report, {"gpu": not problem, "jax": version("jax"), "cores": cores, "checks": checks})

    def checked(name: str) -> bool:
        record: dict[str, Any] = {"check": name, "passed": False}
        with tempfile.TemporaryDirectory() as folder:
            for role in "tested", "reference":
                options = [name, folder, role, str(int(not problem)), str(max(1, cores // at_once))]
                record[role] = _run(options, arguments.out / f"{name}.log", deadline)
                if "failure" in record[role]:
                    break
        _note(report, _judged(record))
        print(_line(record), flush=True)
        return bool(record["passed"])

    with ThreadPoolExecutor(at_once) as pool:
        passed = sum(pool.map(checked, checks))
    seconds, device = time.monotonic() - deadline + _SECONDS, "CPU only" if problem else "GPU"
    print(f"{passed} of {len(checks)} checks passed in {seconds:.0f} s ({device}). See {report}")
    sys.exit(passed < len(checks))


def _run(options: list[str], log: Path, deadline: float) -> dict[str, Any]:
    _, folder, role, *_ = options
    command = [sys.executable, "-m", "hzlib.gpu_check.trial", *options]
    # Without the cache of earlier runs, so that the times are those of a first one.
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "cache"))}
    with log.open("w" if role == "tested" else "a") as output:
        try:
            left = max(deadline - time.monotonic(), 0)
            status = subprocess.call(
                command, env=environment, stdout=output, stderr=output, timeout=left
            )
        except subprocess.TimeoutExpired:
            return {"failure": f"out of time; see {log}"}
    if not (outcome := Path(folder, f"{role}.json")).exists():
        return {"failure": f"exit status {status}; see {log}"}
    return json.loads(outcome.read_bytes())


def _judged(record: dict[str, Any]) -> dict[str, Any]:
    runs = [record[role] for role in ("tested", "reference") if role in record]
    if failure := runs[-1].get("failure"):
        record["verdict"] = f"the {'tested' if len(runs) == 1 else 'reference'} run: {failure}"
        return record
    tested, reference = ({k: Reading(*v) for k, v in run["readings"].items()} for run in runs)
    shares = {name: discrepancy(tested[name], reference[name]) for name in reference}
    worst = max(shares, key=shares.__getitem__)
    record["verdict"] = f"{worst} differs by {shares[worst]:.2g} of what is allowed"
    record["passed"] = shares[worst] <= 1
    return record


def _line(record: dict[str, Any]) -> str:
    parts = [f"{'pass' if record['passed'] else 'FAIL'}  {record['check']:<15}"]
    for run in filter(
        lambda run: "seconds" in run, (record["tested"], record.get("reference", {}))
    ):
        on_gpu = f" + {run['gpu_mb']:.0f} on the GPU" if run["gpu_mb"] else ""
        parts.append(f"{run['device']}: {run['seconds']:.0f} s, {run['host_mb']:.0f} MB{on_gpu};")
    return " ".join([*parts, record["verdict"]])


def _note(report: Path, record: dict[str, Any]) -> None:
    with _writing, report.open("a", encoding="utf-8") as file:
        file.write(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
