"""Spectra of a matrix product state |0⟩, from the time evolution of A|0⟩ with A = Σ_j w_j B_j.

B is a spin operator of definite charge; under SU(2), the whole vector S.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Inexact

from hzlib.clock import Clock
from hzlib.dmrg.tdvp import TDVP, Accuracy
from hzlib.network.assembly import AXES, spin_channels
from hzlib.network.block_state import BlockTree, block_overlap, canonical
from hzlib.network.tree_operator import TreeOperator
from hzlib.progress import counted
from hzlib.systems.spin import Site
from hzlib.tensors.blocks import BlockTensor, Space
from hzlib.tensors.groups import SU2, Group, Triple

# For (the operator's charge or None, a sector before, the sector after): a matrix [before, after].
Embedding = dict[tuple[int | None, int, int], np.ndarray]


class Component(NamedTuple):
    """B = Σ_n mixture[n] × the channel n of this charge, leading to the sector `total`."""

    charge: int
    mixture: tuple[complex, ...]
    total: int


def components(state: BlockTree, axis: int, is_mirrored: bool) -> dict[Component, float]:
    """The spectrum of S^axis is the sum of theirs with these weights; for a multiplet, its mean.

    If S⁺ and S⁻ are mirror images, one stands for both.
    """
    group, total = state.group, state.total
    if group is SU2:
        return {Component(2, (1,), j): (j + 1) / (total + 1) / 3 for j in SU2.fuse(total, 2)}
    found: dict[Component, float] = defaultdict(float)
    for charge, channels in AXES[group].items():
        row = state.rotation[:, axis] @ channels
        if (weight := float(np.vdot(row, row).real)) > 1e-12:
            largest = row[np.abs(row).argmax()]
            mixture = np.real_if_close((row * abs(largest) / largest / weight**0.5).round(12))
            own = abs(charge) if is_mirrored else charge
            found[Component(own, tuple(mixture.tolist()), group.fuse(total, own)[0])] += weight
    return found


def excited(
    state: BlockTree, weights: Inexact[np.ndarray, " sites"], component: Component
) -> BlockTree | None:
    """A|state⟩, not normalised; None if no state has its charge.

    Each bond holds its old states, and beside them those on which A has acted beneath it.
    """
    group, charge, tensors = state.group, component.charge, []
    spaces, embeddings = dict(enumerate(state.spaces[: state.n_sites])), {}
    for index, size in enumerate(state.dimensions[: state.n_sites]):
        channels = spin_channels(group, Site((size - 1) / 2))[charge]
        matrix = weights[index] * np.tensordot(component.mixture, channels, 1)
        embeddings[index] = dict(_on_a_site(group, size, charge, matrix))
    dtype = np.result_type(weights, np.array(component.mixture), state.tensors[0].sample, float)
    for node, (pair, tensor) in enumerate(zip(state.children.tolist(), state.tensors, strict=True)):
        is_root, node = node == len(state.tensors) - 1, node + state.n_sites
        wanted = [(charge, j, after) for j in tensor.legs[2] for after in group.fuse(j, charge)]
        wanted = [(None, j, j) for j in tensor.legs[2]] + wanted  # type: ignore[assignment,operator]
        wanted = [(charge, state.total, component.total)] if is_root else wanted
        spaces[node], embeddings[node] = _side_by_side(wanted, tensor.legs[2])
        legs = [embeddings.pop(pair[0]), embeddings.pop(pair[1]), embeddings[node]]
        blocks: dict[Triple, np.ndarray] = {}
        for before, block in tensor.blocks.items():
            choices = (
                [key for key in leg if key[1] == j] for leg, j in zip(legs, before, strict=True)
            )
            for keys in product(*choices):
                acted = [key[0] is not None for key in keys]
                after = keys[0][2], keys[1][2], keys[2][2]
                if acted[0] + acted[1] != acted[2] or after[2] not in group.fuse(*after[:2]):
                    continue
                charges = charge * acted[0], charge * acted[1], charge * acted[2]
                moved = group.recoupling(before, charges, after) * block.astype(dtype)
                for leg, key in zip(legs, keys, strict=True):
                    moved = np.tensordot(moved, leg[key], (0, 0))
                blocks[after] = blocks.get(after, 0) + moved
        if not blocks:
            return None
        tensors.append(BlockTensor((spaces[pair[0]], spaces[pair[1]], spaces[node]), blocks))
    return dataclasses.replace(state, tensors=tuple(tensors), member=0)


def _on_a_site(group: Group, size: int, charge: int, matrix: np.ndarray) -> Iterator[tuple]:
    sectors = np.array(group.site_sectors(size))
    for before in np.unique(sectors).tolist():
        yield (None, before, before), np.eye(int(np.sum(sectors == before)))
        for after in set(group.fuse(before, charge)) & set(sectors.tolist()):
            yield (charge, before, after), matrix[sectors == after][:, sectors == before].T


def _side_by_side(parts: list, old: Space) -> tuple[Space, Embedding]:
    space: Space = defaultdict(int)
    starts = []
    for _, before, after in parts:
        starts.append(space[after])
        space[after] += old[before]
    placed = zip(parts, starts, strict=True)
    return dict(space), {key: np.eye(old[key[1]], space[key[2]], start) for key, start in placed}


def correlation(
    operator: TreeOperator,
    start: BlockTree,
    step: float,
    count: int,
    accuracy: Accuracy,
    seed: int,
    clock: Clock,
) -> tuple[Complex[np.ndarray, " times"], int]:
    """⟨φ|e^(−iHt)|φ⟩ / ⟨φ|φ⟩ at t = 0, step, … 2 × count × step, and the largest χ.

    It is ⟨φ(−t/2)|φ(t/2)⟩, so each state goes half the way; if all is real, one is the other's
    conjugate.
    """
    start, is_real = canonical(start), not (operator.is_complex or start.is_complex)
    signs = (-1j,) if is_real else (-1j, 1j)
    evolutions = [TDVP(operator, start, accuracy, seed, real_time=True) for _ in signs]
    values, bra, bond = [1 + 0j], start, 1
    for _ in counted(range(count), f"evolving at χ ≤ {accuracy.max_bond}", count):
        for evolution, sign in zip(evolutions, signs, strict=True):
            evolution.sweep(sign * step, clock)
        ket = evolutions[0].state()
        values.append(block_overlap(bra, ket))
        bra = ket.mapped(np.conj) if is_real else evolutions[1].state()
        values.append(block_overlap(bra, ket))
        bond = max(bond, ket.bond_dimension)
    return np.array(values), bond


def lines_of(
    values: Complex[np.ndarray, " times"], step: float, lowest: float, width: float
) -> tuple[Float[np.ndarray, " lines"], Float[np.ndarray, " lines"]]:
    """The correlation's Fourier transform as lines from `lowest` up, broadened by σ = `width`."""
    count, times = 4 * len(values), step * np.arange(len(values))
    shifted = values * np.exp(1j * lowest * times - (width * times) ** 2 / 2)
    return lowest + 2 * np.pi / step * np.arange(count) / count, np.fft.irfft(shifted, count)
