"""The symmetry partners of a state, between which it may tunnel.

A tree that breaks a symmetry lies above the ground state by half of the tunnel splitting, and its
bonds hold nothing of its partner, so no sweep finds the way down.
"""

from collections.abc import Iterator

import numpy as np

from hzlib.dmrg.problem import frames
from hzlib.network.state import Tree, turned
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spin import SPIN


def partners(system: Hamiltonian, tree: Tree) -> Iterator[Tree]:
    """The state under time reversal and the rotations by π, where they leave H unchanged."""
    system = system.normalised()
    if not system.field.any():
        tensors = tuple(tensor.conj() for tensor in tree.tensors)
        yield turned(Tree(tree.children, tensors, tree.top.conj()), lambda _: (2j * SPIN[1]).real)
    axes = np.concatenate([frames(system)[0], frames(system)[-1]])
    for k, axis in enumerate(axes):
        rotation = 2 * np.outer(axis, axis) - np.eye(3)
        changes = rotation @ system.exchange @ rotation - system.exchange
        change = max(
            np.abs(changes).max(initial=0), np.abs(system.field @ rotation - system.field).max()
        )
        if change < 1e-12 and np.abs(axes[:k] @ axis).max(initial=0) < 0.99:
            yield turned(
                tree, lambda _, axis=axis: np.real_if_close(2 * np.tensordot(axis, SPIN, 1))
            )


def superposed(first: Tree, second: Tree) -> Tree:
    """The sum of two trees with the same `children`. Its bonds hold any combination of them."""
    tensors = []
    for pair, one, other in zip(first.children, first.tensors, second.tensors, strict=True):
        # A site's leg is shared; on a bond, the second tree's states follow the first's.
        starts = np.where([*(pair < first.n_sites), False], 0, one.shape)
        tensor = np.zeros(starts + other.shape, np.result_type(one, other))
        tensor[tuple(map(slice, one.shape))] = one
        tensor[tuple(slice(start, None) for start in starts)] = other
        tensors.append(tensor)
    tensors[-1] = tensors[-1] @ np.concatenate([first.top, second.top])[:, None]
    return Tree(first.children, tuple(tensors), np.ones(1))
