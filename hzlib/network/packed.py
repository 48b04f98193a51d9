"""A tree laid out for the JAX kernels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Complex, Float, Inexact

from hzlib.network.plan import Plan, make_plan
from hzlib.network.schedule import schedule
from hzlib.network.state import Tree, subtree_sizes


class Packed(NamedTuple):
    """The tensors of each stage of `plan`, padded with zeros. ψ is entry 0 of the root's vector.

    Without a plan the tree is perfect, and `tensors` are its levels from the bottom up.
    """

    tensors: tuple[Inexact[Array, "nodes a b out"], ...]
    plan: Plan | None = None

    @property
    def n_leaves(self) -> int:
        """The number of sites; a single site has an inert leaf beside it."""
        if self.plan is None:
            return 2 * len(self.tensors[0])
        return (len(self.plan.visits) + 3) // 4

    @property
    def complex_dtype(self) -> np.dtype:
        return np.result_type(*(tensor.dtype for tensor in self.tensors), np.complex64)


def pack(tree: Tree, dtype: DTypeLike | None = None, *, padding: float = 1000) -> Packed:
    """The tree in the precision of `dtype`, single by default. A real tree stays real.

    `padding` is the idle work, in multiply-adds a walker, that a stage may take on so that there
    is one stage less to compile.
    """
    children, tensors = _closed(tree)
    sizes = subtree_sizes(children)[children]
    legs = np.array([tensor.shape[:2] for tensor in tensors])
    # The thicker child goes left, or else the larger: scans carry that side and stream the other.
    flipped = np.where(legs[:, 0] == legs[:, 1], sizes[:, 0] < sizes[:, 1], legs[:, 0] < legs[:, 1])
    children = np.where(flipped[:, None], children[:, ::-1], children)
    tensors = [t.swapaxes(0, 1) if flip else t for t, flip in zip(tensors, flipped, strict=True)]
    groups = schedule(children, [tensor.shape for tensor in tensors], padding)

    dtype = np.dtype(np.float32 if dtype is None else dtype)
    if any(np.iscomplexobj(tensor) for tensor in tensors):
        dtype = np.result_type(dtype, np.complex64)
    stages = tuple(
        jnp.asarray(stacked(tensors, group.nodes.ravel(), group.shape, dtype)) for group in groups
    )
    return Packed(stages, make_plan(children, flipped, groups))


def unpack(packed: Packed, like: Tree) -> Tree:
    """The inverse of `pack(like)`, for tensors or for gradients, in double precision."""
    assert packed.plan is not None
    _, tensors = _closed(like)
    rows = (row for stage in packed.tensors for row in np.asarray(stage))
    nodes, flipped = np.asarray(packed.plan.nodes), np.asarray(packed.plan.flipped)
    for row, node, flip in zip(rows, nodes, flipped, strict=True):
        if node >= 0:
            cropped = (row.swapaxes(0, 1) if flip else row)[tuple(map(slice, tensors[node].shape))]
            tensors[node] = cropped.astype(np.result_type(row.dtype, np.float64))
    if like.n_sites == 1:
        return Tree(like.children, (), tensors[0][:, 0, 0])
    return Tree(like.children, tuple(tensors), np.ones(1))


def stacked(
    arrays: Sequence[np.ndarray] | Mapping[int, np.ndarray],
    chosen: np.ndarray,
    shape: tuple[int, ...],
    dtype: DTypeLike,
) -> np.ndarray:
    """arrays[chosen], padded with zeros to one shape. The choice −1 gives zeros."""
    stack = np.zeros((len(chosen), *shape), dtype)
    for row, index in zip(stack, chosen.tolist(), strict=True):
        if index >= 0:
            row[tuple(map(slice, arrays[index].shape))] = arrays[index]
    return stack


def leaf_vectors(
    tree: Packed, quaternions: Float[Array, "walkers sites 4"]
) -> Complex[Array, "leaves 2 walkers"]:
    """u = conj(z), with the spinor z = (q0 + i q1, q2 + i q3)."""
    q = quaternions.T
    vectors = jnp.stack([q[0] - 1j * q[1], q[2] - 1j * q[3]], 1).astype(tree.complex_dtype)
    if len(vectors) == 1:
        return jnp.concatenate([vectors, jnp.ones_like(vectors).at[:, 1].set(0)])
    return vectors


def _closed(tree: Tree) -> tuple[np.ndarray, list[np.ndarray]]:
    """The shape and the tensors, with `top` absorbed into the root."""
    if tree.n_sites == 1:
        return np.array([[0, 1]]), [np.outer(tree.top, [1, 0])[:, :, None]]
    return tree.children, [*tree.tensors[:-1], tree.tensors[-1] @ tree.top[:, None]]
