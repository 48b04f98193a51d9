"""One axis of devices, and arrays that are split along it or copied to each."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

AXIS = "devices"


def device_mesh(devices: Sequence[jax.Device] | None = None) -> Mesh:
    """A line of devices: by default those of all processes."""
    return Mesh(np.array(jax.devices() if devices is None else devices), (AXIS,))


def replicated(mesh: Mesh) -> NamedSharding:
    """A whole copy on each device."""
    return NamedSharding(mesh, PartitionSpec())


def split(mesh: Mesh, axis: int = 0) -> NamedSharding:
    """Equal pieces along `axis`, one a device."""
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))


def padded(length: int, mesh: Mesh) -> int:
    """The next multiple of the number of devices."""
    return -(-length // mesh.size) * mesh.size


def scattered(array: Array, mesh: Mesh) -> Array:
    """Under jit: pad the last axis with zeros and split it over the devices."""
    extra = padded(array.shape[-1], mesh) - array.shape[-1]
    array = jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, extra)])
    return jax.lax.with_sharding_constraint(array, split(mesh, array.ndim - 1))


def gathered(array: Array, mesh: Mesh) -> Array:
    """Under jit: one collective now, instead of one for each slice that is taken later."""
    return jax.lax.with_sharding_constraint(array, replicated(mesh))


def placed(tree: PyTree, sharding: NamedSharding) -> PyTree:
    """Put host arrays, which every process holds alike, on the devices without communication."""
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.tree.map(
        lambda array: jax.make_array_from_callback(array.shape, sharding, array.__getitem__),
        jax.tree.map(np.asarray, tree),
    )


def bytes_on_devices(tree: PyTree) -> dict[jax.Device, int]:
    """What each of this process's devices holds of `tree`."""
    held: dict[jax.Device, int] = {}
    for array in jax.tree.leaves(tree):
        for shard in array.addressable_shards:
            held[shard.device] = held.get(shard.device, 0) + shard.data.nbytes
    return held
