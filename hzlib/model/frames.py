"""Local frames in which the classical ground state has every spin up."""

import numpy as np
from jaxtyping import Complex, Float
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.transform import Rotation

from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spin import SPIN
from hzlib.tree.couplings import coupling_matrix

_RESTARTS = 8
_DENSE_UP_TO = 64
# Couplings under this, in units of the system's scale, are too weak to fix an angle.
_NEGLIGIBLE = 1e-3


def classical_directions(system: Hamiltonian) -> Float[np.ndarray, "sites 3"]:
    """Unit vectors m that minimise Σ m_iᵀ J m_j / 4 + Σ h·m / 2: the best of a few restarts.

    Short spins first grow along the softest modes, which finds long-range order; then they align
    with their local fields at full length. The result depends on the system alone.
    """
    system = system.normalised()
    n_sites = system.n_sites
    couplings = coupling_matrix(n_sites, system.pairs, system.exchange) / 2
    matrix = couplings.toarray() if n_sites <= _DENSE_UP_TO else couplings
    field = system.field[:, :, None]
    stiffness = np.linalg.norm(system.field, axis=1) + 1e-12
    np.add.at(stiffness, system.pairs, np.linalg.norm(system.exchange, 2, axis=(1, 2))[:, None] / 2)

    def exchange_field(spins: np.ndarray) -> np.ndarray:
        return (matrix @ spins.reshape(3 * n_sites, -1)).reshape(spins.shape)

    def lengths(spins: np.ndarray) -> np.ndarray:
        return np.sqrt((spins**2).sum(axis=1, keepdims=True)) + 1e-300

    spins = previous = 0.1 * np.random.default_rng(0).normal(size=(n_sites, 3, _RESTARTS))
    # Order spreads by a few sites an iteration.
    stage = int(30 + 5 * np.sqrt(n_sites))
    for iteration in range(2 * stage):
        growing = iteration < stage
        force = -(exchange_field(spins) + field) / stiffness[:, None, None]
        moved = spins + 0.8 * force + (0.85 if growing else 0.6) * (spins - previous)
        if growing:
            moved -= (1 - iteration / stage) * 0.5 * spins
        previous = spins
        spins = moved / (np.maximum(lengths(moved), 1) if growing else lengths(moved))
        if iteration == stage:
            previous = spins
    energies = (spins * (exchange_field(spins) / 2 + field)).sum(axis=(0, 1))
    return spins[:, :, np.argmin(energies)]


def classical_frames(
    system: Hamiltonian, directions: Float[np.ndarray, "sites 3"]
) -> Float[np.ndarray, "sites 3 3"]:
    """Rotations R with R_i m_i = ẑ, for `system.rotated`.

    The angle about ẑ makes the spin-flip term of a strong bond real and negative, along a
    spanning tree of the strongest bonds.
    """
    helper = np.eye(3)[np.argmin(np.abs(directions), axis=1)]
    first = np.cross(helper, directions)
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    raising = first + 1j * np.cross(directions, first)
    raising *= _phases(system.normalised(), raising, directions)[:, None]
    return np.stack([raising.real, raising.imag, directions], axis=1)


def spinor_rotations(frames: Float[np.ndarray, "sites 3 3"]) -> Complex[np.ndarray, "sites 2 2"]:
    """U with U S_a U† = (R S)_a: it takes a spinor in the frame to the same spinor outside it."""
    quaternions = Rotation.from_matrix(frames.transpose(0, 2, 1)).as_quat()
    return quaternions[:, 3, None, None] * np.eye(2) - 2j * np.tensordot(
        quaternions[:, :3], SPIN, 1
    )


def _phases(
    system: Hamiltonian,
    raising: Complex[np.ndarray, "sites 3"],
    directions: Float[np.ndarray, "sites 3"],
) -> Complex[np.ndarray, " sites"]:
    """The factor e^{iφ} for each site's raising vector e_x + i e_y."""
    first, second = system.pairs.T

    def element(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("ba,bac,bc->b", left[first], system.exchange, right[second])

    pairing, hopping = element(raising, raising), element(raising, raising.conj())
    tilts = np.stack([element(raising, directions), element(directions, raising)], axis=1)

    # A site with no flip bond to an earlier one falls back on its own largest term.
    anchors = np.full(system.n_sites, -_NEGLIGIBLE, complex)
    candidates = np.concatenate([tilts, 0.1 * np.sqrt(pairing * hopping)[:, None]], axis=1)
    owners = np.stack([first, second, first], axis=1).ravel()
    weakest_first = np.argsort(np.abs(candidates).ravel(), kind="stable")
    weakest_first = weakest_first[np.abs(candidates).ravel()[weakest_first] > _NEGLIGIBLE]
    anchors[owners[weakest_first]] = candidates.ravel()[weakest_first]
    phases = -anchors.conj() / np.abs(anchors)

    flips = np.maximum(np.abs(pairing), np.abs(hopping))
    strong = np.flatnonzero(flips > _NEGLIGIBLE)
    shape = (system.n_sites, system.n_sites)
    costs = sparse.csr_array((1 / flips[strong], (first[strong], second[strong])), shape=shape)
    forest = csgraph.minimum_spanning_tree(costs)
    keys = first * system.n_sites + second
    _, components = csgraph.connected_components(forest, directed=False)
    for root in np.unique(components, return_index=True)[1][np.bincount(components) > 1]:
        order, parents = csgraph.breadth_first_order(forest, root, directed=False)
        for site, parent in zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True):
            bond = np.searchsorted(keys, min(site, parent) * system.n_sites + max(site, parent))
            # Ties, as in an Ising bond across the spins, go to the pairing term.
            if abs(pairing[bond]) > 0.9 * abs(hopping[bond]):
                term = pairing[bond] * phases[parent]
            else:
                term = (hopping[bond] if site < parent else hopping[bond].conj()) / phases[parent]
            phases[site] = -term.conj() / abs(term)
    return phases
