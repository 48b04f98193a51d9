"""Local energies of a plain tree: in NumPy, or on the JAX kernels where that is quicker."""

import numpy as np
from jaxtyping import Complex

from hzlib.devices import blas_threads, has_gpu
from hzlib.network.couplings import compress_couplings
from hzlib.network.sampled import chain_energies
from hzlib.network.state import Tree
from hzlib.systems.hamiltonian import Hamiltonian

# What a sample costs NumPy, in seconds: for each site, and for each entry of the tensors.
_FOR_A_SITE, _FOR_AN_ENTRY = 1e-5, 5e-9
# From this cost on, JAX's start and its compilation are repaid.
_WORTH_COMPILING = 40.0
# On a CPU, JAX's fused loops lead only where NumPy's matrix products are small.
_LARGEST_BOND, _MOST_CHANNELS = 32, 6
_STEPS = 16


def samples_with_jax(
    system: Hamiltonian, samples: int, tree: Tree | None = None, *, gpu: bool
) -> bool:
    """Whether `sampled_energies` runs on the JAX kernels. Without a tree: whatever the tree."""
    entries = 0 if tree is None else sum(tensor.size for tensor in tree.tensors)
    seconds = samples * (_FOR_A_SITE * system.n_sites + _FOR_AN_ENTRY * entries)
    if seconds < _WORTH_COMPILING or not system.is_quadratic_spin_half:
        return False
    if gpu or tree is None:
        return gpu
    nodes = compress_couplings(tree.children, system.pairs, system.exchange)
    channels = max((max(node.across.shape) for node in nodes), default=0)
    return tree.bond_dimension <= _LARGEST_BOND and channels <= _MOST_CHANNELS


def sampled_energies(
    system: Hamiltonian,
    tree: Tree,
    samples: int,
    rng: np.random.Generator,
    *,
    with_jax: bool | None = None,
) -> Complex[np.ndarray, "steps chains"]:
    """At least `samples` local energies of a tree of isometries, less the offset.

    NumPy runs heat-bath chains. JAX draws independent samples, which are chains with τ = 1.
    """
    if with_jax is None:
        with_jax = samples_with_jax(system, samples, tree, gpu=False) or (
            samples_with_jax(system, samples, tree, gpu=True) and has_gpu()
        )
    if not with_jax:
        return chain_energies(system, tree, samples, rng)
    from hzlib.vmc.compiled import direct_energies
    from hzlib.vmc.sampler import local_mesh

    count = _STEPS * max(_STEPS, -(-samples // _STEPS))
    return direct_energies(system, tree, count, rng, local_mesh(blas_threads())).reshape(_STEPS, -1)
