"""One run of one check: `python -m hzlib.gpu_check.trial CHECK FOLDER ROLE LARGE CORES`."""

import json
import resource
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from hzlib import devices
from hzlib.errors import HzlibError
from hzlib.gpu_check import Trial
from hzlib.progress import start_logging


def main(check: str, folder: str, role: str, large: str, cores: str) -> None:
    trial = Trial(Path(folder), role == "reference", large == "1")
    on_gpu = trial.large and not trial.is_reference
    devices.configure(cores=int(cores), gpu=on_gpu)
    if on_gpu:
        devices.insist_on_gpu()
    devices.ask_for_host_devices(1 if trial.large or trial.is_reference else 2)
    start_logging(None)
    began = time.monotonic()
    try:
        readings = import_module(f"hzlib.gpu_check.{check}").run(trial)
        outcome = {"readings": readings, "seconds": time.monotonic() - began} | _used()
        if on_gpu and not outcome["gpu_mb"]:
            outcome = {"failure": "nothing was computed on the GPU"}
    except HzlibError as error:
        outcome = {"failure": str(error)}
    text = json.dumps(outcome, default=lambda array: np.asarray(array).tolist())
    Path(folder, f"{role}.json").write_text(text, encoding="utf-8")


def _used() -> dict[str, Any]:
    import jax

    found = jax.local_devices()
    on_gpu = sum((device.memory_stats() or {}).get("peak_bytes_in_use", 0) for device in found)
    if cupy := sys.modules.get("cupy"):
        on_gpu += cupy.get_default_memory_pool().total_bytes()
    return {
        "device": f"{len(found)} × {found[0].device_kind}",
        "host_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "gpu_mb": on_gpu / 2**20,
    }


if __name__ == "__main__":
    main(*sys.argv[1:])
