"""The Rényi-2 entropy of any set of sites in a tree of isometries, in nats."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Inexact

from hzlib.network.measurement import outcomes
from hzlib.network.operators import Densities
from hzlib.network.state import Tree, depth_first_nodes, subtree_sizes
from hzlib.network.vectors import log_amplitudes

# A contraction is affordable within this many multiply-adds, and numbers in one array.
_WORK = 3e11
_MEMORY = 2**25
# A sampled purity is resolved from this many errors on.
_RESOLVED = 5.0
# Bit strings are held for about this many sites × samples at a time.
_HELD = 2**21


class Renyi2(NamedTuple):
    """−ln Tr ρ² and its error, which is 0 when contracted; or neither, and the reason."""

    value: float | None
    error: float | None
    reason: str = ""


class _Region(NamedTuple):
    """The part of a tree in which the set A and the other sites, B, are mixed.

    Nothing else matters: a subtree within one side is an isometry, and so is all above `top`.
    """

    nodes: list[int]  # those with sites of both sides under them, children first
    in_a: Bool[np.ndarray, " vertices"]  # has sites of A under it
    top: int  # the lowest vertex above all of A


def contracted_renyi2(tree: Tree, densities: Densities, sites: Collection[int]) -> Renyi2 | None:
    """By the cheaper of two exact contractions; None if neither is affordable."""
    if len(sites) in (0, tree.n_sites):
        return Renyi2(0.0, 0.0)
    inside = _membership(tree, sites)
    # A set and its complement have one entropy.
    region = min(_region(tree, inside), _region(tree, ~inside), key=lambda x: len(x.nodes))
    costs = _factored_cost(tree, region), _replicated_cost(tree, region)
    if min(costs) > _WORK:
        return None
    log_purity = _factored if costs[0] <= costs[1] else _replicated
    return Renyi2(max(0.0, -log_purity(tree, region, densities[region.top])), 0.0)


def swap_renyi2(
    tree: Tree, sites: Collection[int], samples: int, rng: np.random.Generator
) -> Renyi2:
    """Tr ρ² = ⟨ψ(a′b) ψ(ab′) / ψ(ab) ψ(a′b′)⟩, over independent pairs of bit strings.

    The ratio's mean squared modulus is at most 1. Its tail can be too thin to be sampled, so the
    error rests on that bound wherever the samples scatter less.
    """
    inside, ratios = _membership(tree, sites)[:, None, None], []
    batch = max(1, _HELD // (4 * tree.n_sites))
    for start in range(0, samples, batch):
        count = min(batch, samples - start)
        drawn = outcomes(tree, 2 * count, rng).reshape(-1, 2, count)
        bits = np.hstack([drawn, np.where(inside, drawn[:, ::-1], drawn)]).reshape(len(drawn), -1)
        bras = [np.eye(size)[:, row] for size, row in zip(tree.dimensions, bits, strict=False)]
        logarithms = log_amplitudes(tree, bras)
        before, after = logarithms.reshape(2, 2, count).sum(1)
        ratios.append(np.exp(after - before).real)
    values = np.concatenate(ratios)
    purity = float(values.mean())
    error = math.sqrt(max(float(values.var()), 1 - purity**2) / samples)
    if purity > _RESOLVED * error:
        return Renyi2(max(0.0, -math.log(purity)), error / purity)
    reason = (
        f"the set is too scattered to contract, and {samples} swaps give the purity "
        f"{purity:.2g} ± {error:.2g}, which is not resolved from 0. Ask for more samples, or "
        "choose fewer sites."
    )
    return Renyi2(None, None, reason)


def _membership(tree: Tree, sites: Collection[int]) -> Bool[np.ndarray, " sites"]:
    return np.isin(np.arange(tree.n_sites), list(sites))


def _region(tree: Tree, inside: Bool[np.ndarray, " sites"]) -> _Region:
    counts = inside.astype(int).tolist()
    for left, right in tree.children.tolist():
        counts.append(counts[left] + counts[right])
    top, sizes, n_sites = counts.index(counts[-1]), subtree_sizes(tree.children), tree.n_sites
    nodes = [
        node
        for node in depth_first_nodes(tree.children)
        if n_sites + node <= top and 0 < counts[n_sites + node] < sizes[n_sites + node]
    ]
    return _Region(nodes, np.array(counts) > 0, top)


def _factored(tree: Tree, region: _Region, density: Inexact[np.ndarray, "out out"]) -> float:
    """ln Tr ρ², from each vertex's basis written as W[α, β, o] over states α of A and β of B.

    Either side is cut down, exactly, to the span that the other two indices reach. This suits few
    sites, and few cuts.
    """
    open_vertices: dict[int, np.ndarray] = {}
    dimensions = tree.dimensions

    def take(vertex: int) -> np.ndarray:
        if vertex in open_vertices:
            return open_vertices.pop(vertex)
        return np.expand_dims(np.eye(dimensions[vertex]), int(region.in_a[vertex]))

    for node in region.nodes:
        left, right = map(take, tree.children[node].tolist())
        joined = np.tensordot(np.tensordot(left, tree.tensors[node], 1), right, (2, 2))
        basis = joined.transpose(0, 3, 1, 4, 2).reshape(len(left) * len(right), -1, joined.shape[2])
        for _ in "AB":
            if len(basis) ** 2 > basis.size:
                triangle = np.linalg.qr(basis.reshape(len(basis), -1), mode="r")
                basis = np.reshape(triangle, (-1, *basis.shape[1:]))
            basis = basis.swapaxes(0, 1)
        open_vertices[tree.n_sites + node] = basis
    weights, vectors = np.linalg.eigh(density)
    state = np.tensordot(take(region.top), vectors * np.sqrt(weights.clip(0)), 1)
    matrix = state.reshape(len(state), -1)
    return 2 * math.log(np.linalg.norm(matrix @ matrix.conj().T))


def _factored_cost(tree: Tree, region: _Region) -> float:
    dimensions, work = tree.dimensions, 0.0
    sides = [(size, 1) if a else (1, size) for size, a in zip(dimensions, region.in_a, strict=True)]
    for node in region.nodes:
        left, right = (sides[vertex] for vertex in tree.children[node])
        a, b, out = tree.tensors[node].shape
        alpha, beta = left[0] * right[0], left[1] * right[1]
        half, size = left[0] * left[1] * b * out, alpha * beta * out
        if max(half, size) > _MEMORY:
            return math.inf
        # A QR factorisation runs several times slower than a product.
        work += (
            half * a
            + size * b
            + 4 * size * out * (beta * (alpha > beta * out) + alpha * (beta > alpha * out))
        )
        sides[tree.n_sites + node] = min(alpha, beta * out), min(beta, alpha * out)
    alpha, beta = sides[region.top]
    return work + alpha**2 * beta * dimensions[region.top]


def _replicated(tree: Tree, region: _Region, density: Inexact[np.ndarray, "out out"]) -> float:
    """ln Tr ρ², from M[o, p, q, r] = ⟨p r| swap of A |o q⟩ on two replicas of each vertex's basis.

    The cost depends on χ alone, so this suits any set when χ is small.
    """
    open_vertices: dict[int, np.ndarray] = {}
    dimensions, logarithm = tree.dimensions, 0.0

    def take(vertex: int) -> np.ndarray:
        if vertex in open_vertices:
            return open_vertices.pop(vertex)
        identity = np.multiply.outer(*[np.eye(dimensions[vertex])] * 2)
        return identity.swapaxes(1, 3) if region.in_a[vertex] else identity

    for node in region.nodes:
        tensor, (left, right) = tree.tensors[node], map(take, tree.children[node].tolist())
        if len(left) < len(right):
            tensor, left, right = tensor.swapaxes(0, 1), right, left
        # Indices after each line, with a for the left, b for the right and o for the node's own:
        joined = np.tensordot(left, tensor, (0, 0))  # a2 a3 a4 b1 o1
        joined = np.tensordot(joined, tensor.conj(), (0, 0))  # a3 a4 b1 o1 b2 o2
        joined = np.tensordot(joined, right, ([2, 4], [0, 1]))  # a3 a4 o1 o2 b3 b4
        joined = np.tensordot(joined, tensor, ([0, 4], [0, 1]))  # a4 o1 o2 b4 o3
        joined = np.tensordot(joined, tensor.conj(), ([0, 3], [0, 1]))
        size = np.abs(joined).max()
        open_vertices[tree.n_sites + node] = joined / size
        logarithm += math.log(size)
    purity = np.tensordot(density, np.tensordot(take(region.top), density, 2), 2)
    return logarithm + math.log(purity.real)


def _replicated_cost(tree: Tree, region: _Region) -> float:
    work = float(tree.dimensions[region.top] ** 4)
    for node in region.nodes:
        *legs, out = tree.tensors[node].shape
        b, a = sorted(legs)
        size = max(a**4, a**3 * b * out, (a * b * out) ** 2, a * b * out**3)
        if size > _MEMORY:
            return math.inf
        work += size * (b**2 + 2 * (a + out))
    return work
