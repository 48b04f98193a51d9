"""A tree applied to a batch of product states, node by node in NumPy.

Nothing is compiled, so this serves a tree that is met once, whatever its shape. Walkers are the
last axis: a real tensor then multiplies complex vectors as one real matrix product.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Complex, Float, Inexact

from hzlib.network.couplings import NodeCouplings, mixed
from hzlib.network.operators import pieces
from hzlib.network.state import Tree, depth_first_nodes
from hzlib.systems.spin import SPIN

Vectors = Inexact[np.ndarray, "size walkers"]
Bras = Inexact[np.ndarray, "sites 2 walkers"]
"""Each site's row vector u = conj(z)."""

# Rows of one vertex are held for this many numbers' worth of walkers at a time.
_ROWS = 2**21
# Up to this many pairs of states, the calls cost more than the arithmetic.
_SMALL = 64
_TINY = float(np.finfo(float).tiny)


def log_amplitudes(tree: Tree, bras: Bras | Sequence[Vectors]) -> Complex[np.ndarray, " walkers"]:
    """log ⟨z|Ψ⟩, which is −∞ where the amplitude vanishes."""
    open_vertices = dict(enumerate(bras))
    logarithm = np.zeros(bras[0].shape[1])
    for node in depth_first_nodes(tree.children):
        left, right = (open_vertices.pop(vertex) for vertex in tree.children[node].tolist())
        vectors = merged(tree.tensors[node], left, right)
        lengths = norms(vectors)
        open_vertices[tree.n_sites + node] = vectors * (1 / lengths)
        logarithm += np.log(lengths)
    with np.errstate(divide="ignore"):
        return logarithm + np.log(tree.top @ open_vertices.popitem()[1] + 0j)


def local_energies(
    tree: Tree,
    couplings: Sequence[NodeCouplings],
    field: Float[np.ndarray, "sites 3"],
    bras: Bras,
) -> Complex[np.ndarray, " walkers"]:
    """⟨z|H|Ψ⟩ / ⟨z|Ψ⟩. Each vertex hands up the rows (u, Hu, X_1 u, X_2 u, …)."""
    # u·M is Mᵀ acting on the column u.
    spin = SPIN.mT
    shared = np.stack([np.eye(2), np.zeros((2, 2)), *spin])
    at_sites = np.repeat(shared[None], tree.n_sites, 0)
    at_sites[:, 1] = np.tensordot(field, spin, 1)
    order = depth_first_nodes(tree.children)

    def of_batch(batch: Bras) -> np.ndarray:
        open_vertices: dict[int, np.ndarray] = {}

        def take(vertex: int) -> np.ndarray:
            if vertex < tree.n_sites:
                return at_sites[vertex] @ batch[vertex]
            return open_vertices.pop(vertex)

        for node in order:
            below = map(take, tree.children[node].tolist())
            open_vertices[tree.n_sites + node] = _rows(tree.tensors[node], couplings[node], *below)
        amplitude, applied = tree.top @ take(2 * tree.n_sites - 2)[:2]
        return applied / amplitude

    sizes = [
        (2 + sum(maps.across.shape)) * max(tensor.shape)
        for maps, tensor in zip(couplings, tree.tensors, strict=True)
    ]
    step = max(1, _ROWS // max(sizes, default=1))
    starts = range(0, bras.shape[2], step)
    return np.concatenate([of_batch(bras[..., start : start + step]) for start in starts])


def merged(tensor: Inexact[np.ndarray, "a b out"], left: Vectors, right: Vectors) -> Vectors:
    """u[o] = Σ_ab T[a, b, o] left[a] right[b]."""
    a, b, out = tensor.shape
    if a * b <= _SMALL:
        return product(tensor.reshape(-1, out).T, (left[:, None] * right).reshape(a * b, -1))
    if a < b:
        tensor, left, right = tensor.swapaxes(0, 1), right, left
    return _merged_rows(tensor, left[None], right)[0]


def norms(vectors: Vectors) -> Float[np.ndarray, " walkers"]:
    """‖u‖, but never quite 0, so that a zero vector stays zero when it is normalised."""
    return np.sqrt(np.vecdot(vectors.T, vectors.T).real + _TINY)


def normalised(vectors: Vectors) -> Vectors:
    return vectors * (1 / norms(vectors))


def product(
    matrix: Inexact[np.ndarray, "new old"], vectors: Inexact[np.ndarray, "*k old walkers"]
) -> Inexact[np.ndarray, "*k new walkers"]:
    """matrix @ vectors, without making a real matrix complex."""
    if matrix.dtype.kind == "f" and vectors.dtype.kind == "c":
        return (matrix @ np.ascontiguousarray(vectors).view(float)).view(complex)
    return matrix @ vectors


def _rows(
    tensor: Inexact[np.ndarray, "a b out"],
    maps: NodeCouplings,
    left: Complex[np.ndarray, "_ a walkers"],
    right: Complex[np.ndarray, "_ b walkers"],
) -> Complex[np.ndarray, "_ out walkers"]:
    """Hu = T(Hu_l, u_r) + T(u_l, Hu_r) + Σ_kl across[k, l] T(X_k u_l, X_l u_r)."""
    top, rows = _carried(tensor, left, 2, maps.from_left, right[0])
    applied, channels = _carried(tensor.swapaxes(0, 1), right[1:], 1, maps.from_right, left[0])
    rows = np.concatenate([top, rows])
    rows[1] += applied[0]
    rows[2:] += channels
    if len(left) <= len(right):
        rows[1] += _merged_pairs(tensor, left[2:], mixed(maps.across.T, right[2:]))
    else:
        rows[1] += _merged_pairs(tensor, mixed(maps.across, left[2:]), right[2:])
    rows *= 1 / norms(rows[0])
    return rows


def _carried(
    tensor: Inexact[np.ndarray, "a b out"],
    rows: Complex[np.ndarray, "_ a walkers"],
    plain: int,
    matrix: Float[np.ndarray, "old new"],
    sibling: Vectors,
) -> tuple[np.ndarray, np.ndarray]:
    """The first `plain` rows, and the others mixed by `matrix`, after the tensor.

    The tensor costs most, so it comes on whichever side of the map has fewer channels.
    """
    if matrix.shape[1] < matrix.shape[0]:
        rows = np.concatenate([rows[:plain], mixed(matrix, rows[plain:])])
        rows = _merged_rows(tensor, rows, sibling)
        return rows[:plain], rows[plain:]
    rows = _merged_rows(tensor, rows, sibling)
    return rows[:plain], mixed(matrix, rows[plain:])


def _merged_rows(
    tensor: Inexact[np.ndarray, "a b out"], many: Inexact[np.ndarray, "k a walkers"], one: Vectors
) -> Inexact[np.ndarray, "k out walkers"]:
    """u[k, o] = Σ_ab T[a, b, o] many[k, a] one[b]."""
    (a, b, out), (k, _, walkers) = tensor.shape, many.shape
    rows = np.empty((k, out, walkers), np.result_type(tensor, many, one))
    if (k - 1) * b <= 2 * k + 16:
        matrix = tensor.reshape(a, b * out).T
        for piece in pieces(walkers, k * b * out):
            half = product(matrix, many[..., piece]).astype(rows.dtype, copy=False)
            half = half.reshape(k, b, out, half.shape[-1])
            half *= one[:, None, piece]
            half.sum(1, out=rows[..., piece])
    else:
        # With T(·, one) formed once, each of the many rows costs only a × out.
        matrix = tensor.transpose(0, 2, 1).reshape(a * out, b)
        for piece in pieces(walkers, a * max(out, k)):
            half = _walkers_first(product(matrix, one[:, piece]).reshape(a, out, -1))
            rows[..., piece] = np.moveaxis(_walkers_first(many[..., piece]) @ half, 0, 2)
    return rows


def _merged_pairs(
    tensor: Inexact[np.ndarray, "a b out"],
    left: Complex[np.ndarray, "k a walkers"],
    right: Complex[np.ndarray, "k b walkers"],
) -> Complex[np.ndarray, "out walkers"]:
    """u[o] = Σ_k Σ_ab T[a, b, o] left[k, a] right[k, b]."""
    (a, b, out), (k, _, walkers) = tensor.shape, left.shape
    vectors = np.zeros((out, walkers), complex)
    if k * (out - 2) <= 8:
        for first, second in zip(left, right, strict=True):
            vectors += merged(tensor, first, second)
        return vectors
    for piece in pieces(walkers, max(a * b, k * (a + b))):
        pairs = _walkers_first(left[..., piece]).mT @ _walkers_first(right[..., piece])
        vectors[:, piece] = product(tensor.reshape(-1, out).T, pairs.reshape(-1, a * b).T)
    return vectors


def _walkers_first(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array.transpose(2, 0, 1))
