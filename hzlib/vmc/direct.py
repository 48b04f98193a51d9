"""Independent bit strings from |ψ|² of the tree itself, before its projection."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact, Int

from hzlib.network.arithmetic import matmul
from hzlib.vmc.blocks import Wiring
from hzlib.vmc.kernels import Bits


def bit_strings(
    wiring: Wiring, uniform: Float[Array, "count vertices"], tensors: Sequence[Array]
) -> Bits:
    """From a tree of isometries, with one uniform number for each vertex and string.

    A node in the state v has M = T·v. Its left child gets a column of M, drawn by its weight, and
    hands back its u; the right child then gets uᵀM.
    """
    n_blocks, count, columns = len(wiring.blocks), len(uniform), {}

    def visit(vertex: int, state: Inexact[Array, "count out"]) -> Inexact[Array, "count out"]:
        tensor = tensors[vertex]
        state /= jnp.linalg.norm(state, axis=1, keepdims=True)
        matrix = tensor.reshape(-1, tensor.shape[-1])
        spread = matmul(state, matrix.T).reshape(count, *tensor.shape[:-1])
        if vertex < n_blocks:
            rows = _drawn_in_two(jnp.abs(spread) ** 2, uniform[:, vertex])
            for place, site in enumerate(reversed(wiring.blocks[vertex])):
                columns[site] = (rows >> place) % 2 == 1
            return tensor[rows]
        left, right = wiring.children[vertex - n_blocks]
        column, _ = _drawn((jnp.abs(spread) ** 2).sum(1), uniform[:, vertex])
        first = visit(left, spread[np.arange(count), :, column])
        second = visit(right, (first[:, :, None] * spread).sum(1))
        up = matmul((first[:, :, None] * second[:, None]).reshape(count, -1), matrix)
        return up / jnp.linalg.norm(up, axis=1, keepdims=True)

    visit(len(tensors) - 1, jnp.ones((count, 1), tensors[-1].dtype))
    return jnp.stack([columns[site] for site in range(len(columns))], axis=1)


def _drawn(
    weights: Float[Array, "count options"], uniform: Float[Array, " count"]
) -> tuple[Int[Array, " count"], Float[Array, " count"]]:
    """An option for each row, and where within that option the uniform number fell."""
    options = weights.shape[1]
    cumulative = matmul(weights, jnp.triu(jnp.ones((options, options), weights.dtype)))
    target = (1 - uniform) * cumulative[:, -1]
    # An option of no weight is never taken, whatever the rounding.
    last = jnp.where(weights > 0, np.arange(options), 0).max(axis=1)
    reached = (cumulative >= target[:, None]) & (weights > 0)
    choice = jnp.where(reached.any(axis=1), reached.argmax(axis=1), last)
    place = np.arange(len(weights)), choice
    return choice, jnp.clip((cumulative[place] - target) / weights[place], 0, 1)


def _drawn_in_two(weights: Float[Array, "count options"], uniform: Float[Array, " count"]) -> Array:
    """The high bits and then the low ones: two short running sums in place of a long one."""
    low = 1 << weights.shape[1].bit_length() // 2
    weights = weights.reshape(len(weights), -1, low)
    high, uniform = _drawn(weights.sum(2), uniform)
    return low * high + _drawn(weights[np.arange(len(weights)), high], uniform)[0]
