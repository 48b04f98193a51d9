"""Lanczos recurrences of many state vectors at once, in JAX, with no matrix stored.

The vectors are the last axis, so that each index that is looked up serves them all, and that axis
is sharded over the devices. Every sector of every vector has a recurrence of its own.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Inexact, Int

from hzlib.ed.tables import Tables

Vectors = Inexact[Array, "chunks chunk vectors"]
Numbers = Float[Array, "sectors vectors"]
_MOVES_AT_A_TIME = 64  # gathers in one fused loop; more spill the registers
_SPLIT = PartitionSpec(None, None, "vectors")


def chunk_for(devices: Sequence[Any], states: float) -> int:
    """States in one pass of the loop: a CPU's tables must stay in cache, and a GPU needs work."""
    return 128 if devices[0].platform == "cpu" else 2 ** int(np.log2(states / 64).clip(7, 17))


def recurrence(
    tables: Tables,
    start: Inexact[np.ndarray, "chunks chunk vectors"],
    devices: Sequence[Any],
    *,
    double: bool,
) -> Iterator[Float[np.ndarray, "2 sectors vectors"]]:
    """(β_k, α_k) of β_{k+1} v_{k+1} = (H − α_k) v_k − β_k v_{k−1}, where β_0 v_0 = `start`.

    The number of vectors must be a multiple of the number of devices.
    """
    mesh = Mesh(np.array(devices), ("vectors",))
    real = np.dtype(np.float64 if double else np.float32)

    def precision(*arrays: np.ndarray) -> np.dtype:
        return np.result_type(real, 1j if any(map(np.iscomplexobj, arrays)) else 1)

    cast = Tables(*(t if t.dtype.kind == "i" else t.astype(precision(t)) for t in tables))
    begin, advance = _programs(mesh, int(tables.sector[-1]) + 1, precision(start, *tables))
    # The precision is set for each call, since the caller's code runs between the steps.
    with jax.enable_x64(double):
        placed = jax.device_put(cast, NamedSharding(mesh, PartitionSpec()))
        state = begin(placed, jax.device_put(start, NamedSharding(mesh, _SPLIT)))
    del start
    while True:
        with jax.enable_x64(double):
            state, numbers = advance(placed, *state)
        yield np.asarray(numbers, np.float64)
        # A donated buffer is reused only by the output in its own place.
        state = state[1], state[0], state[2]


@cache
def _programs(mesh: Mesh, sectors: int, dtype: np.dtype) -> tuple[Any, Any]:
    def begin(tables: Tables, start: Array) -> tuple[Vectors, Vectors, Array]:
        vectors = start.astype(dtype)
        squares = lax.map(lambda chunk: _dot(chunk, chunk), vectors)
        norms = jnp.sqrt(jax.ops.segment_sum(squares, tables.sector, sectors))
        return vectors, jnp.zeros_like(vectors), jnp.stack([norms, norms])

    def sharded(function: Any, arguments: int) -> Any:
        specs = PartitionSpec(), *[_SPLIT] * arguments
        return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_SPLIT, check_vma=False)

    return jax.jit(sharded(begin, 1)), jax.jit(sharded(step, 3), donate_argnums=(1, 2))


def step(
    tables: Tables, current: Vectors, previous: Vectors, norms: Float[Array, "2 sectors vectors"]
) -> tuple[tuple[Vectors, Vectors, Array], Float[Array, "2 sectors vectors"]]:
    """One step on the vectors u_k = β_k v_k, with `norms` = (β_k, β_{k−1}).

    u_{k+1} overwrites u_{k−1} chunk by chunk, so that two arrays of vectors are all it needs.
    """
    beta = norms[0]
    inverse, earlier = jnp.where(norms > 1e-15, 1 / norms, 0)

    def update(vectors: Vectors, change: Any, partner: Any) -> tuple[Vectors, Numbers]:
        """Replace each chunk, and sum its product with `partner` by sector."""

        def one(vectors: Vectors, chunk: Array) -> tuple[Vectors, Array]:
            new = change(chunk, tables.sector[chunk], vectors[chunk])
            vectors = lax.dynamic_update_index_in_dim(vectors, new, chunk, 0)
            return vectors, _dot(partner(chunk, vectors), vectors[chunk])

        vectors, sums = lax.scan(one, vectors, jnp.arange(len(vectors)))
        # In two stages: a running sum over millions of states would lose single precision.
        groups = 256 * tables.sector + jnp.arange(len(sums)) % 256
        sums = jax.ops.segment_sum(sums, groups, 256 * len(beta))
        return vectors, sums.reshape(len(beta), 256, -1).sum(1)

    following, overlap = update(
        previous,
        lambda chunk, s, old: (
            inverse[s] * apply(tables, current, chunk) - (beta * earlier)[s] * old
        ),
        lambda chunk, _: current[chunk],
    )
    alpha = inverse * overlap
    following, squares = update(
        following,
        lambda chunk, s, old: old - (alpha * inverse)[s] * current[chunk],
        lambda chunk, vectors: vectors[chunk],
    )
    return (current, following, jnp.stack([jnp.sqrt(squares), beta])), jnp.stack([beta, alpha])


def apply(tables: Tables, vectors: Vectors, chunk: Array) -> Inexact[Array, "chunk vectors"]:
    """One chunk of Hψ, by the formula of `Tables`."""
    row, column = tables.row[chunk], tables.column[chunk]
    weights = _rows(tables.values, _rows(tables.left, row) + _rows(tables.right, column))
    # An entry of zero reads the first state, which is always in cache.
    sources = jnp.where(weights != 0, _rows(tables.starts, row) + _rows(tables.ranks, column), 0)
    # Left to itself, the compiler would look the indices up again for every vector.
    weights, sources = lax.optimization_barrier((weights, sources))
    flat = vectors.reshape(-1, vectors.shape[-1])
    total = tables.diagonal[chunk][:, None] * vectors[chunk]
    for move in range(weights.shape[1]):
        total += weights[:, move, None] * _rows(flat, sources[:, move])
        if (move + 1) % _MOVES_AT_A_TIME == 0:
            total = lax.optimization_barrier(total)
    return total


def _rows(table: Array | np.ndarray, indices: Int[Array, "..."]) -> Array:
    return jnp.asarray(table).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _dot(first: Array, second: Array) -> Float[Array, " vectors"]:
    return (first.conj() * second).real.sum(0)
