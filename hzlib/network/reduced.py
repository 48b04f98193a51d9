"""The state of some sites of a tree of isometries: its density matrix and its Schmidt values."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Inexact

from hzlib.errors import HzlibError
from hzlib.network.conversion import MOST_NUMBERS
from hzlib.network.state import Tree, subtree_sizes


def density_matrix(
    tree: Tree, densities: Sequence[np.ndarray], sites: Sequence[int]
) -> Inexact[np.ndarray, "states states"]:
    """ρ of `sites`, of which the first is the slowest index."""
    matrix, order = _purified(tree, densities, sites, written_out=True)
    state = matrix.reshape(*(tree.dimensions[site] for site in order), -1)
    matrix = state.transpose(*map(order.index, sites), -1).reshape(matrix.shape)
    return matrix @ matrix.conj().T


def schmidt_values(
    tree: Tree, densities: Sequence[np.ndarray], sites: Sequence[int]
) -> Float[np.ndarray, " values"]:
    """Between `sites` and the others, descending. Their squares add up to 1."""
    others = sorted(set(range(tree.n_sites)) - set(sites))
    if not others or not sites:
        return np.ones(1)
    side = min(sites, others, key=lambda side: _top(tree, side)[0])
    values = np.linalg.svd(_purified(tree, densities, side, written_out=False)[0], compute_uv=False)
    return values[values > 1e-13]


def _top(tree: Tree, sites: Sequence[int]) -> tuple[int, list[int]]:
    """The lowest vertex above all of `sites`, and how many of them are under each vertex."""
    counts = np.isin(np.arange(tree.n_sites), sites).astype(int).tolist()
    for left, right in tree.children.tolist():
        counts.append(counts[left] + counts[right])
    return counts.index(counts[-1]), counts


def _purified(
    tree: Tree, densities: Sequence[np.ndarray], sites: Sequence[int], *, written_out: bool
) -> tuple[Inexact[np.ndarray, "inside outside"], list[int]]:
    """M with ρ = M M†, and the order of the sites in its rows if they are `written_out`.

    Each vertex's basis is W[α, β, o] over states α of the sites and β of the others. β, and unless
    it is written out α too, is cut down exactly to the span that the other two indices reach.
    """
    (top, counts), sizes = _top(tree, sites), subtree_sizes(tree.children)
    dimensions = tree.dimensions
    opened: dict[int, tuple[np.ndarray, list[int]]] = {}

    def take(vertex: int) -> tuple[np.ndarray, list[int]]:
        if vertex in opened:
            return opened.pop(vertex)
        inside = counts[vertex] > 0
        return np.expand_dims(np.eye(dimensions[vertex]), int(inside)), [vertex] * inside

    for vertex, pair in enumerate(tree.children[: max(top + 1 - tree.n_sites, 0)], tree.n_sites):
        if not counts[vertex] or (counts[vertex] == sizes[vertex] and not written_out):
            continue
        tensor = tree.tensors[vertex - tree.n_sites]
        (left, first), (right, second) = map(take, pair.tolist())
        rows = left[..., 0].size * max(right[..., 0].size, tensor.shape[1])
        if rows * tensor.shape[2] > MOST_NUMBERS:
            raise HzlibError(
                f"These {len(sites)} sites are too many, or too scattered over the tree, to "
                "contract. Choose fewer, or solve with a smaller `max_bond`."
            )
        joined = np.tensordot(np.tensordot(left, tensor, 1), right, (2, 2))
        basis = joined.transpose(0, 3, 1, 4, 2).reshape(len(left) * len(right), -1, tensor.shape[2])
        basis = _spanned((basis if written_out else _spanned(basis)).swapaxes(0, 1)).swapaxes(0, 1)
        opened[vertex] = basis, first + second
    weights, vectors = np.linalg.eigh(densities[top])
    basis, order = take(top)
    # The root of a weight that is rounding would pass for a Schmidt value.
    state = np.tensordot(basis, vectors * np.sqrt(np.where(weights > 1e-16, weights, 0)), 1)
    return state.reshape(len(state), -1), order


def _spanned(basis: np.ndarray) -> np.ndarray:
    if len(basis) ** 2 <= basis.size:
        return basis
    triangle = np.linalg.qr(basis.reshape(len(basis), -1), mode="r")
    return np.reshape(triangle, (-1, *basis.shape[1:]))
