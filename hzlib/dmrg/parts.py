"""A system's independent parts, and the tree that joins their states."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from hzlib.network.state import Tree
from hzlib.store.states import RefinedState, Stage
from hzlib.systems.hamiltonian import Hamiltonian

Sites = Int[np.ndarray, " sites"]


def restricted(system: Hamiltonian, sites: Sites) -> Hamiltonian:
    """The terms among `sites`, which are in ascending order. The offset is left out."""
    inside = np.isin(system.pairs, sites).all(axis=1)
    pairs = np.searchsorted(sites, system.pairs[inside])
    return Hamiltonian(
        len(sites), pairs, system.exchange[inside], system.field[sites], tag=system.tag
    )


def combined(
    system: Hamiltonian, pieces: Sequence[Sites], states: Sequence[RefinedState]
) -> RefinedState:
    """The whole system's state. Its stages are those of the last part."""
    others = system.offset + sum(state.energy for state in states[:-1])
    least = max(state.bond_dimension for state in states[:-1])
    stages = {
        max(least, size): Stage(max(least, size), energy + others, seconds)
        for size, energy, seconds in states[-1].stages
    }
    return dataclasses.replace(
        states[-1],
        tree=joined([(sites, one.tree) for sites, one in zip(pieces, states, strict=True)]),
        energy=others + states[-1].energy,
        fingerprint=system.fingerprint,
        stages=tuple(stages.values()),
        converged=all(state.converged for state in states),
        warnings=next((state.warnings for state in states[::-1] if state.warnings), ()),
    )


def joined(parts: Sequence[tuple[Sites, Tree]]) -> Tree:
    """The product of the parts' states, as one tree."""
    n_sites = sum(len(sites) for sites, _ in parts)
    children: list[list[int]] = []
    tensors: list[np.ndarray] = []
    roots = []
    for sites, tree in parts:
        vertices = np.concatenate([sites, n_sites + len(children) + np.arange(len(sites) - 1)])
        children += vertices[tree.children].tolist()
        tensors += tree.tensors
        roots.append((int(vertices[-1]), tree.top))
    while len(roots) > 1:
        (left, first), (right, second), *roots = roots
        children.append([left, right])
        tensors.append(np.outer(first, second)[:, :, None])
        roots.append((n_sites + len(children) - 1, np.ones(1)))
    return Tree(np.array(children, np.int64).reshape(-1, 2), tuple(tensors), roots[0][1])
