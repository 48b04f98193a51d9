"""Bounded memory for functions of many walkers."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Shaped

Output = TypeVar("Output")


def in_chunks(
    function: Callable[[Shaped[Array, "n ..."]], Output],
    walkers: Shaped[Array, "walkers ..."],
    chunk: int | None,
) -> Output:
    """function(walkers), at most `chunk` walkers at a time, for a function that keeps them apart.

    The last chunk is filled up with repeats, so that only one shape is compiled.
    """
    total = len(walkers)
    if chunk is None or chunk >= total:
        return function(walkers)
    count = -(-total // chunk)
    size = -(-total // count)
    padded = jnp.concatenate([walkers, walkers[: count * size - total]])
    outputs = jax.lax.map(function, padded.reshape(count, size, *walkers.shape[1:]))
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:total], outputs)
