"""The one place that decides threads, memory, host devices and GPUs.

Rules, the command and the API all ask here. Importing this module does not import JAX.
"""

import ctypes
import math
import multiprocessing
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController, threadpool_limits

# XLA sizes its thread pools by NPROC; the others are read by the linear-algebra libraries.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NPROC")
# Each process takes memory on a GPU merely by opening it.
_WORKERS_ON_A_GPU = 2
# jaxlib's batched LAPACK calls wait, on a thread of XLA's pool, for other threads of that pool. A
# device may run a few such calls at once, so any pool of more than one needs threads to spare.
_THREADS_FOR_A_HOST_DEVICE = 4
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def configure(*, cores: int | None = None, gpu: bool = True) -> None:
    """Keep a process of ours to `cores` threads, and off the GPU unless `gpu`. Call it first."""
    if cores is not None:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(cores)))
        threadpool_limits(cores)
    os.environ.pop("PJRT_NPROC", None)  # that of the process that started this one
    if not gpu:
        os.environ["JAX_PLATFORMS"] = "cpu"
    _keep_to_own_gpus()
    if folder := cache_folder("jax"):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    # JAX keeps only programs that took a second; ours are many and each a little quicker.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def cache_folder(name: str) -> Path | None:
    """A folder under ~/.cache/hzlib, if one can be written."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folder = Path(root, "hzlib", name)
    if not folder.is_absolute():
        return None
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


# Cores and memory


def available_cores() -> int:
    """The cores that this process can run on, or fewer if Slurm or a cgroup says so."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    cores += [math.ceil(quota / period) for quota, period in _cgroup_limits("cpu.max")]
    return min(*cores, _number("SLURM_CPUS_PER_TASK") or cores[0])


def worker_count(cores: int) -> int:
    """How many processes may share these cores, and the GPU if there is one."""
    return min(cores, _WORKERS_ON_A_GPU) if has_gpu() else cores


def blas_threads() -> int:
    """The threads that this process computes with."""
    libraries = _libraries().select(user_api="blas").info()
    return max((library["num_threads"] for library in libraries), default=1)


def using_threads(count: int) -> AbstractContextManager[Any]:
    return _libraries().limit(limits=count, user_api="blas")


def available_memory() -> float:
    """Bytes that this process can count on. A worker gets its threads' share of the machine."""
    import resource

    import psutil

    cores = available_cores()
    allotted = _number("SLURM_MEM_PER_NODE"), _number("SLURM_MEM_PER_CPU") * cores
    memory = float(
        min(
            [psutil.virtual_memory().available]
            + [limit for (limit,) in _cgroup_limits("memory.max", "memory.limit_in_bytes")]
            + [megabytes * 2**20 for megabytes in allotted if megabytes]
        )
    )
    if multiprocessing.parent_process() is not None:
        memory *= min(1.0, blas_threads() / cores)
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
        memory = min(memory, address_space - psutil.Process().memory_info().vms)
    return memory


def _cgroup_limits(*names: str) -> Iterator[list[int]]:
    """The numbers in these files, of this process's cgroups and of every one above them."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for file in (
            _CGROUPS / controller / g / name for g in (own, *own.parents) for name in names
        ):
            with suppress(OSError, ValueError):  # no such controller, or the limit `max`
                yield list(map(int, file.read_text().split()))


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdigit() else 0


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


# JAX's devices


def ask_for_host_devices(count: int) -> None:
    """Make the CPU count as at least this many devices. It has no effect once JAX computes."""
    _keep_to_own_gpus()
    import jax

    count = max(count, jax.config.values["jax_num_cpu_devices"])
    cores = _number("NPROC") or available_cores()
    if max(count, cores) > 1:
        os.environ["PJRT_NPROC"] = str(max(_THREADS_FOR_A_HOST_DEVICE * count, cores))
    with suppress(RuntimeError):
        jax.config.update("jax_num_cpu_devices", count)


def local_devices(cores: int) -> list[Any]:
    """This process's GPUs, or else a host device for each core."""
    ask_for_host_devices(cores)
    import jax

    devices = jax.local_devices()
    return devices[:cores] if devices[0].platform == "cpu" else devices


# GPUs


def given_a_gpu() -> bool:
    """Whether a scheduler, or the user, has pointed this process at a GPU."""
    # A Slurm job inherits CUDA_VISIBLE_DEVICES from the shell that submitted it.
    in_slurm = "SLURM_JOB_ID" in os.environ
    names = ["SLURM_STEP_GPUS", "SLURM_JOB_GPUS", *([] if in_slurm else ["CUDA_VISIBLE_DEVICES"])]
    return _number("SLURM_GPUS_ON_NODE") > 0 or any(
        os.environ.get(name, "") not in ("", "-1", "NoDevFiles") for name in names
    )


def has_gpu() -> bool:
    """Whether JAX will find a GPU here. Leaves JAX alone, which takes a second to import."""
    return gpu_problem() is None


def gpu_problem() -> str | None:
    """Why this process can use no GPU, if that is so."""
    _keep_to_own_gpus()
    return installation_problem() or _driver_problem()


def installation_problem() -> str | None:
    """Why this installation could use no GPU on any machine, if that is so."""
    if _gpu_is_hidden():
        return f"JAX_PLATFORMS={os.environ['JAX_PLATFORMS']} hides it; unset that variable"
    if find_spec("jax_plugins") is None:
        return "JAX is installed without GPU support; install it with `make setup CUDA=1`"
    return None


def insist_on_gpu() -> None:
    """Make JAX raise, with its own reason, where it would quietly fall back to the CPU."""
    os.environ.setdefault("JAX_PLATFORMS", "cuda,cpu")


def cupy_on_a_gpu() -> Any:
    """CuPy, if it is installed and sees a GPU; else None."""
    _keep_to_own_gpus()
    if _gpu_is_hidden():
        return None
    try:
        import cupy

        return cupy if cupy.cuda.runtime.getDeviceCount() else None
    except (ImportError, RuntimeError):
        return None


def _keep_to_own_gpus() -> None:
    # By default Slurm hides no device, not even from a job that asked for none.
    if "SLURM_JOB_ID" in os.environ and not given_a_gpu():
        os.environ["JAX_PLATFORMS"] = "cpu"
    # JAX would take 75% of a GPU's memory, which workers, jobs and CuPy have to share.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def _gpu_is_hidden() -> bool:
    platforms = os.environ.get("JAX_PLATFORMS")
    return bool(platforms and not {"cuda", "gpu", "rocm"} & set(platforms.split(",")))


def _driver_problem() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "the NVIDIA driver (libcuda.so.1) is not on this node's library path"
    if status := driver.cuInit(0):
        name = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(name))
        return f"the NVIDIA driver answers: {(name.value or b'error').decode()} (code {status})"
    return None
