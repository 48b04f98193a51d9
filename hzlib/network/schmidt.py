"""The reduced density matrices of a block state's bonds, and what follows from them."""

import dataclasses

import numpy as np
from jaxtyping import Float

from hzlib.network.block_state import BlockTree, abelian, canonical
from hzlib.tensors.blocks import Matrices
from hzlib.tensors.groups import Group
from hzlib.tensors.truncation import Spectrum


def density_roots(state: BlockTree) -> list[Matrices]:
    """For the bond above each vertex of a canonical state, R with ρ[o, o′] = Σ_k R[k, o] R*[k, o′].

    A multiplet's weight is that of all its members.
    """
    roots: list[Matrices] = [{state.total: state.top[None]}] * (2 * state.n_sites - 1)
    for node in reversed(range(len(state.tensors))):
        weights = {sector: root.T for sector, root in roots[state.n_sites + node].items()}
        centre = state.tensors[node].absorbing(2, weights)
        for leg, child in enumerate(state.children[node].tolist()):
            roots[child] = {
                sector: _root(matrix)
                for sector, matrix in centre.as_matrices(state.group, leg)[1].items()
            }
    return roots


def _root(matrix: np.ndarray) -> np.ndarray:
    weights, vectors = np.linalg.eigh(matrix @ matrix.conj().T)
    return (vectors * np.sqrt(weights.clip(0))).T


def schmidt_weights(group: Group, roots: Matrices) -> Float[np.ndarray, " states"]:
    """The squared Schmidt values of a bond with these `density_roots`; under SU(2), a singlet's."""
    parts = [
        np.repeat(np.square(np.abs(root)).sum(axis=1) / size, size)
        for root, size in zip(roots.values(), map(group.dimension, roots), strict=True)
    ]
    return np.sort(np.concatenate(parts))[::-1]


def truncated(state: BlockTree, states: int) -> tuple[BlockTree, float]:
    """The state with at most so many states on a bond, and the sum of the weights dropped.

    If nothing is left, its root has no blocks.
    """
    state, lost = canonical(state), 0.0
    tensors, roots = list(state.tensors), density_roots(state)
    for node, pair in enumerate(state.children.tolist()):
        for leg, child in enumerate(pair):
            if child >= state.n_sites:
                spectrum = Spectrum(roots[child])
                kept, left = spectrum.heaviest(state.group, states, states)
                basis = spectrum.basis(kept or spectrum.heaviest(state.group, 1)[0])
                lost, below = lost + left, child - state.n_sites
                tensors[below] = tensors[below].absorbing(2, {q: one.T for q, one in basis.items()})
                bras = {sector: rows.conj().T for sector, rows in basis.items()}
                tensors[node] = tensors[node].absorbing(leg, bras)
    # Each bond chose its sectors alone, so they may no longer fuse to the total.
    reached = [set(space) for space in state.spaces[: state.n_sites]]
    for (left, right), tensor in zip(state.children.tolist(), tensors, strict=True):
        reached.append(
            {o for a, b, o in tensor.blocks if a in reached[left] and b in reached[right]}
        )
    if not reached[-1]:
        tensors[-1] = tensors[-1]._replace(blocks={})
        return dataclasses.replace(state, tensors=tuple(tensors)), 1.0
    return canonical(dataclasses.replace(state, tensors=tuple(tensors))), lost


def dense_size(state: BlockTree, states: float = np.inf) -> float:
    """The numbers in the state written out, with its bonds cut to so many states."""
    sizes = np.array(state.dimensions, float)
    sizes[state.n_sites :] = np.minimum(sizes[state.n_sites :], states)
    return float(sizes[state.children].prod(axis=1) @ sizes[state.n_sites :])


def within(state: BlockTree, numbers: float) -> tuple[BlockTree, float]:
    """`truncated` until it takes at most so many numbers when written out; or the state itself."""
    state = abelian(state) if state.total else state  # one member needs few of a multiplet's states
    states = state.bond_dimension
    while states > 16 and dense_size(state, states) > numbers:
        states = int(0.9 * states)
    return (state, 0.0) if states == state.bond_dimension else truncated(state, states)
