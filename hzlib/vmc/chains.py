"""Metropolis chains on |Ψ|² of the projected state itself: a check on the weighted samples."""

import math

import numpy as np
from jaxtyping import Complex

from hzlib.vmc.sampler import Sampler, Strings
from hzlib.vmc.state import Projection

# Fewer steps or chains than this give no meaningful τ and R-hat.
_LEAST = 16
_MOST_CHAINS = 256
_MOVES = 8  # between two samples
_CANDIDATES = 8  # for each chain's start


def chain_energies(
    sampler: Sampler, projection: Projection, samples: int, rng: np.random.Generator
) -> Complex[np.ndarray, "steps chains"]:
    """At least `samples` local energies HΨ(s) / Ψ(s).

    The chains start from direct samples, chosen by their weights, so there is no burn-in.
    """
    tensors, sector = projection.tensors, projection.sector
    chains = sampler.rounded(min(max(_LEAST, samples // 32), _MOST_CHAINS))

    def sums(strings: Strings) -> list[np.ndarray]:
        return [part @ sector.characters.conj() for part in sampler.terms(tensors, sector, strings)]

    def log_density(strings: Strings) -> np.ndarray:
        return 2 * sampler.log_amplitudes(tensors, sector, strings).real

    pool = sampler.draw(tensors, sector, _CANDIDATES * chains, rng)
    weights = np.concatenate([np.abs(sums(part)[0]) for part in np.split(pool, _CANDIDATES)]) ** 2
    strings = rng.choice(pool, chains, p=weights / weights.sum())
    current = log_density(strings)
    bonds = np.argwhere(np.any(sampler.couplings.exchange, axis=(0, 1)))
    energies = np.empty((max(_LEAST, math.ceil(samples / chains)), chains), complex)
    for row in energies:
        for _ in range(_MOVES):
            proposal = _moved(strings, bonds, sector.modulus, rng)
            proposed = log_density(proposal)
            accepted = proposed > current - rng.exponential(size=chains)
            strings[accepted], current[accepted] = proposal[accepted], proposed[accepted]
        amplitude, applied = sums(strings)
        row[:] = applied / amplitude
    return energies


def _moved(strings: Strings, bonds: np.ndarray, modulus: int, rng: np.random.Generator) -> Strings:
    """Turn the spins of a bond or of any pair, or one spin, if that keeps the count."""
    chains, n_sites = strings.shape
    pairs = rng.integers(n_sites, size=(chains, 2))
    if len(bonds):
        pairs = np.where(rng.random((chains, 1)) < 0.75, rng.choice(bonds, chains), pairs)
    if modulus == 1:
        pairs = np.where(rng.random((chains, 1)) < 0.5, pairs[:, :1], pairs)
    moved = strings ^ (pairs[:, :, None] == np.arange(n_sites)).any(axis=1)
    allowed = (moved.sum(axis=1) - strings.sum(axis=1)) % modulus == 0
    return np.where(allowed[:, None], moved, strings)
