"""Dense vectors and matrices, written without the library's kernels: the tests' oracle."""

from functools import reduce
from pathlib import Path

import numpy as np
import pytest

from hzlib.systems.hamiltonian import Hamiltonian

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")
HALF_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2


def operator(n_sites, factors):
    """The Kronecker product of {site: 2×2 matrix}; site 0 is the slowest index."""
    return reduce(np.kron, [factors.get(site, np.eye(2)) for site in range(n_sites)])


def dense_matrix(system):
    n = system.n_sites
    matrix = system.offset * np.eye(2**n, dtype=complex)
    for (i, j), coupling in zip(system.pairs, system.exchange, strict=True):
        for spin, row in zip(HALF_PAULI, coupling, strict=True):
            matrix += operator(n, {i: spin, j: np.tensordot(row, HALF_PAULI, 1)})
    for site, field in enumerate(system.field):
        matrix += operator(n, {site: np.tensordot(field, HALF_PAULI, 1)})
    return matrix


def dense_vector(tree):
    """The tree's state, not normalised."""
    blocks = [([site], np.eye(2)) for site in range(tree.n_sites)]
    for (left, right), tensor in zip(tree.children, tree.tensors, strict=True):
        states = np.einsum("xa,yb,abo->xyo", blocks[left][1], blocks[right][1], tensor)
        blocks.append((blocks[left][0] + blocks[right][0], states.reshape(-1, tensor.shape[2])))
    sites, states = blocks[-1]
    return (states @ tree.top).reshape([2] * tree.n_sites).transpose(np.argsort(sites)).ravel()


def dense_energy(system, tree):
    vector = dense_vector(tree)
    return (np.vdot(vector, dense_matrix(system) @ vector) / np.vdot(vector, vector)).real


def random_system(n_sites, rng, density=0.6):
    """Full 3×3 couplings on a random graph, with random fields and an offset."""
    pairs = np.argwhere(np.triu(rng.random((n_sites, n_sites)) < density, 1))
    exchange = rng.normal(size=(len(pairs), 3, 3))
    return Hamiltonian(n_sites, pairs, exchange, rng.normal(size=(n_sites, 3)), rng.normal())


def random_shape(n_sites, rng):
    """Any binary tree: two random subtrees join until one is left."""
    roots, children = list(range(n_sites)), []
    while len(roots) > 1:
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(n_sites + len(children) - 1)
    return np.array(children, int).reshape(-1, 2)
