"""Product states by annealing: the start of every sweep, and the answer to a classical problem."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from hzlib.dmrg.annealing import Annealer
from hzlib.dmrg.basis import IMPOSSIBLE, joint_charges
from hzlib.dmrg.problem import Problem
from hzlib.dmrg.sector_annealing import anneal_in_sector
from hzlib.network.state import Children, Tree, subtree_sizes
from hzlib.systems.hamiltonian import Hamiltonian


def classical_axes(system: Hamiltonian) -> Float[np.ndarray, "sites 3"] | None:
    """Each site's axis, if H uses only one component of each spin and so all its terms commute."""
    exchange, field = system.exchange / system.scale, system.field / system.scale
    owners = np.concatenate([np.repeat(system.pairs.T.ravel(), 3), np.arange(system.n_sites)])
    used = np.concatenate(
        [exchange.transpose(0, 2, 1).reshape(-1, 3), exchange.reshape(-1, 3), field]
    )
    gram = np.zeros((system.n_sites, 3, 3))
    gram[:, 2, 2] = 1e-300  # a free spin points along z
    np.add.at(gram, owners, used[:, :, None] * used[:, None, :])
    axes = np.linalg.eigh(gram)[1][:, :, -1]
    return axes if np.abs(np.cross(used, axes[owners])).max() <= 1e-13 else None


def mean_fields(
    problem: Problem, rng: np.random.Generator, out_of_time: Callable[[], bool], effort: int = 1
) -> list[Float[np.ndarray, "sites 3"]]:
    """The spin directions of low product states of different energies, lowest first.

    They are real if the problem is, and have about the S_z of its sector.
    """
    n_sites, ups, system = problem.n_sites, problem.ups, problem.system
    axes = np.eye(3)[[0, 2]] if problem.real else np.eye(3)
    annealer = Annealer(system, np.tile(axes, (n_sites, 1, 1)))
    replicas, sweeps = int(np.clip(8000 // n_sites, 2, 32)), int(np.clip(2 * n_sites, 20, 300))
    if ups is None:
        spins = annealer.run(replicas, effort * sweeps, rng, out_of_time)
    else:
        spins = anneal_in_sector(annealer, ups, replicas // 2, effort * sweeps, rng, out_of_time)
    energies = annealer.energies(spins)
    strongest = np.linalg.norm(axes @ system.exchange @ axes.T, 2, axis=(1, 2))
    unfrustrated = -strongest.sum() / 4 - np.linalg.norm(system.field, axis=1).sum() / 2
    tie = 1e-5 * abs(energies[0])
    distinct = np.flatnonzero(np.diff(energies, prepend=-np.inf) > tie)
    if energies[0] <= unfrustrated + tie:
        distinct = distinct[:1]
    return [annealer.vectors(spins[:, :, replica]) for replica in distinct]


def product_energy(system: Hamiltonian, vectors: Float[np.ndarray, "sites 3"]) -> float:
    """⟨H⟩ − offset when spin i points along vectors[i]."""
    first, second = vectors[system.pairs.T]
    exchange = np.einsum("ba,bac,bc->", first, system.exchange, second)
    return float(exchange / 4 + (system.field * vectors).sum() / 2)


def sector_tree(children: Children, vectors: Float[np.ndarray, "sites 3"], ups: int) -> Tree:
    """The part with `ups` up spins of a product state, tilted to have that many on average.

    Each bond keeps the few counts of up spins nearest to their mean.
    """
    n_sites, sizes = len(vectors), subtree_sizes(children).tolist()
    heights, low, high = np.arctanh(0.999 * vectors[:, 2]), -20.0, 20.0
    for _ in range(50):
        chances = (1 + np.tanh(heights + (tilt := (low + high) / 2))) / 2
        low, high = (tilt, high) if chances.sum() < ups else (low, tilt)
    chances = chances.clip(1e-9, 1 - 1e-9)
    x, y, _ = vectors.T
    phases = np.exp(1j * np.arctan2(y, x)) if y.any() else np.where(x < 0, -1, 1)
    amplitudes = list(np.sqrt([chances, 1 - chances]).T * np.stack([np.ones(n_sites), phases], 1))
    means, counts, tensors = chances.tolist(), [np.array([1, 0])] * n_sites, []
    for vertex, (left, right) in enumerate(children.tolist(), n_sites):
        means.append(means[left] + means[right])
        rows = joint_charges(counts[left], counts[right], ups, n_sites - sizes[vertex])
        possible = np.unique(rows[rows != IMPOSSIBLE])
        counts.append(possible[np.abs(possible - means[vertex]) < 3])
        matrix = np.outer(amplitudes[left], amplitudes[right]).reshape(-1, 1)
        matrix = matrix * (rows[:, None] == counts[vertex])
        norms = np.linalg.norm(matrix, axis=0)
        amplitudes.append(norms / norms.max())
        tensors.append((matrix / norms).reshape(len(counts[left]), len(counts[right]), -1))
    return Tree(children, tuple(tensors), np.ones(1))


def product_tree(children: Children, vectors: Float[np.ndarray, "sites 3"]) -> Tree:
    """The tree with χ = 1 in which spin i points along vectors[i]."""
    x, y, z = vectors.T
    across = x + 1j * y if y.any() else x
    spinors = np.where(z >= 0, [1 + z, across], [across.conj(), 1 - z]).T
    spinors = spinors / np.linalg.norm(spinors, axis=1, keepdims=True)
    states = [*spinors, *[np.ones(1)] * len(children)]
    tensors = tuple(np.outer(states[a], states[b])[:, :, None] for a, b in children.tolist())
    return Tree(children, tensors, states[-1])
