"""Code that is written once for several array libraries: NumPy, `jax.numpy` and CuPy."""

import math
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
    if isinstance(array, np.ndarray):
        return array
    return array.get() if _is_cupy(array) else np.asarray(array)


def double(array: Array) -> Array:
    return array.astype(complex if array.dtype.kind == "c" else float, copy=False)


class Noise:
    """Random numbers for sketches, uniform on (−½, ½).

    They are windows of one pool: drawing afresh would cost as much as the sketch, and on a GPU
    making a generator costs far more.
    """

    def __init__(self, rng: np.random.Generator, xp: Namespace = np) -> None:
        self.rng, self.xp = rng, xp
        self._pool, self._size = None, 0

    def __call__(self, *shape: int) -> Array:
        size = math.prod(shape)
        if self._pool is None or 2 * size > self._size:
            self._size = 3 * size + 4096
            self._pool = self.xp.asarray(self.rng.random(self._size, np.float32) - 0.5)
        start = int(self.rng.random() * (self._size - size))
        return self._pool[start : start + size].reshape(shape)  # type: ignore[index]


def _is_cupy(array: Array) -> bool:
    return type(array).__module__.partition(".")[0] == "cupy"
