"""Spins and correlations of a projected state, as derivatives of ⟨H⟩ by the couplings.

The local energy is linear in J and h. With every pair wired, its gradient holds the estimator of
each S_i^a S_j^b and S_i^a. Their means over the group are those of the projected state.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc import kernels
from hzlib.vmc.blocks import Wiring, wired
from hzlib.vmc.group import ABOUT_X, ABOUT_Z, symmetries_of
from hzlib.vmc.kernels import Bits, Couplings, Projector
from hzlib.vmc.sampler import Sampler, projector
from hzlib.vmc.state import Projection, Sector

BINS = 32
_IMAGES = 2**14  # in one gradient, which keeps all their vectors


def binned(
    sampler: Sampler, projection: Projection, samples: int, rng: np.random.Generator
) -> tuple[
    Float[np.ndarray, " bins"],
    Float[np.ndarray, "bins sites 3"],
    Float[np.ndarray, "bins sites sites 3 3"],
]:
    """Each bin's weight, and that times its ⟨S_i^a⟩ and Re⟨S_i^a S_j^b⟩, in the input's frame."""
    sector, tensors = projection.sector, projection.tensors
    n_sites, devices = sector.permutations.shape[1], sampler.mesh.size
    # In a real state, a term with one S_y has no mean.
    kinds = {"single_flips": sector.modulus == 1, "real": not np.iscomplexobj(tensors[0])}
    wiring = wired(projection.blocks, projection.children, ~np.eye(n_sites, dtype=bool), **kinds)
    every_pair = dataclasses.replace(sampler, wiring=wiring)
    each = -(-samples // (BINS * devices))
    calls = -(-each // max(1, _IMAGES // len(sector.flips)))
    size = devices * -(-each // calls)
    strings = sampler.draw(tensors, sector, BINS * calls * size, rng).reshape(BINS, calls, size, -1)
    shared = tensors, projector(sector), sampler.couplings
    orbits = _orbits(sector.permutations[~sector.flips])
    bins = []
    for batches in strings:
        found = [every_pair.run(_gradients, batch, *shared) for batch in batches]
        weight, pairs, singles = (
            np.sum(parts, (0, 1), float) for parts in zip(*found, strict=True)
        )
        pairs = (pairs + pairs.transpose(1, 0, 3, 2)).transpose(2, 3, 0, 1)
        pairs[*np.diag_indices(n_sites)] = weight * np.eye(3) / 4
        turns = _spin_rotations(sector) @ projection.rotation
        spin = _averaged(singles.T, sector.permutations.min(axis=0)) @ turns.mean(axis=0)
        twirl = np.einsum("rac,rbd->abcd", turns, turns).reshape(9, 9) / len(turns)
        bins.append((weight, spin, _averaged(pairs.reshape(-1, 9), orbits) @ twirl))
    weights, spins, correlations = map(np.array, zip(*bins, strict=True))
    return weights, spins, correlations.reshape(BINS, n_sites, n_sites, 3, 3)


def over_partners(
    system: Hamiltonian,
    projection: Projection,
    spins: Float[np.ndarray, "bins sites 3"],
    correlations: Float[np.ndarray, "bins sites sites 3 3"],
) -> tuple[np.ndarray, np.ndarray]:
    """Their mean over the states that H's symmetries make of this one, in the user's sector."""
    symmetries = symmetries_of(system)
    if not projection.chosen:
        group = symmetries.permutations
        orbits, shape = _orbits(group), correlations.shape
        spins = np.array([_averaged(one, group.min(axis=0)) for one in spins])
        correlations = np.array([_averaged(one.reshape(-1, 9), orbits) for one in correlations])
        correlations = correlations.reshape(shape)
    if system.sz is None and symmetries.isotropic:
        return 0 * spins, np.einsum("...aa,bc->...bc", correlations, np.eye(3) / 3)
    # Time reversal changes the momentum, and the flip does not.
    reversible = symmetries.mirrored(0) is not None or not projection.chosen
    paired = system.sz is None and reversible and not system.field.any()
    return 0 * spins if paired else spins, correlations


def _gradients(
    wiring: Wiring, bits: Bits, tensors: Sequence[Array], group: Projector, couplings: Couplings
) -> tuple[Array, ...]:
    def energy(couplings: Couplings) -> tuple[Array, Array]:
        amplitude, applied, _ = kernels.values(wiring, bits, tensors, group, couplings)
        return (amplitude.conj() * applied).real.sum(), (jnp.abs(amplitude) ** 2).sum()

    gradient, weight = jax.grad(energy, has_aux=True)(couplings)
    return weight[None], gradient.exchange[None], gradient.field[None]


def _orbits(group: np.ndarray) -> np.ndarray:
    """For each ordered pair of sites, the first pair that the group makes of it."""
    n_sites = group.shape[1]
    first = np.arange(n_sites**2)
    for element in group:
        first = np.minimum(first, (n_sites * element[:, None] + element).ravel())
    return first


def _averaged(values: Float[np.ndarray, "items parts"], orbits: np.ndarray) -> np.ndarray:
    sums = np.zeros_like(values)
    np.add.at(sums, orbits, values)
    return sums[orbits] / np.bincount(orbits)[orbits, None]


def _spin_rotations(sector: Sector) -> Float[np.ndarray, "rotations 3 3"]:
    """Quarter turns stand for all the turns about z, as no term has more than two spins."""
    turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]) if sector.modulus > 2 else np.diag(ABOUT_Z)
    order = 4 if sector.modulus > 2 else sector.modulus
    turns = np.array([np.linalg.matrix_power(turn, power) for power in range(order)])
    return np.concatenate([turns, turns * ABOUT_X]) if sector.flips.any() else turns
