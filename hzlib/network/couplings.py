"""Couplings compressed to the rank of each cut of a tree.

Each vertex offers the outside a few *channels*: linear combinations X_k of the spin operators
beneath it. A site's channels are (S_x, S_y, S_z). The maps below are real and depend only on the
couplings and the tree's shape.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Inexact, Int
from scipy import sparse

from hzlib.network.state import Children, spans

# Singular values under this fraction of the largest coupling at a node are rounding noise.
_RANK_TOLERANCE = 1e-14


class NodeCouplings(NamedTuple):
    """H_node = H_left + H_right + Σ across[k, l] X_left,k X_right,l.

    The node's own channels are X_m = Σ_k from_left[k, m] X_left,k + Σ_l from_right[l, m] X_right,l.
    """

    across: Float[np.ndarray, "left right"]
    from_left: Float[np.ndarray, "left out"]
    from_right: Float[np.ndarray, "right out"]


class _Cut(NamedTuple):
    """The coupling across a cut as basis @ reach, between the operators that take part in it.

    Operators are numbered leaf by leaf from the left, and listed in order.
    """

    inside: Int[np.ndarray, " inside"]
    basis: Float[np.ndarray, "inside channels"]
    outside: Int[np.ndarray, " outside"]
    reach: Float[np.ndarray, "channels outside"]


def compress_couplings(
    children: Children, pairs: Int[np.ndarray, "bonds 2"], exchange: Float[np.ndarray, "bonds 3 3"]
) -> list[NodeCouplings]:
    """The channel maps of each node. Time and memory follow the cuts' sizes, never N²."""
    matrix = coupling_matrix(len(children) + 1, spans(children)[pairs, 0], exchange)
    return [maps[0] for maps in stream_by_charge(children, {0: matrix}, lambda charge: charge)]


def stream_by_charge(
    children: Children, matrices: Mapping[int, sparse.csr_array], dual: Callable[[int], int]
) -> Iterator[dict[int, NodeCouplings]]:
    """Each node's maps for the channels of each charge k.

    matrices[k][w p + a, w′ q + b] couples operator a of charge k on the p-th leaf from the left to
    operator b of charge dual(k) on the q-th. `across` joins k on the left to dual(k) on the right.
    """
    n_sites, span = len(children) + 1, spans(children)
    widths = {charge: matrix.shape[0] // n_sites for charge, matrix in matrices.items()}
    extents = {
        charge: _extents(matrix, widths[dual(charge)]) for charge, matrix in matrices.items()
    }
    open_cuts: dict[int, dict[int, _Cut]] = {}
    for node, vertices in enumerate(children.tolist(), n_sites):
        left, right = (
            {k: _site_cut(matrix, span[vertex, 0], widths[k]) for k, matrix in matrices.items()}
            if vertex < n_sites
            else open_cuts.pop(vertex)
            for vertex in vertices
        )
        maps, open_cuts[node] = {}, {}
        for k in matrices:
            maps[k], open_cuts[node][k] = _join(
                left[k], right[k], right[dual(k)], span[node], widths[dual(k)], extents[k]
            )
        yield maps


def _extents(matrix: sparse.csr_array, width: int) -> Int[np.ndarray, "2 operators"]:
    """The first and the last leaf that each operator has a partner on."""
    extent = np.repeat([[matrix.shape[1]], [-1]], matrix.shape[0], axis=1)
    rows, columns = matrix.nonzero()
    np.minimum.at(extent[0], rows, columns // width)
    np.maximum.at(extent[1], rows, columns // width)
    return extent


def coupling_matrix(
    n_sites: int, pairs: Int[np.ndarray, "bonds 2"], exchange: Float[np.ndarray, "bonds 3 3"]
) -> sparse.csr_array:
    """The symmetric 3N × 3N matrix M with H_exchange = ½ Σ M[3i + a, 3j + b] S_i^a S_j^b."""
    bond, first, second = np.nonzero(exchange)
    indices = 3 * pairs[bond, 0] + first, 3 * pairs[bond, 1] + second
    half = sparse.csr_array((exchange[bond, first, second], indices), shape=(3 * n_sites,) * 2)
    return half + half.T


def mixed(
    matrix: Float[np.ndarray, "old new"], channels: Inexact[np.ndarray, "old ..."]
) -> Inexact[np.ndarray, "new ..."]:
    """Y_m = Σ_k matrix[k, m] X_k, for operators or vectors X of any shape."""
    flat = np.ascontiguousarray(channels).reshape(len(matrix), math.prod(channels.shape[1:]))
    result = (matrix.T @ flat.view(float)).view(flat.dtype)
    return result.reshape(len(result), *channels.shape[1:])


def _site_cut(matrix: sparse.csr_array, site: int, width: int) -> _Cut:
    bounds = matrix.indptr[width * site : width * (site + 1) + 1]
    entries = slice(bounds[0], bounds[-1])
    outside, column = np.unique(matrix.indices[entries], return_inverse=True)
    reach = np.zeros((width, len(outside)), matrix.dtype)
    reach[np.repeat(np.arange(width), np.diff(bounds)), column] = matrix.data[entries]
    return _Cut(width * site + np.arange(width), np.eye(width), outside, reach)


def _join(
    left: _Cut,
    right: _Cut,
    partner: _Cut,
    span: Int[np.ndarray, " 2"],
    width: int,
    extent: Int[np.ndarray, "2 operators"],
) -> tuple[NodeCouplings, _Cut]:
    """`partner` is the right child's cut of the dual charge, which has `width` operators a site."""
    start, stop = span
    within = [
        (width * start <= cut.outside) & (cut.outside < width * stop) for cut in (left, right)
    ]
    rows = np.searchsorted(partner.inside, left.outside[within[0]])
    across = left.reach[:, within[0]] @ partner.basis[rows].conj()

    outside = np.union1d(left.outside[~within[0]], right.outside[~within[1]])
    stacked = np.zeros((len(left.reach) + len(right.reach), len(outside)), left.reach.dtype)
    halves = slice(len(left.reach)), slice(len(left.reach), None)
    for cut, half, closed in zip((left, right), halves, within, strict=True):
        stacked[half, np.searchsorted(outside, cut.outside[~closed])] = cut.reach[:, ~closed]
    vectors, values, _ = np.linalg.svd(stacked, full_matrices=False)
    largest = max(
        values.max(initial=0.0), *(np.abs(cut.reach).max(initial=0) for cut in (left, right))
    )
    kept = vectors[:, values > _RANK_TOLERANCE * largest]
    from_left, from_right = kept[halves[0]], kept[halves[1]]

    inside = np.concatenate([left.inside, right.inside])
    basis = np.concatenate([left.basis @ from_left, right.basis @ from_right])
    reaching = (extent[0, inside] < start) | (extent[1, inside] >= stop)
    cut = _Cut(inside[reaching], basis[reaching], outside, kept.conj().T @ stacked)
    return NodeCouplings(across, from_left, from_right), cut
