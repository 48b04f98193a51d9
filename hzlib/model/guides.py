"""Routes by recursive minimum cuts, which the router chooses among and departs from.

Each guide weighs the bonds in its own way. Inert sites fill the leaves that are left over, so a
cut need not be even: either part may hold up to half of its node's leaves.
"""

import itertools
from functools import cache

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from hzlib.model.bonds import Bonds
from hzlib.model.features import Features
from hzlib.network.bisection import Graph, lightest_cut
from hzlib.network.graph import DENSE

# Blocks of this many leaves try every cut.
_ENUMERATED = 16
_NOISE = 0.55  # in the logarithm of a weight


def guide_count(size: int) -> int:
    """Fewer for large systems, whose cuts take longer to find and differ less."""
    return 8 if size <= 32 else 4 if size <= 128 else 1


def guide_routes(
    bonds: Bonds, features: Features, count: int
) -> Int[np.ndarray, "*systems guides leaves"]:
    """The site at each leaf, with the inert sites in ascending order."""
    *systems, size = bonds.real.shape
    leaves = min(size, _ENUMERATED)
    weights = _bond_weights(features, count)
    real = np.broadcast_to(bonds.real[..., None, :], weights.shape[:-1]).reshape(-1, size)
    weights = weights.reshape(len(real), size, -1)
    if size == leaves and bonds.partners is None:
        routes = np.broadcast_to(np.arange(size), real.shape)
        blocks = weights + weights.mT
    else:
        parts = [_large_cuts(one, sites, bonds) for one, sites in zip(weights, real, strict=True)]
        routes, blocks = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        routes = routes.reshape(-1, size)
    styles = np.repeat(np.arange(len(real)) % count, size // leaves)
    is_real = np.take_along_axis(real, routes, axis=1)
    orders = _small_cuts(blocks, is_real.reshape(-1, leaves), styles)
    routes = np.take_along_axis(routes.reshape(-1, leaves), orders, axis=1).reshape(-1, size)
    inert = routes >= real.sum(axis=1, keepdims=True)
    routes = np.where(inert, real.sum(axis=1, keepdims=True) - 1 + inert.cumsum(axis=1), routes)
    return routes.reshape(*systems, count, size).astype(np.int32)


def _bond_weights(
    features: Features, count: int
) -> Float[np.ndarray, "*systems guides sites degree"]:
    """‖J‖², or mostly its part that flips both spins. After the first two guides, with noise."""
    squares = features.affinities * features.units[..., None, None] ** 2
    whole, flipping = (squares[..., None, :, kind, :] for kind in range(2))
    shares = np.resize(np.array([0.8, 0.0], np.float32), count)[:, None, None]
    noise = np.random.default_rng(0).standard_normal((count, *whole.shape[-2:]), np.float32)
    noise[:2] = 0
    return (shares * flipping + (1 - shares) * whole) * np.exp(_NOISE * noise)


def _size_factors(part: np.ndarray, size: np.ndarray | int, style: np.ndarray | int) -> np.ndarray:
    """What multiplies a cut's weight: it favours equal parts, and even ones, whose spins pair."""
    pairs = part * (size - part)
    evenness = 1 + 0.3 * (part & ~size & 1) * (style % 4 < 3)
    return np.where(pairs > 0, evenness / np.maximum(pairs, 1) ** (1 - style % 3 / 3), 1e12)


def _large_cuts(
    weights: Float[np.ndarray, "sites degree"], real: Bool[np.ndarray, " sites"], bonds: Bonds
) -> tuple[Int[np.ndarray, " leaves"], Float[np.ndarray, "blocks leaves leaves"]]:
    """Split down to the blocks that are enumerated. Gives their sites and the weights within."""
    size, rng = len(real), np.random.default_rng(0)
    leaves, graph = min(size, _ENUMERATED), weights.astype(float)
    if bonds.partners is not None:
        rows = np.repeat(np.arange(size), weights.shape[1])
        graph = sparse.csr_array((graph.ravel(), (rows, bonds.partners.ravel())), (size, size))
        graph.eliminate_zeros()
    route, blocks = np.full(size, size - 1), np.zeros((size // leaves, leaves, leaves), np.float32)

    def split(sites: np.ndarray, within: Graph, start: int, room: int) -> None:
        count = len(sites)
        if count <= DENSE and not isinstance(within, np.ndarray):
            within = within.toarray()
        if room == leaves:
            route[start : start + count], blocks[start // leaves, :count, :count] = sites, within
            return
        chosen = np.ones(count, bool)
        if count > 1:
            parts = np.arange(count + 1)
            allowed = np.maximum(parts, count - parts) <= min(room // 2, count - count // 3.2)
            factors = np.where(allowed, _size_factors(parts, count, 0), np.inf)
            chosen = lightest_cut(within, factors, rng)
        for half, offset in (np.flatnonzero(chosen), 0), (np.flatnonzero(~chosen), room // 2):
            split(sites[half], within[half][:, half], start + offset, room // 2)

    count = int(real.sum())
    split(np.arange(count), (graph + graph.T)[:count, :count], 0, size)
    return route, blocks


def _small_cuts(
    weights: Float[np.ndarray, "blocks leaves leaves"],
    real: Bool[np.ndarray, "blocks leaves"],
    styles: Int[np.ndarray, " blocks"],
) -> Int[np.ndarray, "blocks leaves"]:
    """Each block's order of its leaves, by the lightest of all cuts at each level."""
    blocks, leaves = real.shape
    if leaves == 2:
        return np.broadcast_to(np.arange(2), real.shape)
    orders, members, crossing = _halvings(leaves)
    cuts = weights[:, *np.triu_indices(leaves, 1)] @ crossing
    # The slack keeps the balance in play when nothing is cut.
    cuts += 1e-5 * weights.max(axis=(1, 2))[:, None] + 1e-20
    sizes = real.sum(axis=1, keepdims=True)
    if (sizes < leaves).any():
        factors = _size_factors(np.arange(leaves + 1), sizes, styles[:, None]).astype(np.float32)
        cuts *= np.take_along_axis(factors, (real.astype(np.float32) @ members).astype(int), axis=1)
    halves = orders[cuts.argmin(axis=1)].reshape(2 * blocks, -1)
    owners = np.repeat(np.arange(blocks), 2)[:, None]
    within = weights[owners[:, :, None], halves[:, :, None], halves[:, None, :]]
    inner = _small_cuts(within, real[owners, halves], np.repeat(styles, 2))
    return np.take_along_axis(halves, inner, axis=1).reshape(blocks, leaves)


@cache
def _halvings(
    leaves: int,
) -> tuple[
    Int[np.ndarray, "cuts leaves"],
    Float[np.ndarray, "leaves cuts"],
    Float[np.ndarray, "pairs cuts"],
]:
    """For each way to halve the leaves: their order, those on the left, and the pairs it parts."""
    others = np.array(list(itertools.combinations(range(1, leaves), leaves // 2 - 1)))
    left = np.zeros((leaves, len(others)), bool)
    left[0] = left[others.T, np.arange(len(others))] = True
    first, second = np.triu_indices(leaves, 1)
    orders = np.argsort(~left.T, axis=1, kind="stable")
    return orders, left.astype(np.float32), (left[first] != left[second]).astype(np.float32)
