"""Models of the time and the memory that a tree needs at a given χ.

Work is in seconds of one nominal core. Races are judged by it, so that no clock decides a result.
"""

from bisect import bisect_right
from functools import lru_cache

import numpy as np

from hzlib.dmrg.eigen import BASIS
from hzlib.dmrg.layout import Layout

ACTIONS = 4
"""Applications of H to a node's tensor at each visit."""
EXACT_UP_TO = 24
LARGEST_BOND = 1 << 14
_STEP_WORK = 5e-4
_MULTIPLY_ADD_WORK = 7e-11


def action_cost(legs: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Multiply-adds to apply H to tensors [..., 3], given the rank opposite each leg."""
    entries = legs.prod(axis=-1, keepdims=True)
    sums = legs.sum(axis=-1, keepdims=True) - legs
    return (entries * np.minimum(entries / legs, (ranks + 0.5) * sums)).sum(axis=-1)


@lru_cache(maxsize=4096)
def node_cost(shape: tuple[int, ...], ranks: tuple[int, ...]) -> float:
    return float(action_cost(np.array(shape, float), np.array(ranks)))


def step_work(multiply_adds: float, is_complex: bool, steps: float = 1) -> float:
    return _STEP_WORK * steps + _MULTIPLY_ADD_WORK * (3 if is_complex else 1) * multiply_adds


def sweep_work(layout: Layout, cap: int, is_complex: bool) -> float:
    """The work of a sweep in which every bond is as large as `cap` allows."""
    exact, ranks = layout.extents
    visits = (exact > cap).sum(axis=1)
    costs = action_cost(np.minimum(exact, cap), ranks)
    return step_work(
        (ACTIONS + 2) * float(visits @ costs + costs.max()), is_complex, int(visits.sum()) + 1
    )


def exact_work(layout: Layout, is_complex: bool) -> float:
    """The work of finding the lowest state with nothing truncated."""
    if layout.problem.n_sites > EXACT_UP_TO:
        return np.inf
    return step_work(40 * float(action_cost(*layout.extents).max()), is_complex)


def memory_needed(layout: Layout, cap: int, is_complex: bool, lower_states: int = 0) -> float:
    """Bytes for the present, best and exported tensors, the blocks, and one node's workspace."""
    exact, ranks = layout.extents
    legs = np.minimum(exact, cap)
    entries, channels = legs.prod(axis=1), ranks.sum(axis=1, keepdims=True) - ranks + 2
    blocks = (channels + lower_states) * legs**2
    workspace = (2 * BASIS + 14 + 2 * lower_states) * entries + 5 * blocks.sum(axis=1)
    stored = (4 + 2 * lower_states) * entries.sum() + blocks.sum() / 2 + (channels**2).sum()
    return (16 if is_complex else 8) * float(stored + workspace.max())


def largest_bond(layout: Layout, memory: float, is_complex: bool, lower_states: int = 0) -> int:
    """The largest χ that fits in `memory` bytes, and at least 2, which a site has."""
    if memory_needed(layout, LARGEST_BOND, is_complex, lower_states) <= memory:
        return LARGEST_BOND
    caps = range(1, LARGEST_BOND)
    fitting = bisect_right(
        caps, memory, key=lambda cap: memory_needed(layout, cap, is_complex, lower_states)
    )
    return max(fitting, 2)
