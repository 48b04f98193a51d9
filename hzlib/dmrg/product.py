"""Product states by annealing: the start of every sweep, and the answer to a classical problem."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from hzlib.dmrg.annealing import Annealer
from hzlib.dmrg.problem import Problem
from hzlib.dmrg.sector_annealing import anneal_in_sector
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import U1


def classical_axes(system: Hamiltonian) -> Float[np.ndarray, "sites 3"] | None:
    """Each site's axis, if H uses only one component of each spin and so all its terms commute."""
    if system.terms or system.single_ion.any():
        return None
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


def as_spin_halves(system: Hamiltonian) -> Hamiltonian:
    """Spins ½ with the same exchange and field energy in every product of coherent states."""
    if system.is_quadratic_spin_half:
        return system
    lengths = 2 * system.spins
    exchange = system.exchange * lengths[system.pairs].prod(axis=1)[:, None, None]
    return Hamiltonian(system.n_sites, system.pairs, exchange, system.field * lengths[:, None])


def mean_fields(
    problem: Problem, rng: np.random.Generator, out_of_time: Callable[[], bool], effort: int = 1
) -> list[Float[np.ndarray, "sites 3"]]:
    """Low product states of different energies, lowest first, as directions in the input's frame.

    They are real if the problem is, and under U(1) have about the S_z of its sector. Single-ion
    and many-site terms are left to the sweeps.
    """
    n_sites, system, ups = problem.n_sites, as_spin_halves(problem.system), None
    if problem.group is U1:
        ups = round(n_sites * (1 + problem.total / (2 * problem.system.spins.sum())) / 2)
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
    return [annealer.vectors(spins[:, :, replica]) @ problem.rotation for replica in distinct]


def product_energy(system: Hamiltonian, vectors: Float[np.ndarray, "sites 3"]) -> float:
    """The exchange and field energy when spin i points along vectors[i]."""
    system = as_spin_halves(system)
    first, second = vectors[system.pairs.T]
    exchange = np.einsum("ba,bac,bc->", first, system.exchange, second)
    return float(exchange / 4 + (system.field * vectors).sum() / 2)
