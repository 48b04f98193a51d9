"""Code that is written once for several array libraries: NumPy, `jax.numpy` and CuPy."""

import sys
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


def _is_cupy(array: Array) -> bool:
    return type(array).__module__.partition(".")[0] == "cupy"
