"""Fit a process to what it was given: its cores, its GPUs and a compilation cache.

Importing this module does not import JAX.
"""

import ctypes
import importlib.util
import multiprocessing
import os
from contextlib import AbstractContextManager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController, threadpool_limits

# XLA sizes its thread pools by NPROC; the others are read by the linear-algebra libraries.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NPROC")
GPU_VARIABLES = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES")
# Carries SLURM_MEM_PER_NODE past Snakemake's plugin, which removes it from a job's environment.
MEMORY_VARIABLE = "HZLIB_JOB_MEMORY_MB"


def available_cores() -> int:
    """The cores that this process may use: those it can run on, or fewer if Slurm says so."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    allotted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(cores, int(allotted)) if allotted.isdigit() else cores


def configure(*, cores: int | None = None) -> None:
    """Keep to `cores` threads, and keep compiled programs on disk. Call before importing JAX."""
    if cores is not None:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(cores)))
        threadpool_limits(cores)
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folder = Path(cache, "hzlib", "jax")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and _is_writable(folder):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    # JAX keeps only programs that took a second; ours are many and each a little quicker.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return folder.is_absolute() and os.access(folder, os.W_OK)


def given_a_gpu() -> bool:
    """Whether a scheduler, or the user, has pointed this process at a GPU."""
    absent = ("", "-1", "NoDevFiles")
    return any(os.environ.get(name, "") not in absent for name in GPU_VARIABLES)


def installation_problem() -> str | None:
    """Why this installation could use no GPU on any machine, if that is so."""
    platforms = os.environ.get("JAX_PLATFORMS", "")
    if platforms and not {"cuda", "gpu", "rocm"} & set(platforms.split(",")):
        return f"JAX_PLATFORMS={platforms} hides it; unset that variable"
    if importlib.util.find_spec("jax_plugins") is None:
        return "JAX is installed without GPU support; install it with `make setup CUDA=1`"
    return None


def gpu_problem() -> str | None:
    """Why a GPU that this process was given cannot be used, if that is so. Leaves JAX alone."""
    if not given_a_gpu():
        return None
    return installation_problem() or _driver_problem()


def has_gpu() -> bool:
    """Whether JAX will find a GPU here. Leaves JAX alone."""
    return not (installation_problem() or _driver_problem())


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


def insist_on_gpu() -> None:
    """Make JAX raise, with its own reason, where it would quietly fall back to the CPU."""
    os.environ.setdefault("JAX_PLATFORMS", "cuda,cpu")


def jax_has_gpu() -> bool:
    """JAX is imported only when its GPU build is installed, since that takes a second."""
    if _gpu_is_hidden() or not any(find_spec(f"jax_cuda{number}_plugin") for number in (12, 13)):
        return False
    import jax

    return jax.default_backend() == "gpu"


def cupy_on_a_gpu() -> Any:
    """CuPy, if it is installed and sees a GPU."""
    if _gpu_is_hidden():
        return None
    try:
        import cupy

        return cupy if cupy.cuda.runtime.getDeviceCount() else None
    except (ImportError, RuntimeError):
        return None


def _gpu_is_hidden() -> bool:
    return os.environ.get("JAX_PLATFORMS") == "cpu"


def available_memory() -> float:
    """Bytes that this process can count on. A worker gets its threads' share of the machine."""
    import psutil

    limits = [float(psutil.virtual_memory().available)]
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            limits.append(float(Path("/sys/fs/cgroup", name).read_text()))
    cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 0)) or _cores()
    for name, count in ("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", cores):
        if os.environ.get(name, "0").isdigit() and (megabytes := int(os.environ.get(name, 0))):
            limits.append(megabytes * count * 2.0**20)
    memory = min(limits)
    if multiprocessing.parent_process() is not None:
        memory *= min(1.0, blas_threads() / cores)
    with suppress(ImportError):
        import resource

        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
            memory = min(memory, address_space - psutil.Process().memory_info().vms)
    return memory


def blas_threads() -> int:
    libraries = _libraries().select(user_api="blas").info()
    return max((library["num_threads"] for library in libraries), default=1)


def using_threads(count: int) -> AbstractContextManager[Any]:
    return _libraries().limit(limits=count, user_api="blas")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
