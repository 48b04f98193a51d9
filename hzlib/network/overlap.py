"""The overlap of two trees."""

import numpy as np

from hzlib.errors import HzlibError
from hzlib.network.block_state import BlockTree, abelian, block_overlap, canonical
from hzlib.network.state import Tree, isometric, written_out

MOST_WRITTEN_OUT = 2**22
"""The numbers of a dense tree beyond which its blocks are worth keeping apart."""
_MAX_DENSE_SITES = 24


def state_overlap(bra: BlockTree, ket: BlockTree) -> complex:
    """⟨bra|ket⟩ of the normalised states, by blocks if they have one group, frame and shape."""
    same_sites = bra.dimensions[: bra.n_sites] == ket.dimensions[: ket.n_sites]
    if (
        same_sites
        and np.array_equal(bra.children, ket.children)
        and np.array_equal(bra.rotation, ket.rotation)
    ):
        if bra.group is not ket.group:
            bra, ket = abelian(bra), abelian(ket)
        if bra.group is ket.group:
            return block_overlap(canonical(bra), canonical(ket))
    return overlap(bra.dense(), ket.dense())


def overlap(bra: Tree, ket: Tree) -> complex:
    """⟨bra|ket⟩ of the normalised states.

    Trees that group the sites alike are contracted, whatever the order of their nodes and children.
    Others are written out in full, which only small systems allow.
    """
    if bra.n_sites != ket.n_sites:
        raise HzlibError(f"States of {bra.n_sites} and {ket.n_sites} sites have no overlap.")
    if (sizes := bra.dimensions[: bra.n_sites]) != ket.dimensions[: ket.n_sites]:
        raise HzlibError("States of different spins have no overlap.")
    bra, ket = isometric(bra), isometric(ket)
    nodes = {frozenset(pair): node for node, pair in enumerate(ket.children.tolist())}
    # For each open vertex of the bra: the same vertex of the ket, and their bases' overlaps.
    open_vertices = {site: (site, np.eye(size)) for site, size in enumerate(sizes)}
    for node, pair in enumerate(bra.children.tolist()):
        (left, first), (right, second) = (open_vertices.pop(vertex) for vertex in pair)
        twin = nodes.get(frozenset((left, right)))
        if twin is None:
            return _dense_overlap(bra, ket)
        tensor = (
            ket.tensors[twin] if ket.children[twin, 0] == left else ket.tensors[twin].swapaxes(0, 1)
        )
        image = second @ np.tensordot(first, tensor, 1)
        matrix = np.tensordot(bra.tensors[node].conj(), image, ([0, 1], [0, 1]))
        open_vertices[bra.n_sites + node] = ket.n_sites + twin, matrix
    return complex(np.vdot(bra.top, open_vertices.popitem()[1][1] @ ket.top))


def _dense_overlap(bra: Tree, ket: Tree) -> complex:
    if np.log2(bra.dimensions[: bra.n_sites]).sum() > _MAX_DENSE_SITES:
        raise HzlibError(
            f"The two trees group their sites differently, and above {_MAX_DENSE_SITES} spins ½ "
            "their overlap cannot be contracted. Start one solve from the other's state."
        )
    return complex(np.vdot(written_out(bra), written_out(ket)))
