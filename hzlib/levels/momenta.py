"""The momenta of swept levels, from their amplitudes on a few hundred configurations."""

import dataclasses
from collections.abc import Sequence
from functools import partial

import numpy as np
from jaxtyping import Complex, Int

from hzlib.errors import HzlibError
from hzlib.levels.pure import Pure
from hzlib.network.block_state import BlockTree
from hzlib.network.conversion import combination, to_mps
from hzlib.network.schmidt import within
from hzlib.network.state import Tree
from hzlib.systems.automorphisms import site_permutations
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spectrum import Level, Spectrum
from hzlib.systems.translations import Translations, periods_of, translations_among

Configurations = Int[np.ndarray, "samples sites"]
_MOST_SITES, _MOST_TRANSLATIONS, _SAMPLES = 512, 12, 256
_NUMBERS, _BOND = 2**23, 256  # of a state as it is sampled
_LEAST_AGREEMENT = 0.9


def with_momenta(
    system: Hamiltonian, spectrum: Spectrum[Pure], count: int, rng: np.random.Generator
) -> Spectrum[Pure]:
    """Equal levels with the same labels are recombined into eigenstates of the translations."""
    if system.n_sites > _MOST_SITES or not len(periods_of(system)):
        return spectrum
    shifts = translations_among(system, site_permutations(system, 2**14))
    levels, done = list(spectrum.levels), set[int]()
    for first, level in enumerate(levels[:count] if shifts else ()):
        if first not in done:
            alike = [
                k
                for k, one in enumerate(spectrum.levels)
                if one.labels == level.labels
                and abs(one.energy - level.energy) <= 3 * spectrum.resolution
            ]
            done.update(alike)
            for k, labelled in zip(
                alike, _labelled([levels[k] for k in alike], shifts, rng), strict=True
            ):
                levels[k] = labelled
    return dataclasses.replace(spectrum, levels=tuple(levels))


def _labelled(
    levels: list[Level[Pure]], shifts: Translations | None, rng: np.random.Generator
) -> list[Level[Pure]]:
    """(T ψ_b)(s) = Σ_a ψ_a(s) T_ab is solved for T_ab. Unchanged if they span no eigenstates."""
    assert shifts is not None
    try:
        chains = [to_mps(_dense(level.state(), _NUMBERS), _BOND) for level in levels]
    except HzlibError:
        return levels
    drawn = np.vstack([_drawn(*chain, rng) for chain in chains])
    used = 1 + rng.permutation(len(shifts.permutations) - 1)[:_MOST_TRANSLATIONS]
    images = [drawn, *(drawn[:, permutation] for permutation in shifts.permutations[used])]
    values = np.array([_amplitudes(*chain, np.vstack(images)) for chain in chains])
    own, *moved = values.T.reshape(len(images), len(drawn), len(levels))
    weights = 1 / np.linalg.norm(own, axis=1, keepdims=True)
    matrices = np.array([np.linalg.lstsq(weights * own, weights * one)[0] for one in moved])
    mixed = np.tensordot(np.exp(2j * np.pi * rng.random(len(used))), matrices, 1)
    turn = np.linalg.eigh(mixed + mixed.conj().T)[1]
    phases = np.einsum("ak,tab,bk->kt", turn.conj(), matrices, turn)
    agreement = (phases @ shifts.characters[:, used].conj().T).real / len(used)
    if agreement.max(axis=1).min() < _LEAST_AGREEMENT:
        return levels
    rows, labelled = agreement.argmax(axis=1), []
    for level, column in zip(levels, np.argsort(rows), strict=True):
        labels = level.labels | {"momentum": shifts.momenta[rows[column]].tolist()}
        state = level.state if len(set(rows)) == 1 else partial(_combined, levels, turn[:, column])
        labelled.append(dataclasses.replace(level, labels=labels, state=state))
    return labelled


def _combined(levels: Sequence[Level[Pure]], weights: np.ndarray) -> Tree:
    return combination([_dense(level.state(), 2**25) for level in levels], weights)


def _dense(state: Pure, numbers: int) -> Tree:
    if isinstance(state, BlockTree):
        return within(state, numbers)[0].dense()
    assert isinstance(state, Tree)
    return state


def _drawn(order: list[int], tensors: list[np.ndarray], rng: np.random.Generator) -> Configurations:
    """From |ψ|² of a left-canonical chain, going from its right end."""
    drawn, right = np.zeros((_SAMPLES, len(order)), int), np.ones((_SAMPLES, 1))
    for site, tensor in zip(order[::-1], tensors[::-1], strict=True):
        options = np.tensordot(right, tensor, (1, 2))
        weights = np.square(np.abs(options)).sum(axis=1).cumsum(axis=1)
        drawn[:, site] = (weights < rng.random((_SAMPLES, 1)) * weights[:, -1:]).sum(axis=1)
        right = options[np.arange(_SAMPLES), :, drawn[:, site]]
        right /= np.linalg.norm(right, axis=1, keepdims=True)
    return drawn


def _amplitudes(
    order: list[int], tensors: list[np.ndarray], configurations: Configurations
) -> Complex[np.ndarray, " samples"]:
    left = np.ones((len(configurations), 1))
    for site, tensor in zip(order, tensors, strict=True):
        joined = np.empty((len(left), tensor.shape[2]), np.result_type(left, tensor))
        for digit in range(tensor.shape[1]):
            chosen = configurations[:, site] == digit
            joined[chosen] = left[chosen] @ tensor[:, digit]
        left = joined
    return left[:, 0]
