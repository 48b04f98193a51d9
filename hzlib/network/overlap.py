"""The overlap of two trees."""

import numpy as np

from hzlib.errors import HzlibError
from hzlib.network.state import Tree, isometric, written_out

_MAX_DENSE_SITES = 24


def overlap(bra: Tree, ket: Tree) -> complex:
    """⟨bra|ket⟩ of the normalised states.

    Trees that group the sites alike are contracted, whatever the order of their nodes and children.
    Others are written out in full, which only small systems allow.
    """
    if bra.n_sites != ket.n_sites:
        raise HzlibError(f"States of {bra.n_sites} and {ket.n_sites} sites have no overlap.")
    bra, ket = isometric(bra), isometric(ket)
    nodes = {frozenset(pair): node for node, pair in enumerate(ket.children.tolist())}
    # For each open vertex of the bra: the same vertex of the ket, and their bases' overlaps.
    open_vertices = {site: (site, np.eye(2)) for site in range(bra.n_sites)}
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
    if bra.n_sites > _MAX_DENSE_SITES:
        raise HzlibError(
            f"The two trees group their sites differently, and above {_MAX_DENSE_SITES} sites "
            "their overlap cannot be contracted. Start one solve from the other's state."
        )
    return complex(np.vdot(written_out(bra), written_out(ket)))
