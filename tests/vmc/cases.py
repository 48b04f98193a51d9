"""Systems of 12 spins or fewer, and their projections written out as dense vectors."""

from functools import cache, reduce

import jax
import numpy as np
from scipy import sparse

import hzlib
from hzlib.network.state import balanced_shape, random_tree
from hzlib.optim.sharding import device_mesh
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.blocks import tabulated
from hzlib.vmc.descent import at_rest
from hzlib.vmc.group import symmetries_of
from hzlib.vmc.sampler import Sampler
from hzlib.vmc.state import Projection
from tests.dense import HALF_PAULI


def ring(n_sites, exchange, field=(0, 0, 0)):
    pairs = [(site, (site + 1) % n_sites) for site in range(n_sites)]
    return Hamiltonian(n_sites, pairs, [exchange] * n_sites, [field] * n_sites)


def spin_operator(n_sites, site, axis):
    sizes = sparse.eye_array(2**site), HALF_PAULI[axis], sparse.eye_array(2 ** (n_sites - site - 1))
    return reduce(sparse.kron, sizes).tocsr()


def matrix_of(system):
    n = system.n_sites
    spins = [[spin_operator(n, site, axis) for axis in range(3)] for site in range(n)]
    total = system.offset * sparse.eye_array(2**n)
    for bond, a, b in np.argwhere(system.exchange):
        i, j = system.pairs[bond]
        total = total + system.exchange[bond, a, b] * spins[i][a] @ spins[j][b]
    for site, axis in np.argwhere(system.field):
        total = total + system.field[site, axis] * spins[site][axis]
    return total.tocsr()


def all_strings(n_sites):
    return (np.arange(2**n_sites)[:, None] >> np.arange(n_sites)[::-1]) % 2 == 1


def vector_of(blocks, children, tensors):
    parts = [(list(sites), table) for sites, table in zip(blocks, tensors, strict=False)]
    for (left, right), tensor in zip(children, tensors[len(blocks) :], strict=True):
        states = np.einsum("xa,yb,abo->xyo", parts[left][1], parts[right][1], tensor)
        parts.append((parts[left][0] + parts[right][0], states.reshape(-1, tensor.shape[2])))
    sites, states = parts[-1]
    return states.reshape([2] * len(sites)).transpose(np.argsort(sites)).ravel()


def images_of(vector, sector):
    """U_g ψ, where U_g takes the spin at site i to site g[i], and may turn all spins over."""
    n_sites = sector.permutations.shape[1]
    vector = vector * (all_strings(n_sites).sum(axis=1) % sector.modulus == sector.downs)
    cube = vector.reshape([2] * n_sites)
    moved = [np.moveaxis(cube, range(n_sites), element).ravel() for element in sector.permutations]
    return np.array(
        [one[::-1] if flip else one for one, flip in zip(moved, sector.flips, strict=True)]
    )


def projected_vector(state, tensors=None):
    vector = vector_of(state.blocks, state.children, tensors or state.tensors)
    return factor_of(state.sector) * (
        state.sector.characters.conj() @ images_of(vector, state.sector)
    )


def factor_of(sector):
    signs = 1 - 2 * all_strings(sector.permutations.shape[1])
    if sector.factor is None:
        return np.ones(len(signs))
    return np.exp(np.einsum("si,ij,sj->s", signs, sector.factor, signs) / 2)


def expectation(matrix, vector):
    return (np.vdot(vector, matrix @ vector) / np.vdot(vector, vector)).real


@cache
def case(name, devices=1):
    """The input, its sampler, and a random tree projected on a non-trivial sector."""
    rng = np.random.default_rng(1)
    name, _, factor = name.partition(", with a ")
    source, downs, number = {
        "torus": lambda: (hzlib.hamiltonian("square:3x4,periodic,J2=0.4"), 6, 5),
        "generic ring": lambda: (ring(12, rng.normal(size=(3, 3)), rng.normal(size=3)), 0, 3),
        "odd Ising ring": lambda: (ring(9, np.diag([0, 0, 1.0]), (0.6, 0, 0)), 1, 1),
    }[name]()
    symmetries = symmetries_of(source)
    sector = symmetries.sectors(downs)[number]
    shape = balanced_shape(rng.permutation(source.n_sites))
    blocks, children, tensors = tabulated(
        random_tree(shape, 3, rng, real=name != "generic ring"), 4
    )
    children = tuple(map(tuple, children.tolist()))
    sampler = Sampler.of(symmetries.system, blocks, children, device_mesh(jax.devices()[:devices]))
    if factor:
        pairs = rng.normal(size=(source.n_sites, source.n_sites, 2)) @ [1, 1j]
        pairs = np.mean([pairs[np.ix_(one, one)] for one in sector.permutations], axis=0)
        pairs = 0.15 * (pairs + pairs.T)
        sector = sector._replace(factor=pairs if np.iscomplexobj(tensors[0]) else pairs.real)
    parts = (
        tuple(blocks),
        children,
        tuple(tensors),
        at_rest(tensors),
        np.zeros((0, 4)),
        np.zeros((0, 2)),
    )
    return source, symmetries.system, sampler, Projection(symmetries.rotation, sector, *parts)
