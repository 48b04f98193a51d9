"""A Hamiltonian laid out for the JAX kernels, stage by stage. The offset is left out."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact, Int

from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tree.arithmetic import matmul
from hzlib.tree.couplings import NodeCouplings, compress_couplings
from hzlib.tree.packed import Packed, stacked
from hzlib.tree.schedule import rounded
from hzlib.tree.state import Tree, perfect_shape


class Couplings(NamedTuple):
    """The `NodeCouplings` of a stage. Where `outward` is None, all channels are handed on."""

    across: Float[Array, "nodes left right"]
    outward: Float[Array, "nodes out left+right"] | None

    def paired(
        self, left: Inexact[Array, "nodes left ..."], right: Inexact[Array, "nodes right ..."]
    ) -> tuple[Inexact[Array, "nodes k ..."], Inexact[Array, "nodes k ..."]]:
        """Y and Z with Σ_k Y_k Z_k = Σ_kl across[k, l] left_k right_l, on the fewer channels."""
        if left.shape[1] <= right.shape[1]:
            return left, _mixed(self.across, right)
        return _mixed(self.across.mT, left), right

    def onward(
        self, left: Inexact[Array, "nodes left ..."], right: Inexact[Array, "nodes right ..."]
    ) -> Inexact[Array, "nodes out ..."]:
        """The nodes' own channels, from their children's once those are in the nodes' basis."""
        both = jnp.concatenate([left, right], 1)
        return both if self.outward is None else _mixed(self.outward, both)


class Terms(NamedTuple):
    couplings: tuple[Couplings, ...]
    field: Float[Array, "leaves 3"]


def dense_terms(
    exchange: Float[Array, "leaves leaves 3 3"], field: Float[Array, "leaves 3"]
) -> Terms:
    """For a perfect tree, with shapes that do not depend on the couplings. Reads only i < j."""
    leaves = len(field)
    matrix = jnp.asarray(exchange).swapaxes(1, 2)
    levels = []
    for level in range(1, leaves.bit_length()):
        nodes = leaves >> level
        halves = matrix.reshape(nodes, 2, 3 << (level - 1), nodes, 2, -1)[:, 0, :, :, 1]
        levels.append(Couplings(jnp.moveaxis(jnp.diagonal(halves, 0, 0, 2), 2, 0), None))
    return Terms(tuple(levels), field)


def perfect_terms(
    pairs: Int[np.ndarray, "bonds 2"],
    exchange: Float[np.ndarray, "bonds 3 3"],
    field: Float[np.ndarray, "leaves 3"],
    dtype: DTypeLike = np.float32,
) -> Terms:
    """For a perfect tree, with each level's channels compressed to its largest rank."""
    leaves = len(field)
    nodes = compress_couplings(perfect_shape(leaves), pairs, exchange)
    counts = [leaves >> level for level in range(1, leaves.bit_length())]
    return Terms(_staged(nodes, np.arange(leaves - 1), counts, dtype), jnp.asarray(field, dtype))


def packed_terms(system: Hamiltonian, tree: Tree, packed: Packed) -> Terms:
    """For `packed = pack(tree)`, in its precision."""
    assert packed.plan is not None
    dtype = np.finfo(packed.complex_dtype).dtype
    order = np.asarray(packed.plan.nodes)
    children = tree.children.copy() if tree.n_sites > 1 else perfect_shape(2)
    flipped = order[np.asarray(packed.plan.flipped) & (order >= 0)]
    children[flipped] = children[flipped, ::-1]
    nodes = compress_couplings(children, system.pairs, system.exchange)
    field = np.pad(system.field, [(0, packed.n_leaves - system.n_sites), (0, 0)])
    counts = [len(stage) for stage in packed.tensors]
    return Terms(_staged(nodes, order, counts, dtype), jnp.asarray(field, dtype))


def _staged(
    nodes: list[NodeCouplings], order: np.ndarray, counts: list[int], dtype: DTypeLike
) -> tuple[Couplings, ...]:
    across, from_left, from_right = ([*maps] for maps in zip(*nodes, strict=True))
    ranks = np.array([(*node.across.shape, node.from_left.shape[1]) for node in nodes])
    stages = []
    for chosen in np.split(order, np.cumsum(counts)[:-1]):
        left, right, out = (rounded(int(rank)) for rank in ranks[chosen[chosen >= 0]].max(0))
        outward = np.concatenate(
            [
                stacked(from_left, chosen, (left, out), dtype),
                stacked(from_right, chosen, (right, out), dtype),
            ],
            axis=1,
        )
        coupled = stacked(across, chosen, (left, right), dtype)
        stages.append(Couplings(jnp.asarray(coupled), jnp.asarray(outward.mT)))
    return tuple(stages)


def _mixed(
    matrix: Float[Array, "nodes new old"], channels: Inexact[Array, "nodes old ..."]
) -> Inexact[Array, "nodes new ..."]:
    flat = matmul(matrix, channels.reshape(*channels.shape[:2], -1))
    return flat.reshape(*flat.shape[:2], *channels.shape[2:])
