"""A tree whose small subtrees are written out as tables, with a row for each bit string.

Vertices 0 … B−1 are the blocks, and vertex B + k is node k. Bit 1 is spin down, and a block's first
site is the highest bit of the row's number.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Inexact

from hzlib.network.state import Children, Tree, isometric, subtree_sizes

LARGEST_BLOCK = 12
Sites = tuple[int, ...]
Tensors = Sequence[np.ndarray]
"""A table [2^sites, out] for each block, then T[left, right, out] for each node, the root last."""


class Ports(NamedTuple):
    """The sites of a node's child that couple to the other child, and those that couple beyond."""

    across: Sites
    onward: Sites


@dataclasses.dataclass(frozen=True)
class Wiring:
    """All that a kernel is compiled for: the shape, and which terms H has."""

    blocks: tuple[Sites, ...]
    children: tuple[tuple[int, int], ...]
    inner: tuple[tuple[tuple[int, int], ...], ...] = ()  # each block's bonds, by place in the block
    ports: tuple[tuple[Ports, Ports], ...] = ()
    single_flips: bool = False
    real: bool = True


def wired(
    blocks: Sequence[Sites],
    children: Sequence[Sequence[int]],
    linked: Bool[np.ndarray, "sites sites"],
    *,
    single_flips: bool,
    real: bool,
) -> Wiring:
    """`linked` says which pairs of spins H turns together."""
    members, ports = [np.array(block) for block in blocks], []
    for left, right in children:
        members.append(np.concatenate([members[left], members[right]]))
        outside = np.setdiff1d(np.arange(len(linked)), members[-1])

        def reaching(sites: np.ndarray, others: np.ndarray) -> Sites:
            return tuple(sites[linked[np.ix_(sites, others)].any(axis=1)].tolist())

        first, second = (
            Ports(reaching(members[own], members[other]), reaching(members[own], outside))
            for own, other in ((left, right), (right, left))
        )
        ports.append((first, second))
    inner = tuple(
        tuple((i, j) for i, j in np.argwhere(np.triu(linked[np.ix_(block, block)], 1)).tolist())
        for block in blocks
    )
    pairs = tuple((left, right) for left, right in children)
    return Wiring(tuple(map(tuple, blocks)), pairs, inner, tuple(ports), single_flips, real)


def tabulated(
    tree: Tree, largest: int = LARGEST_BLOCK
) -> tuple[list[Sites], Children, list[np.ndarray]]:
    """The blocks, shape and tensors of the same state. The root always stays a node."""
    tree, n_sites = isometric(tree), tree.n_sites
    sizes = subtree_sizes(tree.children)
    tables: dict[int, tuple[Sites, np.ndarray]]
    tables = {site: ((site,), np.eye(2)) for site in range(n_sites)}
    nodes = {}
    for vertex, (left, right) in enumerate(tree.children.tolist(), n_sites):
        tensor = tree.tensors[vertex - n_sites]
        if sizes[vertex] > min(largest, n_sites - 1):
            nodes[vertex] = tensor
            continue
        (first, rows), (second, columns) = tables.pop(left), tables.pop(right)
        table = columns @ np.tensordot(rows, tensor, 1)
        tables[vertex] = first + second, table.reshape(-1, tensor.shape[2])
    place = {vertex: index for index, vertex in enumerate([*tables, *nodes])}
    children = [[place[child] for child in tree.children[vertex - n_sites]] for vertex in nodes]
    tensors = [table for _, table in tables.values()] + list(nodes.values())
    tensors[-1] = (tensors[-1] @ tree.top)[..., None]
    return [sites for sites, _ in tables.values()], np.array(children), tensors


def orthonormal(children: Sequence[Sequence[int]], tensors: Tensors) -> list[np.ndarray]:
    """The same state in isometries. Polar factors, unlike QR's, leave the bases where they were."""
    result: list[np.ndarray] = []
    factors: list[np.ndarray] = []
    for vertex, tensor in enumerate(tensors):
        if (node := vertex - len(children) - 1) >= 0:
            left, right = children[node]
            tensor = factors[right] @ np.tensordot(factors[left], tensor, 1)
        vectors, values, basis = np.linalg.svd(tensor.reshape(-1, tensor.shape[-1]), False)
        result.append((vectors @ basis).reshape(tensor.shape))
        factors.append((basis.conj().T * values / values[0]) @ basis)
    return result


def densities(
    children: Sequence[Sequence[int]], tensors: Tensors
) -> list[Inexact[np.ndarray, "out out"]]:
    """Each bond's reduced density matrix, in a tree of isometries."""
    found = {len(tensors) - 1: np.ones((1, 1))}
    for vertex, (left, right) in reversed(list(enumerate(children, len(children) + 1))):
        ket, bra = tensors[vertex] @ found[vertex], tensors[vertex].conj()
        found[left] = np.tensordot(ket, bra, ((1, 2), (1, 2)))
        found[right] = np.tensordot(ket, bra, ((0, 2), (0, 2)))
    return [found[vertex] for vertex in range(len(tensors))]


def widened(
    children: Sequence[Sequence[int]],
    tensors: Tensors,
    bond: int,
    noise: float,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Isometries with `bond` states where their cuts allow, within `noise` of the same state."""
    n_blocks = len(children) + 1
    sizes = [len(table).bit_length() - 1 for table in tensors[:n_blocks]]
    for left, right in children:
        sizes.append(sizes[left] + sizes[right])
    result: list[np.ndarray] = []
    for vertex, tensor in enumerate(tensors):
        below = [len(tensor)]
        if vertex >= n_blocks:
            below = [result[child].shape[-1] for child in children[vertex - n_blocks]]
        most = min(bond, int(np.prod(below)), 2 ** (sizes[-1] - sizes[vertex]))
        wide = rng.normal(size=(*below, max(most, tensor.shape[-1]))) / np.sqrt(np.prod(below))
        wide = wide.astype(tensor.dtype)
        wide[..., : tensor.shape[-1]] *= noise
        wide[tuple(map(slice, tensor.shape))] += tensor
        result.append(wide)
    return orthonormal(children, result)
