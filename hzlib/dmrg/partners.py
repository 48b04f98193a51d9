"""The symmetry partners of a state, between which it may tunnel.

A tree that breaks a symmetry lies above the ground state by half of the tunnel splitting, and its
bonds hold nothing of its partner, so no sweep finds the way down.
"""

from collections.abc import Iterator

import numpy as np

from hzlib.dmrg.problem import Problem, frames, is_even_in_time
from hzlib.network.block_state import rotated
from hzlib.network.state import Tree
from hzlib.tensors.groups import U1


def partners(problem: Problem, tree: Tree) -> Iterator[Tree]:
    """The state under time reversal and the rotations by π, where they may leave H unchanged.

    Many-site terms are not looked at: a false partner only costs a try.
    """
    if problem.group is U1 and problem.total:
        return
    system = problem.source.normalised()
    if is_even_in_time(system):
        tensors = tuple(tensor.conj() for tensor in tree.tensors)
        yield rotated(Tree(tree.children, tensors, tree.top.conj()), np.diag([-1.0, 1, -1]))
    axes = np.concatenate([frames(system)[0], frames(system)[-1]])
    matrices = np.concatenate([system.exchange, system.single_ion])
    for k, axis in enumerate(axes):
        rotation = 2 * np.outer(axis, axis) - np.eye(3)
        changes = rotation @ matrices @ rotation - matrices, system.field @ rotation - system.field
        is_new = np.abs(axes[:k] @ axis).max(initial=0) < 0.99
        if is_new and max(np.abs(change).max() for change in changes) < 1e-12:
            yield rotated(tree, rotation)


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
