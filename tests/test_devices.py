"""What a process takes of its machine."""

import os
import subprocess
import sys

import pytest

from hzlib import devices


@pytest.fixture
def environment(monkeypatch):
    clean = {name: value for name, value in os.environ.items() if "SLURM" not in name}
    clean.pop("JAX_PLATFORMS", None)
    clean.pop("XLA_PYTHON_CLIENT_PREALLOCATE", None)
    monkeypatch.setattr(os, "environ", clean)
    return clean


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/user/job/step", {"user/job/memory.max": "1000000", "user/memory.max": "max"}),
        ("0::/user/job", {"user/job/memory.max": "9000000", "user/memory.max": "1000000"}),
        ("5:memory:/pbs/7\n1:cpu:/", {"memory/pbs/7/memory.limit_in_bytes": "1000000"}),
    ],
)
def test_a_limit_on_a_nested_cgroup_bounds_the_memory(monkeypatch, tmp_path, membership, files):
    for name, text in (files | {"own": membership, "cpu.max": "50000 100000"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(devices, "_CGROUPS", tmp_path)
    monkeypatch.setattr(devices, "_OWN_CGROUPS", tmp_path / "own")
    assert devices.available_memory() == 1e6
    if membership.startswith("0::"):
        assert devices.available_cores() == 1


def test_a_slurm_job_that_asked_for_no_gpu_sees_none(environment):
    environment.update(SLURM_JOB_ID="7", CUDA_VISIBLE_DEVICES="0,1")
    assert not devices.given_a_gpu() and not devices.has_gpu()
    assert environment["JAX_PLATFORMS"] == "cpu" and devices.cupy_on_a_gpu() is None


def test_a_job_with_a_gpu_keeps_it_and_reserves_none_of_its_memory(environment):
    environment.update(SLURM_JOB_ID="7", SLURM_JOB_GPUS="1")
    devices.configure()
    assert devices.given_a_gpu() and "JAX_PLATFORMS" not in environment
    assert environment["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


def test_few_workers_share_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "has_gpu", lambda: True)
    assert (devices.worker_count(16), devices.worker_count(1)) == (2, 1)


@pytest.mark.slow
@pytest.mark.skipif(devices.available_cores() < 2, reason="one core cannot be exceeded")
def test_a_job_keeps_to_the_cores_that_slurm_gave_it():
    script = """
import numpy as np, time
from hzlib import devices
devices.configure(cores=devices.available_cores())
import jax.numpy as jnp
for matrix in np.ones((1500, 1500)), jnp.ones((2000, 2000)):
    float((matrix @ matrix)[0, 0])
    wall, cpu = time.perf_counter(), time.process_time()
    float((matrix @ matrix)[0, 0])
    print((time.process_time() - cpu) / (time.perf_counter() - wall))
"""
    free = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    environment = free | {"SLURM_CPUS_PER_TASK": "1"}
    busy = subprocess.check_output([sys.executable, "-c", script], env=environment).split()
    assert max(map(float, busy)) < 1.3


BATCHED_LAPACK = """
from hzlib import devices
devices.configure(cores={cores}, gpu=False)
devices.ask_for_host_devices(1)
import jax, numpy as np
from hzlib.family.gauge import whitening
halves = np.random.default_rng(0).normal(size=(19, 9, 32, 32)).astype(np.float32)
densities = halves @ halves.swapaxes(2, 3) / 32 + np.eye(32, dtype=np.float32)
whiten = jax.jit(lambda batches: [jax.vmap(whitening)(batch) for batch in batches])
for _ in range(30):
    bases = np.array(whiten(jax.device_put(list(densities))))
assert np.abs(32 * bases @ densities @ bases - np.eye(32)).max() < 0.02
"""


@pytest.mark.parametrize("cores", [2, 3])
def test_one_device_on_a_few_cores_does_not_deadlock_in_batched_lapack(cores):
    script = BATCHED_LAPACK.format(cores=cores)
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
