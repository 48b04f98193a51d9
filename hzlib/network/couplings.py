"""Couplings compressed to the rank of each cut of a tree.

Each vertex offers the outside a few *channels*: linear combinations X_k of the spin operators
beneath it. A site's channels are (S_x, S_y, S_z). The maps below are real and depend only on the
couplings and the tree's shape.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Inexact, Int
from scipy import sparse

from hzlib.network.state import Children, spans

# Singular values under this fraction of the largest coupling are rounding noise.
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

    Operators are numbered 3p + a, for S^a on the p-th leaf from the left, and listed in order.
    """

    inside: Int[np.ndarray, " inside"]
    basis: Float[np.ndarray, "inside channels"]
    outside: Int[np.ndarray, " outside"]
    reach: Float[np.ndarray, "channels outside"]


def compress_couplings(
    children: Children, pairs: Int[np.ndarray, "bonds 2"], exchange: Float[np.ndarray, "bonds 3 3"]
) -> list[NodeCouplings]:
    """The channel maps of each node. Time and memory follow the cuts' sizes, never N²."""
    return list(stream_couplings(children, pairs, exchange))


def stream_couplings(
    children: Children, pairs: Int[np.ndarray, "bonds 2"], exchange: Float[np.ndarray, "bonds 3 3"]
) -> Iterator[NodeCouplings]:
    """The same maps one at a time, for a caller that passes over the nodes once."""
    n_sites, span = len(children) + 1, spans(children)
    matrix = coupling_matrix(n_sites, span[pairs, 0], exchange)
    tolerance = _RANK_TOLERANCE * np.abs(exchange).max(initial=0.0)
    # Each operator's partners lie between these two.
    extent = np.tile(np.arange(3 * n_sites), (2, 1))
    rows, columns = matrix.nonzero()
    np.minimum.at(extent[0], rows, columns)
    np.maximum.at(extent[1], rows, columns)
    open_cuts: dict[int, _Cut] = {}
    for node, vertices in enumerate(children.tolist(), n_sites):
        left, right = (
            _site_cut(matrix, span[vertex, 0]) if vertex < n_sites else open_cuts.pop(vertex)
            for vertex in vertices
        )
        couplings, open_cuts[node] = _join(left, right, 3 * span[node], extent, tolerance)
        yield couplings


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


def _site_cut(matrix: sparse.csr_array, site: int) -> _Cut:
    bounds = matrix.indptr[3 * site : 3 * site + 4]
    entries = slice(bounds[0], bounds[3])
    outside, column = np.unique(matrix.indices[entries], return_inverse=True)
    reach = np.zeros((3, len(outside)))
    reach[np.repeat(np.arange(3), np.diff(bounds)), column] = matrix.data[entries]
    return _Cut(3 * site + np.arange(3), np.eye(3), outside, reach)


def _join(
    left: _Cut,
    right: _Cut,
    span: Int[np.ndarray, " 2"],
    extent: Int[np.ndarray, "2 operators"],
    tolerance: float,
) -> tuple[NodeCouplings, _Cut]:
    start, stop = span
    within = [(start <= cut.outside) & (cut.outside < stop) for cut in (left, right)]
    rows = np.searchsorted(right.inside, left.outside[within[0]])
    across = left.reach[:, within[0]] @ right.basis[rows]

    outside = np.union1d(left.outside[~within[0]], right.outside[~within[1]])
    stacked = np.zeros((len(left.reach) + len(right.reach), len(outside)))
    halves = slice(len(left.reach)), slice(len(left.reach), None)
    for cut, half, closed in zip((left, right), halves, within, strict=True):
        stacked[half, np.searchsorted(outside, cut.outside[~closed])] = cut.reach[:, ~closed]
    vectors, values, _ = np.linalg.svd(stacked, full_matrices=False)
    kept = vectors[:, values > max(tolerance, 8 * np.finfo(float).eps * values.max(initial=0.0))]
    from_left, from_right = kept[halves[0]], kept[halves[1]]

    inside = np.concatenate([left.inside, right.inside])
    basis = np.concatenate([left.basis @ from_left, right.basis @ from_right])
    reaching = (extent[0, inside] < start) | (extent[1, inside] >= stop)
    cut = _Cut(inside[reaching], basis[reaching], outside, kept.T @ stacked)
    return NodeCouplings(across, from_left, from_right), cut
