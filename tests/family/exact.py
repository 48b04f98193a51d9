"""Dense vectors, for comparison. Site 0 is the highest bit, and bit 1 is spin down."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh


def heisenberg_matrix(system, downs):
    """H among the strings with this many spins down, for isotropic bonds and a field along z."""
    n = system.n_sites
    strings = np.flatnonzero(np.bitwise_count(np.arange(2**n)) == downs)
    spins = 0.5 - (strings[:, None] >> np.arange(n)[::-1] & 1)
    first, second = system.pairs.T
    couplings, products = system.exchange[:, 2, 2], spins[:, first] * spins[:, second]
    rows, bonds = np.nonzero(products < 0)
    turned = strings[rows] ^ (1 << n - 1 - first[bonds]) ^ (1 << n - 1 - second[bonds])
    flips = couplings[bonds] / 2, (rows, np.searchsorted(strings, turned))
    diagonal = products @ couplings + spins @ system.field[:, 2] + system.offset
    return strings, sparse.csr_array(flips, (len(strings),) * 2) + sparse.diags_array(diagonal)


def ground_state(system, downs=None):
    matrix = heisenberg_matrix(system, system.n_sites // 2 if downs is None else downs)[1]
    start = np.random.default_rng(0).normal(size=matrix.shape[0])
    (energy,), vectors = eigsh(matrix, 1, which="SA", v0=start, tol=1e-10)
    return energy, vectors[:, 0]


def susceptibility(below, above, step):
    return -2 * np.log(abs(np.vdot(below, above))) / step**2


def model_vector(model, place, branch):
    """The model's state among the strings of its sector, and its energy."""
    layout, tensors = model.layout, model(place, branch)
    sector, blocks = layout.branches[branch].sector, list(layout.blocks)
    tables = tensors[: len(blocks)]
    for tensor, (left, right) in zip(tensors[len(blocks) :], layout.children, strict=True):
        blocks.append(blocks[left] + blocks[right])
        joined = np.einsum("ia,jb,abo->ijo", tables[left], tables[right], tensor, optimize=True)
        tables.append(joined.reshape(-1, tensor.shape[2]))
    n = len(blocks[-1])
    strings, matrix = heisenberg_matrix(layout.sweep.at(place), sector.downs)
    bits = (strings[:, None] >> np.arange(n)[::-1] & 1).astype(float)
    worth = np.zeros((len(sector.flips), n))
    np.put_along_axis(worth, sector.permutations[:, blocks[-1]], 2.0 ** np.arange(n)[::-1], 1)
    rows = (bits @ worth.T).astype(int) ^ sector.flips * (2**n - 1)
    vector = tables[-1][rows, 0] @ sector.characters.conj()
    signs = 1 - 2 * bits
    vector = vector * np.exp(((signs @ model.factor(place, branch)) * signs).sum(axis=1) / 2)
    vector /= np.linalg.norm(vector)
    return vector, np.vdot(vector, matrix @ vector).real
