"""Code that is written once for several array libraries: NumPy, `jax.numpy` and CuPy."""

import os
import sys
from importlib.util import find_spec
from typing import Any

import numpy as np

Array = Any
"""An array of any of the libraries. The kernels use only what they have in common."""
Namespace = Any


def namespace(array: Array) -> Namespace:
    """The library that `array` belongs to."""
    if isinstance(array, np.ndarray):
        return np
    return sys.modules["cupy"] if _is_cupy(array) else array.__array_namespace__()


def on_host(array: Array) -> np.ndarray:
    return array.get() if _is_cupy(array) else np.asarray(array)


def single(array: Array) -> Array:
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)


def noise(rng: np.random.Generator, shape: tuple[int, ...], xp: Namespace) -> Array:
    """Uniform on (−½, ½): five times as quick to draw as normal numbers, and as good a sketch."""
    own = rng if xp is np else xp.random.default_rng(int(rng.integers(2**63)))
    return own.random(shape) - 0.5


def jax_has_gpu() -> bool:
    """JAX is imported only when its GPU build is installed, since that takes a second."""
    if _gpu_is_hidden() or not any(find_spec(f"jax_cuda{number}_plugin") for number in (12, 13)):
        return False
    import jax

    return jax.default_backend() == "gpu"


def cupy_on_a_gpu() -> Namespace | None:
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


def _is_cupy(array: Array) -> bool:
    return type(array).__module__.partition(".")[0] == "cupy"
