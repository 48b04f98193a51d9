"""Projective measurements of every spin of a tree of isometries, in NumPy."""

import numpy as np
from jaxtyping import Bool, Complex, Float, Inexact

from hzlib.tree.operators import pieces
from hzlib.tree.state import Tree, subtree_sizes

_Vectors = Inexact[np.ndarray, "count size"]


def bit_strings(tree: Tree, count: int, rng: np.random.Generator) -> Bool[np.ndarray, "count sites"]:
    """Independent measurements along z. True is spin down."""
    return _measured(tree, np.broadcast_to(np.eye(2), (tree.n_sites, count, 2, 2)), rng)


def quaternions(tree: Tree, count: int, rng: np.random.Generator) -> Float[np.ndarray, "count sites 4"]:
    """Independent samples of |ψ(q)|²: each spin is measured along an axis of its own, at random."""
    axes = rng.normal(size=(tree.n_sites, count, 4))
    axes = (axes / np.linalg.norm(axes, axis=2, keepdims=True)).view(complex)
    opposite = axes[..., ::-1].conj() * [-1, 1]
    down = _measured(tree, np.stack([axes, opposite], 2).conj(), rng)
    return np.where(down.T[..., None], opposite, axes).view(float).swapaxes(0, 1)


def log_amplitudes(
    tree: Tree, bits: Bool[np.ndarray, "count sites"]
) -> Complex[np.ndarray, " count"]:
    """log ⟨bits|Ψ⟩, which is −∞ where the amplitude vanishes."""
    pending: dict[int, _Vectors] = {}
    logarithm = np.zeros(len(bits))

    def take(vertex: int) -> _Vectors:
        return np.eye(2)[bits[:, vertex].astype(int)] if vertex < tree.n_sites else pending.pop(vertex)

    for node, (left, right) in enumerate(tree.children.tolist()):
        vectors, norms = _normalised(_merged(tree.tensors[node], take(left), take(right)))
        pending[tree.n_sites + node] = vectors
        logarithm += np.log(norms)
    with np.errstate(divide="ignore"):
        return logarithm + np.log(take(2 * tree.n_sites - 2) @ tree.top + 0j)


def _measured(
    tree: Tree, outcomes: Inexact[np.ndarray, "sites count 2 2"], rng: np.random.Generator
) -> Bool[np.ndarray, "count sites"]:
    """Which of each site's two bras `outcomes` is found. The walk is that of `direct_samples`.

    The smaller subtree goes first, so that a long chain waits with short vectors only.
    """
    count, sizes = outcomes.shape[1], subtree_sizes(tree.children)
    found = np.empty((count, tree.n_sites), bool)
    # Each entry is a node's tensor, its second child or None once that is under way, and a vector.
    waiting: list[tuple[np.ndarray, int | None, _Vectors]] = []
    vertex, vectors = 2 * tree.n_sites - 2, np.tile(tree.top, (count, 1))
    while True:
        while vertex >= tree.n_sites:
            tensor = tree.tensors[vertex - tree.n_sites]
            vertex, second = tree.children[vertex - tree.n_sites].tolist()
            if sizes[vertex] > sizes[second]:
                vertex, second, tensor = second, vertex, tensor.swapaxes(0, 1)
            waiting.append((tensor, second, vectors))
            vectors = _component(tensor, vectors, rng)
        choice = _drawn(np.abs((outcomes[vertex] * vectors[:, None]).sum(2)) ** 2, rng)
        found[:, vertex], vectors = choice, outcomes[vertex, np.arange(count), choice]
        while waiting and waiting[-1][1] is None:
            tensor, _, first = waiting.pop()
            vectors = _normalised(_merged(tensor, first, vectors))[0]
        if not waiting:
            return found
        tensor, vertex, above = waiting.pop()  # type: ignore[assignment]
        waiting.append((tensor, None, vectors))
        vectors = _normalised(_merged(tensor.swapaxes(1, 2), vectors, above))[0]


def _component(tensor: np.ndarray, vectors: _Vectors, rng: np.random.Generator) -> _Vectors:
    """One column of T·v for each v, drawn with its squared norm."""
    a, b, out = tensor.shape
    matrix, chosen = tensor.reshape(-1, out).T, []
    for piece in pieces(len(vectors), a * b):
        columns = (vectors[piece] @ matrix).reshape(-1, a, b)
        choice = _drawn((columns * columns.conj()).real.sum(1), rng)
        chosen.append(columns[np.arange(len(columns)), :, choice])
    return _normalised(np.concatenate(chosen))[0]


def _merged(tensor: np.ndarray, left: _Vectors, right: _Vectors) -> _Vectors:
    a, b, out = tensor.shape
    matrix = tensor.reshape(a * b, out)
    return np.concatenate(
        [
            (left[piece, :, None] * right[piece, None]).reshape(-1, a * b) @ matrix
            for piece in pieces(len(left), a * b)
        ]
    )


def _normalised(vectors: _Vectors) -> tuple[_Vectors, Float[np.ndarray, " count"]]:
    """A zero vector stays zero, with the norm 1."""
    norms = np.linalg.norm(vectors, axis=1)
    norms[norms == 0] = 1
    return vectors / norms[:, None], norms


def _drawn(weights: Float[np.ndarray, "count options"], rng: np.random.Generator) -> np.ndarray:
    cumulative = weights.cumsum(1)
    return (cumulative[:, :-1] <= rng.random((len(weights), 1)) * cumulative[:, -1:]).sum(1)
