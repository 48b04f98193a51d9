"""Samples of a tree in NumPy: exact ones, and Markov chains that go on from them."""

from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Bool, Float, Inexact, Int

from hzlib.network.operators import pieces
from hzlib.network.state import Tree, depth_first_nodes, subtree_sizes
from hzlib.network.vectors import Bras, Vectors, merged, normalised, product

_Tensor = Inexact[np.ndarray, "a b out"]


def outcomes(tree: Tree, count: int, rng: np.random.Generator) -> Int[np.ndarray, "sites count"]:
    """Independent measurements along z on a tree of isometries, as s − m."""
    found = np.empty((tree.n_sites, count), np.int16)

    def measure(site: int, state: Vectors) -> Vectors:
        found[site] = _drawn(np.abs(state) ** 2, rng)
        return np.eye(len(state))[:, found[site]]

    _walk(tree, count, lambda tensor, _, above: _component(tensor, above, rng), measure)
    return found


def bit_strings(
    tree: Tree, count: int, rng: np.random.Generator
) -> Bool[np.ndarray, "sites count"]:
    """The same for spins ½. True is spin down."""
    return outcomes(tree, count, rng) > 0


def direct_bras(tree: Tree, count: int, rng: np.random.Generator) -> Bras:
    """Independent, exact samples of |ψ|² from a tree of isometries."""
    bras = np.empty((tree.n_sites, 2, count), complex)

    def draw(site: int, state: Vectors) -> Vectors:
        bras[site] = _turned(state, _near_north((count,), rng))
        return bras[site]

    _walk(tree, count, lambda tensor, _, above: _component(tensor, above, rng), draw)
    return bras


def heat_bath(tree: Tree, start: Bras, rng: np.random.Generator) -> Iterator[Bras]:
    """The chains after each sweep, which redraws every site from its density given all the others.

    ψ is linear in each site's u, so that density is |⟨z|v⟩|², with v the rest of the network. No
    move is rejected, nothing is tuned, and the autocorrelation time does not grow with N.
    """
    n_sites, _, count = start.shape
    below = dict(enumerate(start))
    for node in depth_first_nodes(tree.children):
        left, right = (below[vertex] for vertex in tree.children[node].tolist())
        below[n_sites + node] = normalised(merged(tree.tensors[node], left, right))

    def environment(tensor: _Tensor, sibling: int, above: Vectors) -> Vectors:
        return merged(tensor.transpose(1, 2, 0), below[sibling], above)

    def redraw(site: int, state: Vectors) -> Vectors:
        bras[site] = _turned(state, bras[site])
        return bras[site]

    while True:
        bras = _near_north((n_sites, count), rng)
        _walk(tree, count, environment, redraw, below)
        yield bras


def _walk(
    tree: Tree,
    count: int,
    enter: Callable[[_Tensor, int, Vectors], Vectors],
    at_site: Callable[[int, Vectors], Vectors],
    below: dict[int, Vectors] | None = None,
) -> None:
    """Go round the tree, handing each vertex a state v of its bond and taking back its vector u.

    A node's first child gets enter(T, second child, v), and the second gets T(u_first, ·) v. Each
    u is recorded in `below`. The smaller subtree is first, so a chain waits with short vectors.
    """
    n_sites, sizes = tree.n_sites, subtree_sizes(tree.children).tolist()
    # A node, its tensor, its second child or −1 once that is under way, and then v or u_first.
    waiting: list[tuple[int, _Tensor, int, Vectors]] = []
    vertex, vectors = 2 * n_sites - 2, normalised(np.repeat(tree.top[:, None], count, 1))
    while True:
        while vertex >= n_sites:
            tensor = tree.tensors[vertex - n_sites]
            first, second = tree.children[vertex - n_sites].tolist()
            if sizes[first] > sizes[second]:
                first, second, tensor = second, first, tensor.swapaxes(0, 1)
            waiting.append((vertex, tensor, second, vectors))
            vertex, vectors = first, normalised(enter(tensor, second, vectors))
        vectors = at_site(vertex, vectors)
        while True:
            if below is not None:
                below[vertex] = vectors
            if not waiting:
                return
            vertex, tensor, second, held = waiting.pop()
            if second >= 0:
                break
            vectors = normalised(merged(tensor, held, vectors))
        waiting.append((vertex, tensor, -1, vectors))
        vertex, vectors = second, normalised(merged(tensor.swapaxes(1, 2), vectors, held))


def _component(tensor: _Tensor, vectors: Vectors, rng: np.random.Generator) -> Vectors:
    """One column of T·v for each v, drawn with its squared norm."""
    a, b, out = tensor.shape
    matrix, chosen = tensor.reshape(-1, out), []
    for piece in pieces(vectors.shape[1], a * b):
        columns = product(matrix, vectors[:, piece]).reshape(a, b, -1)
        choice = _drawn((columns * columns.conj()).real.sum(0), rng)
        chosen.append(columns[:, choice, np.arange(len(choice))])
    return np.concatenate(chosen, 1)


def _drawn(weights: Float[np.ndarray, "options count"], rng: np.random.Generator) -> np.ndarray:
    cumulative = weights.cumsum(0)
    return (cumulative[:-1] <= rng.random(weights.shape[1]) * cumulative[-1]).sum(0)


def _near_north(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Spinors (√c, √(1 − c) e^{iβ}) with c = √uniform, on the axis before the last.

    Their density is |z_0|². The overall phase is left out, since no estimator depends on it.
    """
    weight = np.sqrt(1 - rng.random(shape))
    phase = np.exp(2j * np.pi * rng.random(shape))
    return np.stack([np.sqrt(weight), np.sqrt(1 - weight) * phase], -2)


def _turned(state: Vectors, spinors: Vectors) -> Vectors:
    """conj(z), for z = spinors[0] v + conj(spinors[1]) v⊥."""
    bras = spinors[0] * state.conj()
    bras[0] -= spinors[1] * state[1]
    bras[1] += spinors[1] * state[0]
    return bras
