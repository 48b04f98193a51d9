"""Balanced trees by recursive minimum cuts."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from hzlib.network.graph import DENSE, cut_profiles, smooth_modes
from hzlib.network.state import Children

Graph: TypeAlias = sparse.csr_array | np.ndarray
_ENUMERATED = 12
_DIRECTIONS = 16


def bisection_shape(
    graph: sparse.csr_array,
    rng: np.random.Generator,
    check_time: Callable[[], None],
    *,
    thirds: bool = False,
) -> Children:
    """Split the sites along light cuts again and again; with `thirds`, at first in three."""
    n_sites = graph.shape[0]
    children: list[tuple[int, int]] = []

    def join(sites: np.ndarray, weights: Graph, depth: int) -> int:
        check_time()
        size = len(sites)
        if size <= 2:
            parts = sites.tolist()
        else:
            if size <= DENSE and not isinstance(weights, np.ndarray):
                weights = weights.toarray()
            smallest, largest = max(1, round(size / 3.2)), size // 2
            if thirds and depth < 2 and 2 * size > n_sites:
                largest = size // (3 - depth)
                smallest = largest - size // 20
            chosen = lightest_cut(weights, _size_factors(size, smallest, largest), rng)
            halves = np.flatnonzero(chosen), np.flatnonzero(~chosen)
            parts = [join(sites[half], weights[half][:, half], depth + 1) for half in halves]
        if size == 1:
            return parts[0]
        children.append((parts[0], parts[1]))
        return n_sites + len(children) - 1

    join(np.arange(n_sites), graph, 0)
    return np.array(children, np.int64).reshape(-1, 2)


def _size_factors(size: int, smallest: int, largest: int) -> Float[np.ndarray, " size+1"]:
    """What multiplies a cut's weight, for each size of one part.

    Even parts are favoured, since an odd one has a spin left over that must pair across the cut.
    """
    part = np.arange(size + 1)
    smaller = np.minimum(part, size - part)
    factors = (1 + 0.15 * (part % 2) * (size % 2 == 0)) / np.maximum(part * (size - part), 1)
    return np.where((smaller >= smallest) & (smaller <= largest), factors, np.inf)


def lightest_cut(
    weights: Graph, factors: np.ndarray, rng: np.random.Generator
) -> Bool[np.ndarray, " sites"]:
    size = weights.shape[0]
    # Keeps the balance in play when nothing is cut.
    slack = 1e-9 * weights.sum() / size + 1e-100
    if size <= _ENUMERATED:
        subsets = _subsets(size)
        cuts = ((subsets @ weights) * (1 - subsets)).sum(axis=1)
        return subsets[np.argmin((cuts + slack) * factors[subsets.sum(axis=1).astype(int)])] > 0

    # A lattice's lowest modes are degenerate, so the direction of a straight cut is searched for.
    modes, bonds = smooth_modes(weights, 4), sparse.coo_array(weights)
    slopes = rng.normal(size=(_DIRECTIONS, 4)) * [1, 1, 0.5, 0.5]
    slopes[: _DIRECTIONS // 2, 2:] = 0
    slopes[:4] = np.eye(4)
    for spread in (0.3, 0.1, 0.03, 0.01, 0.003, 0.0) if size > 64 else (0.0,):
        orders = np.argsort(slopes @ modes.T, axis=1)
        scores = (np.abs(cut_profiles(bonds, orders)) + slack) * factors[1:-1]
        best = slopes[np.argmin(scores.min(axis=1))]
        best = best / np.linalg.norm(best)
        slopes = best + spread * rng.normal(size=slopes.shape) * (np.abs(best) > 0)
        slopes[0] = best
    sides = np.argsort(orders, axis=1) <= scores.argmin(axis=1)[:, None]
    if isinstance(weights, np.ndarray):
        return _tabu_search(weights, sides, factors, slack)
    return sides[np.argmin(scores.min(axis=1))]


def _tabu_search(
    weights: np.ndarray, sides: Bool[np.ndarray, "starts sites"], factors: np.ndarray, slack: float
) -> Bool[np.ndarray, " sites"]:
    """Move the best site that has not moved lately, also uphill, and keep the best cut seen."""
    starts, size = np.arange(len(sides)), len(weights)
    signs = np.where(sides, 1.0, -1.0)
    pulls, counts = signs @ weights, sides.sum(axis=1)
    cuts = (weights.sum() - (signs * pulls).sum(axis=1)) / 4
    # One step outside the allowed sizes must be possible, or a fixed size could never swap sites.
    padded = np.concatenate([[np.inf], factors, [np.inf]])
    passable = np.where(np.isfinite(factors), factors, np.minimum(padded[:-2], padded[2:]))
    passable = np.concatenate([passable, [np.inf]])
    free_at, best, best_score = np.zeros(signs.shape), sides[0], np.inf
    for step in range(min(size, 60)):
        scores = (np.abs(cuts) + slack) * factors[counts]
        if scores.min() < best_score * (1 - 1e-9):
            best, best_score = signs[scores.argmin()] > 0, scores.min()
        after = cuts[:, None] + signs * pulls
        options = (np.abs(after) + slack) * passable[counts[:, None] - signs.astype(int)]
        sites = np.where(free_at > step, np.inf, options).argmin(axis=1)
        moved = signs[starts, sites]
        cuts, counts = after[starts, sites], counts - moved.astype(int)
        pulls -= 2 * moved[:, None] * weights[sites]
        signs[starts, sites], free_at[starts, sites] = -moved, step + 3 + min(size // 6, 8)
    return best


@cache
def _subsets(size: int) -> Float[np.ndarray, "subsets size"]:
    """One side of every split of `size` sites, as zeros and ones."""
    return (np.arange(1, 2 ** (size - 1))[:, None] >> np.arange(size) & 1).astype(float)
