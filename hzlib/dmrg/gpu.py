"""When a climb moves to the GPU, and what CuPy needs around it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import numpy as np

from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import cupy_on_a_gpu
from hzlib.dmrg.problem import Problem
from hzlib.errors import HzlibError
from hzlib.tensors.backend import Namespace
from hzlib.tensors.groups import NONE
from hzlib.tensors.threads import sector_threads

# The work of a round, in all and for each site, from which a GPU repays its start and its calls.
_WORTH_A_GPU, _WORTH_A_GPU_FOR_A_SITE = 1.0, 0.03
# Blocks make this many times the calls.
_CALLS_OF_BLOCKS = 4


class Failure(Exception):
    """Anything that went wrong on the GPU."""


def is_due(settings: FinetuneSettings, problem: Problem, work: float) -> bool:
    if settings.device != "auto":
        return settings.device == "gpu"
    calls = problem.n_sites * (1 if problem.group is NONE else _CALLS_OF_BLOCKS)
    return work > max(_WORTH_A_GPU, _WORTH_A_GPU_FOR_A_SITE * calls)


def library(settings: FinetuneSettings) -> Namespace:
    """CuPy where it sees a GPU, else NumPy."""
    cupy = cupy_on_a_gpu()
    if cupy is None and settings.device == "gpu":
        raise HzlibError(
            "`device` is gpu, but CuPy is not installed or sees no GPU. Install it with "
            "`make setup CUDA=1`, or leave `device` out."
        )
    return cupy or np


@contextmanager
def guarded(xp: Namespace) -> Iterator[None]:
    """Under CuPy, linear algebra raises in place of invalid numbers; errors are `Failure`."""
    if xp is np:
        yield
        return
    try:
        with import_module("cupyx").errstate(linalg="raise"), sector_threads(1):
            yield
    except Exception as error:  # CuPy's CompileException has no narrower base
        raise Failure(str(error).partition("\n")[0] or type(error).__name__) from error
    finally:
        release(xp)


def release(xp: Namespace) -> None:
    """Hand back what CuPy's pool keeps. Each round has new sizes, so it would only grow."""
    xp.get_default_memory_pool().free_all_blocks()
