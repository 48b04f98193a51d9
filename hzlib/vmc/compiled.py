"""Local energies of one plain tree on the JAX kernels, with the samples split over the devices."""

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Complex, PRNGKeyArray

from hzlib.network.direct import direct_samples
from hzlib.network.local_energy import local_energy
from hzlib.network.packed import Packed, pack
from hzlib.network.state import Tree
from hzlib.network.terms import Terms, packed_terms
from hzlib.optim.sharding import AXIS
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.sampler import compiled, on_cpu

# Numbers in a batch's largest array: on a CPU as many as stay in the cache.
_NUMBERS = {True: 2**21, False: 2**26}
_BATCHES = {True: (16, 256), False: (16, 8192)}


def direct_energies(
    system: Hamiltonian, tree: Tree, count: int, rng: np.random.Generator, mesh: Mesh
) -> Complex[np.ndarray, " count"]:
    """On independent samples of a tree of isometries, less the offset.

    It computes in float64, since a converged tree's variance is below the rounding of float32.
    """
    least, most = _BATCHES[on_cpu(mesh)]
    bond = tree.bond_dimension
    fitting = _NUMBERS[on_cpu(mesh)] // (tree.n_sites * bond + 8 * bond**2)
    batch = min(max(fitting, least), most, -(-count // mesh.size))

    def share(keys: PRNGKeyArray, packed: Packed, terms: Terms) -> Complex[Array, " batch"]:
        return local_energy(packed, terms, direct_samples(keys[0], packed, batch)).total

    split, whole = PartitionSpec(AXIS), PartitionSpec()
    sharded = jax.shard_map(
        share, mesh=mesh, in_specs=(split, whole, whole), out_specs=split, check_vma=False
    )
    program = compiled(sharded, mesh)
    with jax.enable_x64(True):
        packed = pack(tree, np.float64)
        arguments = jax.device_put(
            (packed, packed_terms(system, tree, packed)), jax.NamedSharding(mesh, whole)
        )
        rounds = -(-count // (batch * mesh.size))
        keys = rng.integers(2**32, size=(rounds, mesh.size, 2), dtype=np.uint32)
        energies = [np.asarray(program(row, *arguments)) for row in keys]
    return np.concatenate(energies)[:count]
