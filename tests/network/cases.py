"""Systems, trees and dense answers that the tests of the tree kernels share."""

import numpy as np
from scipy.spatial.transform import Rotation

from hzlib.network.state import Tree, chain_shape, random_tree
from hzlib.systems.hamiltonian import Hamiltonian
from tests.dense import HALF_PAULI, dense_matrix, dense_vector, random_shape, random_system


def case(n_sites, seed=0, *, bond=5, real=False, shape=None):
    """A random 3×3 system, and a random tree on shuffled sites."""
    rng = np.random.default_rng([n_sites, seed])
    system = random_system(n_sites, rng)
    children = random_shape(n_sites, rng) if shape is None else shape(rng.permutation(n_sites))
    return system, random_tree(children, bond, rng, real=real)


def ring(n_sites, coupling=(1, 1, 1), field=(0, 0, 0), *, closed=True, **extras):
    sites = np.arange(n_sites if closed else n_sites - 1)
    pairs = np.column_stack([sites, (sites + 1) % n_sites])
    exchange = np.tile(np.diag(coupling), (len(pairs), 1, 1))
    return Hamiltonian(n_sites, pairs, exchange, np.tile(field, (n_sites, 1)), **extras)


def out_of_gauge(tree, rng):
    """Another state on the same shape, with neither isometries nor norm 1."""
    tensors = tuple(3 * t + rng.normal(size=t.shape) for t in tree.tensors)
    return Tree(tree.children, tensors, 2 * tree.top)


def tree_of(vector, children):
    """A dense state as a tree: identities below the root, which holds the amplitudes."""
    n_sites = len(children) + 1
    under, tensors = [[site] for site in range(n_sites)], []
    for left, right in children:
        a, b = 2 ** len(under[left]), 2 ** len(under[right])
        under.append(under[left] + under[right])
        if len(under[-1]) < n_sites:
            tensors.append(np.eye(a * b).reshape(a, b, -1))
    tensors.append(vector.reshape([2] * n_sites).transpose(under[-1]).reshape(a, b, 1))
    return Tree(children, tuple(tensors), np.ones(1))


def ground_vector(system):
    return np.linalg.eigh(dense_matrix(system))[1][:, 0]


def singlets(n_sites):
    """Singlets on the sites (0, 1), (2, 3), … as a chain: known answers at any length."""
    opening = np.eye(2).reshape(1, 2, 2)
    closing = np.array([[0, 1], [-1, 0]]).reshape(2, 2, 1) / 2**0.5
    tensors = tuple([closing, opening] * (n_sites // 2))[:-1]
    return Tree(chain_shape(range(n_sites)), tensors, np.ones(1))


def haar_quaternions(rng, walkers, n_sites):
    q = rng.normal(size=(walkers, n_sites, 4))
    return q / np.linalg.norm(q, axis=2, keepdims=True)


def bras_of(quaternions):
    return (
        np.ascontiguousarray(np.asarray(quaternions, float)).view(complex).conj().transpose(1, 2, 0)
    )


def dense_bras(quaternions):
    """⟨z_1 … z_N| of each walker."""
    rows = np.ones((len(quaternions), 1))
    for bra in bras_of(quaternions):
        rows = np.einsum("wx,sw->wxs", rows, bra).reshape(len(rows), -1)
    return rows


def dense_local_energies(system, tree, quaternions):
    bras, vector = dense_bras(quaternions), dense_vector(tree)
    return bras @ (dense_matrix(system) @ vector) / (bras @ vector) - system.offset


def dense_moments(system, tree):
    """⟨H⟩ and ⟨H²⟩ − ⟨H⟩²."""
    vector = dense_vector(tree)
    vector /= np.linalg.norm(vector)
    image = dense_matrix(system) @ vector
    energy = np.vdot(vector, image).real
    return energy, np.linalg.norm(image - energy * vector) ** 2


def dense_spins(tree):
    """⟨S_i^a⟩ and Re⟨S_i^a S_j^b⟩."""
    state = dense_vector(tree).reshape([2] * tree.n_sites)
    images = np.array(
        [
            [
                np.moveaxis(np.tensordot(spin, state, (1, site)), 0, site).ravel()
                for spin in HALF_PAULI
            ]
            for site in range(tree.n_sites)
        ]
    )
    products = np.einsum("iax,jbx->ijab", images.conj(), images)
    return (images @ state.ravel().conj()).real, products.real


def assert_sampled_from(tree, bras):
    """The directions n_i of samples of |ψ|² have ⟨n_i⟩ = ⅔⟨S_i⟩ and ⟨n_i n_j⟩ = (⅔)²⟨S_i S_j⟩."""
    count = bras.shape[2]
    directions = 2 * np.einsum("ixw,axy,iyw->iaw", bras, HALF_PAULI, bras.conj()).real
    spins, correlations = dense_spins(tree)
    np.testing.assert_allclose(directions.mean(2), 2 / 3 * spins, atol=4 / np.sqrt(3 * count))
    apart = ~np.eye(tree.n_sites, dtype=bool)
    products = np.einsum("iaw,jbw->ijab", directions, directions)[apart] / count
    np.testing.assert_allclose(products, 4 / 9 * correlations[apart], atol=1.4 / np.sqrt(count))


def schmidt_weights(tree, sites):
    state = np.moveaxis(dense_vector(tree).reshape([2] * tree.n_sites), sites, range(len(sites)))
    return np.linalg.svd(state.reshape(2 ** len(sites), -1), compute_uv=False) ** 2


def rotated(system, tree, rng):
    """The same physics with each spin in a random frame of its own."""
    turns = Rotation.from_quat(rng.normal(size=(system.n_sites, 4)))
    unitaries = [
        w * np.eye(2) - 2j * np.tensordot(axis, HALF_PAULI, 1) for *axis, w in turns.as_quat()
    ]
    factors = unitaries + [np.eye(tensor.shape[2]) for tensor in tree.tensors]
    tensors = tuple(
        np.einsum("xa,yb,abo->xyo", factors[left], factors[right], tensor)
        for (left, right), tensor in zip(tree.children, tree.tensors, strict=True)
    )
    return system.rotated(turns.as_matrix()), Tree(tree.children, tensors, tree.top)


def relabelled(system, tree, rng):
    order = rng.permutation(system.n_sites)
    names = np.concatenate([np.argsort(order), np.arange(len(order), 2 * len(order) - 1)])
    return system.relabelled(order), Tree(names[tree.children], tree.tensors, tree.top)
