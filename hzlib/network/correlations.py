"""Spins and their correlations in a tree of isometries, contracted in NumPy.

`densities` are always the tree's `bond_densities`.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Inexact, Int

from hzlib.network.operators import lift, partners, pieces, spin_operators
from hzlib.network.state import Children, Tree, depth_first_nodes, spans

Densities = Sequence[Inexact[np.ndarray, "size size"]]


def spins(tree: Tree, densities: Densities) -> Float[np.ndarray, "sites 3"]:
    """⟨S_i^a⟩."""
    at_sites = np.array(densities[: tree.n_sites])
    return np.einsum("axy,iyx->ia", spin_operators(tree), at_sites).real


def pair_correlations(
    tree: Tree, densities: Densities, pairs: Int[np.ndarray, "pairs 2"]
) -> Float[np.ndarray, "pairs 3 3"]:
    """Re⟨S_i^a S_j^b⟩ for each pair (i, j), which for i = j is δ_ab / 4.

    A site's operators are carried up as far as the last node at which it meets a partner.
    """
    n_sites, spin = tree.n_sites, spin_operators(tree)
    result = np.tile(np.eye(3) / 4, (len(pairs), 1, 1))
    places = spans(tree.children)[pairs, 0]
    flipped = places[:, 0] > places[:, 1]
    ordered = np.sort(places, axis=1)
    meeting = _meeting_nodes(tree.children, ordered)
    by_node = np.argsort(meeting, kind="stable")
    bounds = np.searchsorted(meeting[by_node], np.arange(n_sites))
    last = np.full(n_sites, -1)
    np.maximum.at(last, ordered, meeting[:, None])

    # Each open vertex has the places of the sites that it carries, and their operators.
    starts = spans(tree.children)[:n_sites, :1]
    carried = {site: (start, spin[None]) for site, start in enumerate(starts)}
    for node in depth_first_nodes(tree.children):
        tensor, density = tree.tensors[node], densities[n_sites + node]
        sides = [carried.pop(vertex) for vertex in tree.children[node].tolist()]
        if len(here := by_node[bounds[node] : bounds[node + 1]]):
            operators, indices = [], []
            for (held, stack), wanted in zip(sides, ordered[here].T, strict=True):
                distinct, index = np.unique(wanted, return_inverse=True)
                operators.append(stack[np.searchsorted(held, distinct)])
                indices.append(index)
            products = _all_products(operators[0], operators[1], tensor, density)
            result[here] = products[indices[0], :, indices[1]]
        still, lifted = [], []
        for (held, stack), turned in zip(sides, (tensor, tensor.swapaxes(0, 1)), strict=True):
            needed = last[held] > node
            still.append(held[needed])
            lifted.append(lift(stack[needed].reshape(-1, *stack.shape[2:]), turned))
        stack = np.concatenate(lifted).reshape(-1, 3, *density.shape)
        carried[n_sites + node] = np.concatenate(still), stack
    return np.where(flipped[:, None, None], result.mT, result)


def all_correlations(tree: Tree, densities: Densities) -> Float[np.ndarray, "sites sites 3 3"]:
    """Re⟨S_i^a S_j^b⟩ of every pair."""
    first, second = np.triu_indices(tree.n_sites)
    upper = pair_correlations(tree, densities, np.column_stack([first, second]))
    result = np.empty((tree.n_sites, tree.n_sites, 3, 3))
    result[first, second], result[second, first] = upper, upper.mT
    return result


def collective_squares(
    tree: Tree, densities: Densities, weights: Float[np.ndarray, "sums sites"]
) -> Float[np.ndarray, "sums 3"]:
    """⟨(Σ_i w_i S_i^a)²⟩ for each row w, at a cost that is linear in N."""
    n_sites, spin = tree.n_sites, spin_operators(tree)
    order = depth_first_nodes(tree.children)
    total = np.repeat((weights**2).sum(1, keepdims=True) / 4, 3, axis=1)
    for piece in pieces(len(weights), max(tree.dimensions) ** 2):
        sums: dict[int, np.ndarray] = {}
        for node in order:
            tensor = tree.tensors[node]
            left, right = (
                sums.pop(vertex)
                if vertex >= n_sites
                else np.multiply.outer(weights[piece, vertex], spin).reshape(-1, 2, 2)
                for vertex in tree.children[node].tolist()
            )
            partner = partners(right, tensor, densities[n_sites + node])
            total[piece] += 2 * np.vecdot(left.reshape(partner.shape), partner).real.reshape(-1, 3)
            sums[n_sites + node] = lift(left, tensor) + lift(right, tensor.swapaxes(0, 1))
    return total


def _all_products(
    left: Inexact[np.ndarray, "k 3 a a"],
    right: Inexact[np.ndarray, "l 3 b b"],
    tensor: Inexact[np.ndarray, "a b out"],
    density: Inexact[np.ndarray, "out out"],
) -> Float[np.ndarray, "k 3 l 3"]:
    """Re⟨X ⊗ Y⟩ of each pair. Only the side with fewer operators passes through the tensor."""
    if len(left) < len(right):
        return _all_products(right, left, tensor.swapaxes(0, 1), density).transpose(2, 3, 0, 1)
    partner = partners(right.reshape(-1, *right.shape[2:]), tensor, density)
    products = left.reshape(3 * len(left), -1) @ partner.conj().T
    return products.real.reshape(len(left), 3, len(right), 3)


def _meeting_nodes(
    children: Children, places: Int[np.ndarray, "pairs 2"]
) -> Int[np.ndarray, " pairs"]:
    """The lowest node above both leaves, given from left to right; −1 for a leaf and itself.

    One node parts each two neighbouring leaves, and the answer is the last of those in between.
    """
    parting = np.empty(len(children), int)
    parting[spans(children)[children[:, 0], 1] - 1] = np.arange(len(children))
    (start, stop), result, width = places.T, np.full(len(places), -1), 1
    while len(parting):
        # Here parting[p] is the largest of `width` entries from p on.
        fits = (width <= stop - start) & (stop - start < 2 * width)
        result[fits] = np.maximum(parting[start[fits]], parting[stop[fits] - width])
        parting, width = np.maximum(parting[:-width], parting[width:]), 2 * width
    return result
