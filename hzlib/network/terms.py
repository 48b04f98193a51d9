"""A Hamiltonian laid out for the JAX kernels, stage by stage. The offset is left out."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact

from hzlib.network.arithmetic import matmul
from hzlib.network.couplings import NodeCouplings, compress_couplings
from hzlib.network.packed import Packed, stacked
from hzlib.network.schedule import rounded
from hzlib.network.state import Children, Tree, perfect_shape
from hzlib.systems.hamiltonian import Hamiltonian

# Singular values under this fraction of a map's largest are rounding noise.
_RANK_TOLERANCE = 1e-14


class Side(NamedTuple):
    """What a stage takes from the channels of one side's children. None takes them as they are."""

    across: Float[Array, "nodes pairs channels"] | None
    onward: Float[Array, "nodes handed channels"] | None


class Couplings(NamedTuple):
    """H_node = H_l + H_r + Σ_k Y_k Z_k, with Y = left.across X_l and Z = right.across X_r.

    The node's own channels are left.onward X_l followed by right.onward X_r. All mixing can thus
    come before the tensor, so that only the combinations that are needed pass through it.
    """

    left: Side
    right: Side

    @property
    def widths(self) -> tuple[int, int]:
        """The number of channels that each side expects."""
        assert self.right.across is not None
        _, pairs, right = self.right.across.shape
        return pairs if self.left.across is None else self.left.across.shape[2], right

    def paired(
        self, left: Inexact[Array, "nodes left ..."], right: Inexact[Array, "nodes right ..."]
    ) -> tuple[Inexact[Array, "nodes k ..."], Inexact[Array, "nodes k ..."]]:
        """Y and Z."""
        return mixed(self.left.across, left), mixed(self.right.across, right)

    def onward(
        self, left: Inexact[Array, "nodes left ..."], right: Inexact[Array, "nodes right ..."]
    ) -> Inexact[Array, "nodes out ..."]:
        """The nodes' own channels, from their children's once those are in the nodes' basis."""
        return jnp.concatenate([mixed(self.left.onward, left), mixed(self.right.onward, right)], 1)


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
        across = jnp.moveaxis(jnp.diagonal(halves, 0, 0, 2), 2, 0)
        levels.append(Couplings(Side(None, None), Side(across, None)))
    return Terms(tuple(levels), field)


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
    return Terms(_staged(nodes, children, order, counts, dtype), jnp.asarray(field, dtype))


def mixed(
    matrix: Float[Array, "nodes new old"] | None, channels: Inexact[Array, "nodes old ..."]
) -> Inexact[Array, "nodes new ..."]:
    """Linear combinations of the channels; the channels themselves for None."""
    if matrix is None:
        return channels
    flat = matmul(matrix, channels.reshape(*channels.shape[:2], -1))
    return flat.reshape(*flat.shape[:2], *channels.shape[2:])


def _staged(
    nodes: list[NodeCouplings],
    children: Children,
    order: np.ndarray,
    counts: list[int],
    dtype: DTypeLike,
) -> tuple[Couplings, ...]:
    """`order` lists the nodes of each stage in turn, with −1 for an empty place."""
    n_sites = len(children) + 1
    # For each vertex, its compressed channels as combinations of those that it hands up.
    decoders = dict.fromkeys(range(n_sites), np.eye(3))
    stages = []
    for chosen in np.split(order, np.cumsum(counts)[:-1]):
        members = sorted(chosen[chosen >= 0].tolist())
        factors = {node: [_factors(matrix) for matrix in nodes[node]] for node in members}
        ranks = np.max([[len(near) for near, _ in each] for each in factors.values()], 0)
        pairs, first, second = (rounded(rank) for rank in ranks.tolist())
        maps: list[dict[int, np.ndarray]] = [{}, {}, {}, {}]
        for node in members:
            (y, z), (from_left, to_left), (from_right, to_right) = factors[node]
            left, right = (decoders.pop(vertex) for vertex in children[node].tolist())
            products = y @ left, from_left @ left, z @ right, from_right @ right
            for collected, product in zip(maps, products, strict=True):
                collected[node] = product
            decoder = decoders[n_sites + node] = np.zeros((to_left.shape[1], first + second))
            decoder[:, : len(to_left)] = to_left.T
            decoder[:, first : first + len(to_right)] = to_right.T
        arrays = [
            jnp.asarray(
                stacked(each, chosen, (rows, max(m.shape[1] for m in each.values())), dtype)
            )
            for each, rows in zip(maps, (pairs, first, pairs, second), strict=True)
        ]
        stages.append(Couplings(Side(*arrays[:2]), Side(*arrays[2:])))
    return tuple(stages)


def _factors(
    matrix: Float[np.ndarray, "m n"],
) -> tuple[Float[np.ndarray, "rank m"], Float[np.ndarray, "rank n"]]:
    """A and B with matrix = AᵀB."""
    near, values, far = np.linalg.svd(matrix, full_matrices=False)
    kept = values > _RANK_TOLERANCE * values.max(initial=0.0)
    return near.T[kept], values[kept, None] * far[kept]
