"""Sampling a plain tree on the JAX kernels, and when that is chosen."""

import numpy as np
import pytest

import hzlib
from hzlib.network.state import balanced_shape, random_tree
from hzlib.vmc.energies import sampled_energies, samples_with_jax
from hzlib.vmc.statistics import chain_stats
from tests.dense import dense_matrix, dense_vector, random_system


def test_jax_gives_the_dense_energy_and_variance_from_independent_samples():
    rng = np.random.default_rng(0)
    system, tree = random_system(4, rng), random_tree(balanced_shape(range(4)), 2, rng)
    vector = dense_vector(tree)
    applied = dense_matrix(system) @ vector - system.offset * vector
    energy = np.vdot(vector, applied).real
    local = sampled_energies(system, tree, 8000, rng, with_jax=True)
    stats = chain_stats(local)
    assert local.dtype == complex and len(np.unique(local)) == local.size >= 8000
    assert abs(stats.mean - energy) < 4 * stats.error < 0.2 and stats.tau < 1.2
    assert stats.variance == pytest.approx(np.vdot(applied, applied).real - energy**2, rel=0.25)


def test_jax_is_chosen_for_large_work_and_on_a_cpu_only_where_products_are_small():
    chain, square = map(hzlib.hamiltonian, ("chain:64", "square:8x8"))
    tree = random_tree(balanced_shape(range(64)), 4, np.random.default_rng(0))
    assert not samples_with_jax(chain, 2048, tree, gpu=True)
    assert samples_with_jax(chain, 10**6, tree, gpu=False)
    assert not samples_with_jax(square, 10**6, tree, gpu=False)
    assert samples_with_jax(square, 10**6, gpu=True)
    assert not samples_with_jax(hzlib.hamiltonian("chain:64"), 10**6, gpu=False)
