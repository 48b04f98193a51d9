"""What a refinement may spend: time, memory and threads."""

import dataclasses
import multiprocessing
import os
import time
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from threadpoolctl import ThreadpoolController


class OutOfTime(Exception):
    """The time ended during preparations, which leave nothing to return."""


@dataclasses.dataclass(frozen=True)
class Clock:
    """Both ends are readings of `time.monotonic`."""

    origin: float
    deadline: float

    @classmethod
    def start(cls, seconds: float, spent: float = 0.0) -> Self:
        origin = time.monotonic() - spent
        return cls(origin, origin + seconds)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.origin

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def expired(self) -> bool:
        return self.left <= 0

    def check(self) -> None:
        if self.expired():
            raise OutOfTime

    def share(self, fraction: float) -> Self:
        """A clock that runs out after this fraction of the time that is left."""
        return type(self)(self.origin, self.deadline - (1 - fraction) * max(self.left, 0))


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
