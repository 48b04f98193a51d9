"""Between a tree, a state vector and a matrix product state."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Inexact

from hzlib.errors import HzlibError
from hzlib.network.state import Children, Tree, isometric

MOST_NUMBERS = 2**28  # in one array
# Schmidt values below this are left out.
_NEGLIGIBLE = 1e-13


def from_vector(
    vector: Inexact[np.ndarray, " states"], dimensions: Sequence[int], children: Children
) -> Tree:
    """The tree of isometries with this shape. Site 0 is the vector's slowest index."""
    state, axes, tensors = vector.reshape(dimensions), list(range(len(dimensions))), []
    for node, pair in enumerate(children.tolist(), len(dimensions)):
        state = np.moveaxis(state, [axes.index(vertex) for vertex in pair], [0, 1])
        basis, rest = _split(state.reshape(len(state) * state.shape[1], -1))
        tensors.append(basis.reshape(*state.shape[:2], -1))
        state = rest.reshape(-1, *state.shape[2:])
        axes = [node, *(vertex for vertex in axes if vertex not in pair)]
    return Tree(children, tuple(tensors), state / np.linalg.norm(state))


def to_mps(
    tree: Tree, max_bond: int | None = None
) -> tuple[list[int], list[Inexact[np.ndarray, "left site right"]]]:
    """The tree's leaves from left to right, and a left-canonical tensor of norm 1 for each.

    A chain of tensors stands for the vertices that are still to be opened. Its first is the
    orthogonality centre, so what `max_bond` cuts off are the smallest Schmidt values.
    """
    tree, n_sites, order, tensors = isometric(tree), tree.n_sites, [], []
    waiting = [(2 * n_sites - 2, tree.top[None, :, None])]
    while waiting:
        vertex, centre = waiting.pop()
        if vertex < n_sites:
            basis, rest = _split(centre.reshape(-1, centre.shape[2]), max_bond)
            order.append(vertex)
            tensors.append(basis.reshape(*centre.shape[:2], -1))
            if waiting:
                waiting[-1] = waiting[-1][0], np.tensordot(rest, waiting[-1][1], 1)
            else:
                tensors[-1] = tensors[-1] * np.sign(rest)
            continue
        tensor, (first, second) = tree.tensors[vertex - n_sites], tree.children[vertex - n_sites]
        (left, _, right), (a, b, _) = centre.shape, tensor.shape
        if math.prod((left, a, b, right)) > MOST_NUMBERS:
            raise HzlibError(
                f"As a chain, this tree has bonds of over {min(left * a, b * right):,} states. "
                "Give `max_bond`, which keeps the largest Schmidt values."
            )
        opened = np.tensordot(centre, tensor, (1, 2)).transpose(3, 1, 0, 2)
        basis, rest = _split(opened.reshape(b * right, left * a), max_bond)
        waiting += [(int(second), basis.T.reshape(-1, b, right))]
        waiting += [(int(first), rest.T.reshape(left, a, -1))]
    return order, tensors


def combination(trees: Sequence[Tree], weights: Inexact[np.ndarray, " trees"]) -> Tree:
    """Σ weights[k] trees[k], for trees of one shape. Their bonds are put side by side."""
    children, n_sites = trees[0].children, trees[0].n_sites
    sizes = np.array([tree.dimensions for tree in trees])
    starts = (np.cumsum(sizes, axis=0) - sizes) * (np.arange(sizes.shape[1]) >= n_sites)
    dtype, tensors = np.result_type(*{one.dtype for tree in trees for one in tree.tensors}), []
    for node, pair in enumerate(children.tolist()):
        legs = [*pair, n_sites + node]
        tensors.append(np.zeros((starts + sizes)[-1, legs], dtype))
        for tree, first, size in zip(trees, starts[:, legs], sizes[:, legs], strict=True):
            tensors[-1][tuple(map(slice, first, first + size))] = tree.tensors[node]
    top = np.concatenate([weight * tree.top for weight, tree in zip(weights, trees, strict=True)])
    tensors[-1] = tensors[-1] @ top[:, None]
    return Tree(children, tuple(tensors), np.ones(1))


def _split(matrix: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """matrix = basis @ rest, with as few orthonormal columns as its rank allows."""
    wide = matrix.shape[1] > 2 * len(matrix)
    square = np.transpose(np.linalg.qr(matrix.T, mode="r")) if wide else matrix
    basis, values, _ = np.linalg.svd(square, full_matrices=False)
    basis = basis[:, values > _NEGLIGIBLE * values[0]][:, :most]
    return basis, basis.conj().T @ matrix
