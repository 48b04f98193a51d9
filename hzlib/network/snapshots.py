"""Independent measurements of every site of a state, each site in a basis of its own.

A subtree is measured in a pure state v of its bond, and leaves behind u, the amplitude of its
outcome in each state of that bond. The left subtree goes first, in one component of its mixed
state; the right one depends on the outcome.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Inexact, Int

from hzlib.network.state import Tree

Bases = Sequence[Inexact[np.ndarray, "states outcomes"]]
Outcomes = Int[np.ndarray, "count sites"]

_HELD = 2**22  # numbers at a time


def vector_outcomes(
    vector: Inexact[np.ndarray, " states"], bases: Bases, count: int, rng: np.random.Generator
) -> Outcomes:
    """Site 0 is the vector's slowest index."""
    for basis in bases:
        # Each product moves the slowest index to the end.
        vector = (vector.reshape(len(basis), -1).T @ basis.conj()).ravel()
    weights = np.abs(vector) ** 2
    drawn = rng.choice(len(weights), count, p=weights / weights.sum())
    return np.stack(np.unravel_index(drawn, [len(basis) for basis in bases]), axis=1)


def tree_outcomes(tree: Tree, bases: Bases, count: int, rng: np.random.Generator) -> Outcomes:
    """From a tree of isometries."""
    largest = max((tensor.shape[0] * tensor.shape[1] for tensor in tree.tensors), default=1)
    batch = max(1, _HELD // max(largest, sum(tree.dimensions)))
    sizes = np.diff([*range(0, count, batch), count])
    return np.concatenate([_batch(tree, bases, size, rng) for size in sizes])


def _batch(tree: Tree, bases: Bases, count: int, rng: np.random.Generator) -> Outcomes:
    n_sites, rows = tree.n_sites, np.arange(count)
    outcomes = np.empty((count, n_sites), np.int64)
    # A vertex holds its v until it has been measured, and then its u.
    held = {2 * n_sites - 2: np.tile(tree.top, (count, 1))}
    visits = [(2 * n_sites - 2, 0)]
    while visits:
        vertex, stage = visits.pop()
        if vertex < n_sites:
            bras = bases[vertex].conj()
            outcomes[:, vertex] = _drawn(np.abs(held[vertex] @ bras) ** 2, rng)
            held[vertex] = bras.T[outcomes[:, vertex]]
            continue
        tensor, (left, right) = tree.tensors[vertex - n_sites], tree.children[vertex - n_sites]
        matrix = tensor.reshape(-1, tensor.shape[2])
        if stage == 2:
            pairs = held.pop(left)[:, :, None] * held.pop(right)[:, None]
            held[vertex] = _normalised(pairs.reshape(count, -1) @ matrix)
            continue
        joint = (held[vertex] @ matrix.T).reshape(count, *tensor.shape[:2])
        if stage == 0:
            held[left] = _normalised(joint[rows, :, _drawn((np.abs(joint) ** 2).sum(axis=1), rng)])
        else:
            held[right] = _normalised((held[left][:, None] @ joint)[:, 0])
        visits += [(vertex, stage + 1), (right if stage else left, 0)]
    return outcomes


def _drawn(
    weights: Float[np.ndarray, "count choices"], rng: np.random.Generator
) -> Int[np.ndarray, " count"]:
    sums = np.cumsum(weights, axis=1)
    return (sums[:, :-1] <= rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)


def _normalised(vectors: Inexact[np.ndarray, "count size"]) -> Inexact[np.ndarray, "count size"]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
