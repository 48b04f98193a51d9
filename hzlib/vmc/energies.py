"""Local energies of a plain tree: in NumPy, or on the JAX kernels where that is quicker."""

import math
from typing import Any

import numpy as np
from jaxtyping import Complex

from hzlib.devices import blas_threads, has_gpu
from hzlib.network.couplings import compress_couplings
from hzlib.network.sampled import chain_energies
from hzlib.network.state import Tree
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.statistics import chain_stats, rounding, variance_columns

# What a sample costs NumPy, in seconds: for each site, and for each entry of the tensors.
_FOR_A_SITE, _FOR_AN_ENTRY = 1e-5, 5e-9
# From this cost on, JAX's start and its compilation are repaid.
_WORTH_COMPILING = 40.0
# On a CPU, JAX's fused loops lead only where NumPy's matrix products are small.
_LARGEST_BOND, _MOST_CHANNELS = 32, 6
_STEPS = 16
# The sampled energy may lie this many of its errors from the contracted one.
LARGEST_DEVIATION = 5.0
# No error bar is smaller than this, since samples of an eigenstate share their rounding.
_PRECISION = 1e-14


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


def sampled_columns(
    system: Hamiltonian, local: np.ndarray, energy: float, error: float = 0.0
) -> dict[str, Any]:
    """Under |ψ|², the mean of E_loc is ⟨H⟩ and the mean of |E_loc − ⟨H⟩|² is the variance."""
    scale, mean = system.scale, chain_stats(local)
    floor = _PRECISION * (system.n_sites * scale + abs(energy))
    row: dict[str, Any] = {
        "mc_energy": system.offset + scale * mean.mean,
        "mc_error": math.hypot(scale * mean.error, floor),
        "tau": mean.tau,
        "r_hat": mean.r_hat,
        **variance_columns(system, mean, energy),
        "warnings": [],
    }
    if scale * np.sqrt(mean.variance) < rounding(system):
        # An eigenstate's local energies differ by rounding alone, which has no time series.
        row |= {"tau": 1.0, "r_hat": 1.0}
    elif mean.drifting:
        row["warnings"].append(
            f"The Markov chains drift or disagree (R-hat {mean.r_hat:.2f}), so `mc_energy` and "
            "`variance` are less certain than their errors say. Ask for more samples."
        )
    deviation = abs(row["mc_energy"] - energy)
    error, kind = math.hypot(error, row["mc_error"]), "weighted" if error else "contracted"
    if not deviation <= LARGEST_DEVIATION * error + rounding(system):
        row["warnings"].append(
            f"`mc_energy` lies {deviation:.3g} from the {kind} energy, with an error of "
            f"{error:.2g}. The {kind} one is the more reliable; ask for more samples."
        )
    return row
