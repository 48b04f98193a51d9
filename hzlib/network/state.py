"""The tree wavefunction, of any binary shape, written out as dense NumPy arrays."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Inexact, Int

Children = Int[np.ndarray, "nodes 2"]
"""A tree's shape. Vertices 0 … N−1 are the sites; vertex N + k is node k, which joins the vertices
children[k]. Children come before their parent, so the last vertex is the root."""


@dataclasses.dataclass(frozen=True, eq=False)
class Tree:
    """|Ψ⟩ = Σ_o top[o] |root, o⟩, with |node k, o⟩ = Σ_ab tensors[k][a, b, o] |left, a⟩ |right, b⟩.

    On a site, m falls from +s. `top` has length 1, except that a single site has no node and `top`
    is its state. Tensors are real or complex, in the Hamiltonian's own frame.
    """

    children: Children
    tensors: tuple[Inexact[np.ndarray, "left right out"], ...]
    top: Inexact[np.ndarray, " out"]

    @property
    def n_sites(self) -> int:
        return len(self.children) + 1

    @property
    def dimensions(self) -> list[int]:
        """The length of each vertex's upward bond."""
        sizes = [len(self.top)] * self.n_sites + [tensor.shape[2] for tensor in self.tensors]
        for (left, right), tensor in zip(self.children.tolist(), self.tensors, strict=True):
            sizes[left], sizes[right] = tensor.shape[:2]
        return sizes

    @property
    def bond_dimension(self) -> int:
        """The largest χ of any node."""
        return max((tensor.shape[2] for tensor in self.tensors), default=1)


def isometric(tree: Tree) -> Tree:
    """The same state with norm 1, and Σ_ab conj(T[a, b, o]) T[a, b, o′] = δ at each node."""
    factors: dict[int, np.ndarray] = {}
    tensors = []
    for node, (left, right) in enumerate(tree.children.tolist()):
        tensor = tree.tensors[node]
        if left in factors:
            tensor = np.tensordot(factors.pop(left), tensor, 1)
        if right in factors:
            tensor = factors.pop(right) @ tensor
        basis, factor = np.linalg.qr(tensor.reshape(-1, tensor.shape[2]))
        tensors.append(basis.reshape(*tensor.shape[:2], -1))
        # Thousands of factors in a row would overflow.
        factors[tree.n_sites + node] = factor / np.linalg.norm(factor)
    top = factors.popitem()[1] @ tree.top if factors else tree.top
    return Tree(tree.children, tuple(tensors), top / np.linalg.norm(top))


def written_out(tree: Tree) -> Inexact[np.ndarray, "..."]:
    """The state with an axis for each site."""
    # Going down from the root, the array never exceeds the state's own size by much.
    state, axes = tree.top, [2 * tree.n_sites - 2]
    for node in reversed(range(len(tree.tensors))):
        axis = axes.index(tree.n_sites + node)
        state = np.tensordot(state, tree.tensors[node], (axis, 2))
        axes = axes[:axis] + axes[axis + 1 :] + tree.children[node].tolist()
    return state.transpose(np.argsort(axes))


def chain_shape(order: Sequence[int] | Int[np.ndarray, " sites"]) -> Children:
    """The shape of a matrix product state: sites join one at a time."""
    sites = np.asarray(order, np.int64)
    grown = np.concatenate([sites[:1], len(sites) + np.arange(len(sites))])
    return np.stack([grown[: len(sites) - 1], sites[1:]], axis=1)


def balanced_shape(order: Sequence[int] | Int[np.ndarray, " sites"]) -> Children:
    """The shape that halves `order` again and again."""
    children: list[tuple[int, int]] = []

    def join(start: int, stop: int) -> int:
        if stop - start == 1:
            return int(order[start])
        middle = (start + stop + 1) // 2
        children.append((join(start, middle), join(middle, stop)))
        return len(order) + len(children) - 1

    join(0, len(order))
    return np.array(children, np.int64).reshape(-1, 2)


def perfect_shape(leaves: int) -> Children:
    """The balanced shape on a power of two of sites in their own order, level by level."""
    return np.arange(2 * leaves - 2).reshape(-1, 2)


def subtree_sizes(children: Children) -> Int[np.ndarray, " vertices"]:
    """The number of sites under each vertex."""
    sizes = [1] * (len(children) + 1)
    for left, right in children.tolist():
        sizes.append(sizes[left] + sizes[right])
    return np.array(sizes)


def spans(children: Children) -> Int[np.ndarray, "vertices 2"]:
    """With the leaves read from left to right, where each vertex's sites start and stop."""
    n_sites, sizes = len(children) + 1, subtree_sizes(children).tolist()
    starts = [0] * len(sizes)
    for node, (left, right) in reversed(list(enumerate(children.tolist(), n_sites))):
        starts[left], starts[right] = starts[node], starts[node] + sizes[left]
    return np.column_stack([starts, np.add(starts, sizes)])


def depth_first_nodes(children: Children) -> list[int]:
    """The nodes, each after its children, in an order that leaves at most log₂ N of them open."""
    n_sites, sizes = len(children) + 1, subtree_sizes(children).tolist()
    pairs, order, pending = children.tolist(), [], [2 * n_sites - 2]
    while pending:
        node = pending.pop() - n_sites
        if node >= 0:
            order.append(node)
            pending += sorted(pairs[node], key=sizes.__getitem__, reverse=True)
    return order[::-1]


def random_tree(
    children: Children, bond_dimension: int, rng: np.random.Generator, *, real: bool = False
) -> Tree:
    """Random isometries, with each bond as large as `bond_dimension` and its cut allow."""
    n_sites = len(children) + 1
    smaller_side = [min(size, n_sites - size) for size in subtree_sizes(children).tolist()]
    dimensions = [2] * n_sites + [min(bond_dimension, 2**size) for size in smaller_side[n_sites:]]

    def draw(*shape: int) -> np.ndarray:
        return rng.normal(size=shape) if real else rng.normal(size=(*shape, 2)) @ [1, 1j]

    tensors = tuple(
        draw(dimensions[left], dimensions[right], dimensions[n_sites + node])
        for node, (left, right) in enumerate(children.tolist())
    )
    return isometric(Tree(children, tensors, draw(dimensions[-1])))


def turned(tree: Tree, matrix: Callable[[int], Inexact[np.ndarray, "states states"]]) -> Tree:
    """The state with matrix(2s + 1) applied to every site."""
    if tree.n_sites == 1:
        return Tree(tree.children, (), matrix(len(tree.top)) @ tree.top)
    tensors = []
    for tensor, (left, right) in zip(tree.tensors, tree.children < tree.n_sites, strict=True):
        tensor = np.tensordot(matrix(len(tensor)), tensor, 1) if left else tensor
        tensors.append(matrix(tensor.shape[1]) @ tensor if right else tensor)
    return Tree(tree.children, tuple(tensors), tree.top)
