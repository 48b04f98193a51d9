"""Operators carried up, and density matrices carried down, a tree of isometries in NumPy."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Inexact

from hzlib.network.state import Tree

# Intermediate arrays are cut into pieces of about this many numbers.
_PIECE = 2**20
Densities = Sequence[Inexact[np.ndarray, "size size"]]
"""A tree's `bond_densities`."""


def pieces(count: int, size: int) -> Iterator[slice]:
    """Slices of `count` items of `size` numbers each, small enough to work on at once."""
    step = max(1, _PIECE // size)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def applied(
    operators: Inexact[np.ndarray, "k a a"], tensor: Inexact[np.ndarray, "a b out"]
) -> Inexact[np.ndarray, "k a b out"]:
    """(X_k ⊗ 1) T."""
    flat = operators.reshape(-1, len(tensor)) @ tensor.reshape(len(tensor), -1)
    return flat.reshape(len(operators), *tensor.shape)


def lift(
    operators: Inexact[np.ndarray, "k a a"], tensor: Inexact[np.ndarray, "a b out"]
) -> Inexact[np.ndarray, "k out out"]:
    """T† (X_k ⊗ 1) T."""
    tensor, out = np.ascontiguousarray(tensor), tensor.shape[2]
    adjoint = tensor.reshape(-1, out).conj().T
    lifted = np.empty((len(operators), out, out), np.result_type(operators, tensor))
    for piece in pieces(len(operators), tensor.size):
        images = applied(operators[piece], tensor)
        np.matmul(adjoint, images.reshape(len(images), -1, out), out=lifted[piece])
    return lifted


def bond_densities(tree: Tree) -> list[Inexact[np.ndarray, "size size"]]:
    """The reduced density matrix of the sites under each vertex, in that vertex's basis."""
    densities = [np.outer(tree.top, tree.top.conj())] * (2 * tree.n_sites - 1)
    for node in reversed(range(len(tree.tensors))):
        tensor = tree.tensors[node]
        weighted = _weighted(tensor, densities[tree.n_sites + node])
        left, right = tree.children[node]
        densities[left] = np.tensordot(weighted, tensor.conj(), ([1, 2], [1, 2]))
        densities[right] = np.tensordot(weighted, tensor.conj(), ([0, 2], [0, 2]))
    return densities


def _weighted(
    tensor: Inexact[np.ndarray, "a b out"], matrix: Inexact[np.ndarray, "out new"]
) -> Inexact[np.ndarray, "a b new"]:
    """T @ matrix, as one product."""
    return (tensor.reshape(-1, len(matrix)) @ matrix).reshape(*tensor.shape[:2], -1)
