"""Dense vectors and matrices, written without the library's kernels: the tests' oracle."""

from dataclasses import replace
from functools import lru_cache, reduce
from math import prod
from operator import matmul
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from hzlib.systems.hamiltonian import Hamiltonian

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")
HALF_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2


def operator(n_sites, factors):
    """The Kronecker product of {site: 2×2 matrix}; site 0 is the slowest index."""
    return reduce(np.kron, [factors.get(site, np.eye(2)) for site in range(n_sites)])


def spin_matrices(spin):
    """Sx, Sy and Sz from Schwinger bosons: state n has m = s − n."""
    quanta = round(2 * spin)
    lower = np.diag(np.sqrt([(n + 1) * (quanta - n) for n in range(quanta)]), -1)
    return (
        np.array([lower.T + lower, 1j * (lower - lower.T), lower.T @ lower - lower @ lower.T]) / 2
    )


def spin_operators(spins):
    """[site][axis], as sparse matrices on the whole space; site 0 is the slowest index."""
    return _spin_operators(tuple(spins))


@lru_cache(maxsize=4)
def _spin_operators(spins):
    sizes = [round(2 * spin) + 1 for spin in spins]

    def embedded(site, matrix):
        before, after = (sparse.identity(prod(part)) for part in (sizes[:site], sizes[site + 1 :]))
        return sparse.kron(sparse.kron(before, sparse.csr_array(matrix)), after, "csr")

    return [[embedded(k, matrix) for matrix in spin_matrices(s)] for k, s in enumerate(spins)]


def terms_matrix(spins, rows):
    """The sparse matrix of rows [coefficient, name, sites]."""
    operators = spin_operators(spins)
    matrix = 0j * operators[0][2]

    def dot(first, second):
        return sum(a @ b for a, b in zip(first, second, strict=True))

    for coefficient, name, sites in rows:
        s = [operators[site] for site in sites]
        if name == "dot":
            term = dot(*s)
        elif name == "biquadratic":
            term = dot(*s) @ dot(*s)
        elif name == "dot_dot":
            term = dot(*s[:2]) @ dot(*s[2:])
        elif name == "chirality":
            cross = [s[1][a - 2] @ s[2][a - 1] - s[1][a - 1] @ s[2][a - 2] for a in range(3)]
            term = dot(s[0], cross)
        else:
            named = [{"x": x, "y": y, "z": z, "+": x + 1j * y, "-": x - 1j * y} for x, y, z in s]
            term = reduce(matmul, [own[letter] for own, letter in zip(named, name, strict=True)])
        matrix = matrix + coefficient * term
    return matrix


def sparse_matrix(system):
    """H of any system. Site 0 is the slowest index, and m falls from +s."""
    spin = spin_operators(system.spins)
    matrix = terms_matrix(system.spins, system.terms)
    matrix = matrix + system.offset * sparse.identity(matrix.shape[0])
    same = np.repeat(np.arange(system.n_sites), 2).reshape(-1, 2)
    couplings = [*system.exchange, *system.single_ion]
    for (i, j), coupling in zip([*system.pairs, *same], couplings, strict=True):
        for a, b in np.argwhere(coupling):
            matrix = matrix + coupling[a, b] * (spin[i][a] @ spin[j][b])
    for site, a in np.argwhere(system.field):
        matrix = matrix + system.field[site, a] * spin[site][a]
    return matrix


def dense_matrix(system):
    return sparse_matrix(system).toarray()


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


def random_any_system(spins, rng):
    """`random_system` on these spins (four or more), with single-ion terms and every named term."""
    n = len(spins)
    anisotropy = rng.normal(size=(n, 3, 3))
    sizes = {"biquadratic": 2, "chirality": 3, "dot_dot": 4, "zxy": 3}
    terms = [[rng.normal(), name, rng.permutation(n)[:size]] for name, size in sizes.items()]
    (i, j, k), hop = rng.permutation(n)[:3], complex(*rng.normal(size=2))
    terms += [[hop, "+z-z", [i, j, k, i]], [hop.conjugate(), "z+z-", [i, k, j, i]]]
    anisotropy += anisotropy.transpose(0, 2, 1)
    return replace(random_system(n, rng), spins=spins, single_ion=anisotropy, terms=terms)


def random_shape(n_sites, rng):
    """Any binary tree: two random subtrees join until one is left."""
    roots, children = list(range(n_sites)), []
    while len(roots) > 1:
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(n_sites + len(children) - 1)
    return np.array(children, int).reshape(-1, 2)
