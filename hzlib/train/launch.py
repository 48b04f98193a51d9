"""The devices of a training run: those of one process, or of all the tasks that srun started."""

import os
import re
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

import jax
from jax.sharding import Mesh

from hzlib.devices import ask_for_host_devices
from hzlib.errors import HzlibError
from hzlib.optim.sharding import device_mesh

# Below the range from which Linux gives out ports.
_FIRST_PORT, _PORTS = 20_000, 12_000


class Launch(NamedTuple):
    """Where this process stands among those of the run."""

    coordinator: str
    processes: int
    rank: int


def slurm_launch(environment: Mapping[str, str]) -> Launch | None:
    """None unless srun started several tasks. JAX_COORDINATOR_ADDRESS overrides the first node."""
    processes = int(environment.get("SLURM_STEP_NUM_TASKS", 1))
    if processes == 1:
        return None
    coordinator = environment.get("JAX_COORDINATOR_ADDRESS")
    if not coordinator:
        # The first of `gpu[03-05,09]-ib,big1` is `gpu03-ib`.
        nodes = re.sub(r"\[(\d+)[^]]*]", r"\1", environment["SLURM_STEP_NODELIST"])
        job, step = (int(environment.get(f"SLURM_{name}_ID", 0)) for name in ("JOB", "STEP"))
        port = _FIRST_PORT + (16 * job + step) % _PORTS
        coordinator = f"{_address(nodes.partition(',')[0])}:{port}"
    return Launch(coordinator, processes, int(environment["SLURM_PROCID"]))


def start_devices(count: int | None) -> Mesh:
    """`count` devices in all, or every visible one. On a CPU, that many host devices are made.

    Call it before anything else starts JAX's backend.
    """
    launch = slurm_launch(os.environ)
    processes = launch.processes if launch else 1
    if count is not None and count % processes:
        raise HzlibError(
            f"train.devices is {count}, which {processes} processes cannot share equally. "
            "Choose a multiple, or leave it out to use all devices."
        )
    # Once the backend runs, its devices are what there is; they are counted below.
    ask_for_host_devices((count or processes) // processes)
    if launch and not jax.distributed.is_initialized():
        # JAX's own preemption service would take SIGTERM away from the trainer.
        jax.config.update("jax_enable_preemption_service", False)
        is_local = launch.coordinator.startswith(("127.", "localhost:"))
        jax.distributed.initialize(
            *launch,
            cluster_detection_method="deactivate",
            coordinator_bind_address=launch.coordinator if is_local else None,
        )
    if jax.process_count() > 1 and jax.default_backend() == "cpu":
        # Only process 0 would find its programs there, and a program from the cache deadlocks in
        # its collectives with one that was just compiled.
        jax.config.update("jax_enable_compilation_cache", False)
    each = None if count is None else count // jax.process_count()
    ranks = range(jax.process_count())
    devices = [device for rank in ranks for device in jax.local_devices(rank)[:each]]
    if count is not None and len(devices) < count:
        raise HzlibError(
            f"train.devices is {count}, but only {len(devices)} {devices[0].platform} devices are "
            "visible. Lower it, or leave it out to use them all."
        )
    return device_mesh(devices)


def _address(node: str) -> str:
    """Slurm's name for a node need not be one that the network knows."""
    try:
        shown = subprocess.check_output(["scontrol", "show", "node", node], text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return node
    found = re.search(r"\bNodeAddr=(\S+)", shown)
    return found[1] if found else node
