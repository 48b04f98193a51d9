"""Rows of independent work, spread over the devices."""

from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree


def spread(
    function: Callable[[PyTree, PyTree], PyTree], shared: PyTree, rows: PyTree, mesh: Mesh | None
) -> PyTree:
    """`function(shared, rows)`, with each device of a 1-D mesh taking a part of the leading axis.

    Rows that do not divide evenly are padded with copies of the last. The result is replicated.
    """
    if mesh is None or mesh.size == 1:
        return function(shared, rows)
    count = len(jax.tree.leaves(rows)[0])
    split, whole = PartitionSpec(mesh.axis_names[0]), PartitionSpec()
    padded_rows = np.minimum(np.arange(-(-count // mesh.size) * mesh.size), count - 1)

    def gathered(array: Array) -> Array:
        return jax.lax.with_sharding_constraint(array, NamedSharding(mesh, whole))[:count]

    sharded = jax.shard_map(
        function, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False
    )
    return jax.tree.map(gathered, sharded(shared, jax.tree.map(lambda x: x[padded_rows], rows)))
