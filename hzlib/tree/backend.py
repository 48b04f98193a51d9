"""Code that is written once for both libraries: NumPy on a CPU, `jax.numpy` on a GPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from hzlib.tree import schedule

Array = Any
"""An array of either library. The kernels use only what the two have in common."""
Namespace = Any


def namespace(array: Array) -> Namespace:
    """The library that `array` belongs to."""
    return np if isinstance(array, np.ndarray) else array.__array_namespace__()


def with_row(matrix: Array, index: int | slice, row: Array) -> Array:
    """`matrix` with rows replaced: in place where the library allows it."""
    if isinstance(matrix, np.ndarray):
        matrix[index] = row
        return matrix
    return matrix.at[index].set(row)


def single(array: Array) -> Array:
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)


def rounded(size: int, xp: Namespace) -> int:
    """`size` itself for NumPy. JAX compiles for each shape, so it gets 2ᵏ or 3·2ᵏ, rounded up."""
    return size if xp is np or size == 0 else schedule.rounded(size)


def noise(rng: np.random.Generator, shape: tuple[int, ...], xp: Namespace) -> Array:
    """Uniform on (−½, ½): five times as quick to draw as normal numbers, and as good a sketch."""
    return xp.asarray(rng.random(shape) - 0.5)


@contextmanager
def accelerator() -> Iterator[Namespace]:
    """Yield `jax.numpy` with float64 switched on if JAX has a GPU, else NumPy.

    JAX is imported only when its GPU build is installed, since that takes a second.
    """
    installed = any(find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))
    if installed and os.environ.get("JAX_PLATFORMS") != "cpu":
        import jax

        if jax.default_backend() == "gpu":
            with jax.enable_x64(True):
                yield jax.numpy
            return
    yield np
