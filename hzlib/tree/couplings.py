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

from hzlib.tree.state import Children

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
    """The coupling across a cut as basis @ reach. Operator 3i + a is S_i^a."""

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
    n_sites = len(children) + 1
    matrix = coupling_matrix(n_sites, pairs, exchange)
    tolerance = _RANK_TOLERANCE * np.abs(exchange).max(initial=0.0)
    open_cuts: dict[int, _Cut] = {}
    for node, vertices in enumerate(children.tolist()):
        left, right = (
            _site_cut(matrix, vertex) if vertex < n_sites else open_cuts.pop(vertex)
            for vertex in vertices
        )
        couplings, open_cuts[n_sites + node] = _join(left, right, tolerance)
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


def _join(left: _Cut, right: _Cut, tolerance: float) -> tuple[NodeCouplings, _Cut]:
    _, reached, rows = np.intersect1d(left.outside, right.inside, return_indices=True)
    across = left.reach[:, reached] @ right.basis[rows]

    inside = np.concatenate([left.inside, right.inside])
    outside = np.setdiff1d(np.concatenate([left.outside, right.outside]), inside)
    stacked = np.concatenate([_columns(left, outside), _columns(right, outside)])
    vectors, values, _ = np.linalg.svd(stacked, full_matrices=False)
    kept = vectors[:, values > max(tolerance, 8 * np.finfo(float).eps * values.max(initial=0.0))]
    from_left, from_right = np.split(kept, [len(left.reach)])
    basis = np.concatenate([left.basis @ from_left, right.basis @ from_right])
    cut = _Cut(inside, basis, outside, kept.T @ stacked)
    return NodeCouplings(across, from_left, from_right), cut


def _columns(cut: _Cut, outside: Int[np.ndarray, " outside"]) -> Float[np.ndarray, "k outside"]:
    """The cut's reach on the operators `outside`, with zeros where it has none."""
    _, source, target = np.intersect1d(cut.outside, outside, return_indices=True)
    reach = np.zeros((len(cut.reach), len(outside)))
    reach[:, target] = cut.reach[:, source]
    return reach
