"""Seeded systems with symmetries, degeneracies and very unequal couplings, and their oracle."""

import dataclasses

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from hzlib.systems.hamiltonian import Hamiltonian
from tests.dense import sparse_matrix, spin_operators

KINDS = "heisenberg", "ferromagnet", "zeeman", "xxz", "twisted", "xyz", "tfi", "ising", "general"


def drawn_system(seed, n_sites):
    """On a ring, a star, a complete or a random graph.

    Half of those of up to 10 spins are in a random frame, where the matrix is one block.
    """
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    graph, sites = (
        rng.choice(["ring", "ring", "chain", "star", "all", "random"]),
        np.arange(n_sites),
    )
    pairs = np.argwhere(np.triu(np.ones((n_sites, n_sites)), 1))
    steps, extra = np.minimum(np.diff(pairs), n_sites - np.diff(pairs))[:, 0], {}
    sizes = 10 ** rng.uniform(-8 * rng.integers(2), 0, len(pairs) + n_sites)
    if graph == "ring":
        pairs = np.concatenate([np.stack([sites, (sites + d) % n_sites], 1) for d in (1, 2)])
        second = rng.choice([0, 0.5, sizes[0]]) * (n_sites > 4)
        weights = np.repeat([1, second], n_sites)
        extra = {"positions": sites[:, None] * 1.0}
    elif graph == "chain":
        weights = (np.diff(pairs)[:, 0] == 1) * sizes[
            np.minimum(pairs[:, 0], n_sites - pairs[:, 1])
        ]
    elif graph == "random":
        weights = (rng.random(len(pairs)) < 2.5 / n_sites) * sizes[: len(pairs)]
    else:
        weights = np.where(pairs[:, 0] == 0, 1, sizes[0] * (graph == "all") * (steps > 0))
    a, b, c = rng.normal(size=3)
    coupling = {
        "ferromagnet": -np.eye(3),
        "xxz": np.diag([1, 1, 2 * a]),
        "twisted": np.array([[1, b, 0], [-b, 1, 0], [0, 0, a]]),
        "xyz": np.diag([a, b, c]),
        "tfi": np.diag([a, 0, 0]),
        "ising": np.diag([0, 0, a]),
        "general": rng.normal(size=(3, 3)),
    }.get(kind, np.eye(3))
    has_field = kind in ("zeeman", "tfi") or (kind in KINDS[3:] and rng.integers(2))
    field = np.tile([0, 0, has_field * rng.choice([c, 0.3, sizes[-1]])], (n_sites, 1))
    if n_sites < 6 and rng.integers(2):
        extra["spins"] = 1.0 if graph == "ring" else rng.choice([0.5, 1, 1.5], n_sites)
    present = weights != 0
    exchange = weights[present, None, None] * coupling
    system = Hamiltonian(n_sites, pairs[present], exchange, field, rng.normal(), **extra)
    if rng.integers(2) and n_sites <= 10:
        turn = Rotation.random(random_state=seed).as_matrix()
        system = system.rotated(np.tile(turn, (n_sites, 1, 1)))
    return system.relabelled(rng.permutation(n_sites))


class Oracle:
    """The dense spectrum, without the offset, from each block that no matrix element leaves."""

    def __init__(self, system):
        self.system, self.spin = system, spin_operators(system.spins)
        self.matrix = sparse_matrix(dataclasses.replace(system, offset=0.0))
        owners = connected_components(abs(self.matrix) > 0)[1]
        blocks = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
        self._blocks = [(rows, *np.linalg.eigh(self._dense(rows))) for rows in blocks]
        self.energies = np.sort(np.concatenate([energies for _, energies, _ in self._blocks]))
        self.norm = max(np.abs(self.energies).max(), 1e-300)
        self.total = [sum(site[a] for site in self.spin) for a in range(3)]

    def _dense(self, rows):
        block = self.matrix[rows][:, rows].toarray()
        return block if block.imag.any() else block.real

    def ground_space(self):
        """Its vectors and their uncertainty, or None where the oracle cannot tell them."""
        above = (self.energies - self.energies[0]) / self.norm
        count = np.count_nonzero(above < 1e-11)
        if above[count - 1] > 4e-15:
            return None
        gap = above[count] if count < len(above) else 1
        vectors, done = np.zeros((len(above), count), complex), 0
        for rows, energies, own in self._blocks:
            lowest = own[:, energies <= self.energies[count - 1]]
            vectors[rows, done : (done := done + lowest.shape[1])] = lowest
        return vectors, 1e-9 + 1e-13 / gap

    def means(self, vectors):
        """⟨S_i^a⟩ and Re⟨S_i^a S_j^b⟩, over the columns."""
        applied = np.array([[(one @ vectors).ravel() for one in site] for site in self.spin])
        spin = (applied @ vectors.ravel().conj()).real / vectors.shape[1]
        flat = applied.reshape(spin.size, -1)
        products = (flat.conj() @ flat.T).real.reshape(*spin.shape, *spin.shape)
        return spin, products.swapaxes(1, 2) / vectors.shape[1]

    def check_labels(self, vector, labels, tolerance=1e-8):
        """Each label is an eigenvalue of its operator on `vector`."""
        axis = np.array(labels.get("axis", [0, 0, 1]))
        along = sum(weight * part for weight, part in zip(axis, self.total, strict=True))
        shape = [round(2 * spin) + 1 for spin in self.system.spins]
        if "sz" in labels:
            assert np.linalg.norm(along @ vector - labels["sz"] * vector) < tolerance
        if "total_spin" in labels:
            squared, spin = sum(one @ (one @ vector) for one in self.total), labels["total_spin"]
            assert np.linalg.norm(squared - spin * (spin + 1) * vector) < 1e-2
        if "parity" in labels:
            turned = vector.reshape(shape)
            for site, spin in enumerate(self.system.spins):
                own = np.tensordot(axis, [m.toarray() for m in spin_operators([spin])[0]], 1)
                m, states = np.linalg.eigh(own)
                sign = states * (-1.0) ** np.round(spin - m) @ states.conj().T
                turned = np.moveaxis(np.tensordot(sign, turned, (1, site)), 0, site)
            assert np.linalg.norm(turned.ravel() - labels["parity"] * vector) < tolerance
        if "momentum" in labels:
            phase = np.exp(-1j * np.pi * labels["momentum"][0])
            assert np.linalg.norm(self.shifted(vector) - phase * vector) < tolerance

    def shifted(self, vectors):
        """On a ring: each spin moves from x to x + 1."""
        places = self.system.positions[:, 0].round().astype(int)
        sources = np.argsort(places)[places - 1]
        shape = [round(2 * spin) + 1 for spin in self.system.spins]
        return vectors.reshape(*shape, -1).transpose(*sources, -1).reshape(vectors.shape)
