"""Models of the time and the memory that a tree needs with a given count of multiplets.

Work is in seconds of one nominal core. Races are judged by it, so that no clock decides a result.
"""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.layout import Layout
from hzlib.errors import HzlibError
from hzlib.tensors.davidson import BASIS
from hzlib.tensors.groups import NONE, SU2, U1, Z2

ACTIONS = 4
"""Applications of H to a node's tensor at each visit."""
EXACT_BITS = 24
LARGEST_BOND = 1 << 14
# How many sectors of equal size would make a bond as sparse as it usually is.
_SECTORS = {NONE: 1.0, Z2: 2.0, U1: 4.5, SU2: 3.3}
_MULTIPLET = 1, 3  # its usual states, without SU(2) and with
_STEP_WORK, _SECTOR_WORK, _CALL_WORK = 6e-4, 3e-4, 8e-6
_MULTIPLY_ADD_WORK = 7e-11


def step_work(multiply_adds: float, calls: float, sectors: float, dtype: np.dtype) -> float:
    """That of a visit to one node, given its sums over all actions."""
    weight = {"f": 1, "c": 1.6}[dtype.kind] * dtype.itemsize / 8
    overhead = _STEP_WORK + _SECTOR_WORK * sectors + _CALL_WORK * calls
    return overhead + _MULTIPLY_ADD_WORK * weight * multiply_adds


def _sizes(layout: Layout, cap: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's legs, its entries, and the multiply-adds of one action on it."""
    legs, sectors = np.minimum(layout.exact_legs, cap), _SECTORS[layout.problem.group]
    entries = legs.prod(axis=1) / sectors * (1.5 if layout.problem.group is SU2 else 1)
    sums = (legs.sum(axis=1, keepdims=True) - legs) / sectors
    return legs, entries, entries * ((layout.ranks + 0.5) * sums).sum(axis=1)


def _node_work(layout: Layout, cap: float, actions: float, is_complex: bool) -> np.ndarray:
    legs, _, multiply_adds = _sizes(layout, cap)
    sectors = _SECTORS[layout.problem.group]
    calls = np.where(
        layout.exact_legs.min(axis=1) > 3, 6 * np.minimum(legs, sectors).prod(1), 6 * sectors
    )
    calls *= {U1: 1.0, SU2: 4.0}.get(layout.problem.group, 1)
    dtype = np.dtype(complex if is_complex else float)
    return step_work(actions * multiply_adds, actions * calls, sectors, dtype)  # type: ignore[arg-type, return-value]


def sweep_work(layout: Layout, cap: int, is_complex: bool) -> float:
    """The work of a sweep in which every bond is as large as `cap` allows."""
    visits, works = (
        (layout.exact_legs > cap).sum(axis=1),
        _node_work(layout, cap, ACTIONS + 2, is_complex),
    )
    return float(visits @ works + works.max())


def exact_work(layout: Layout) -> float:
    """The work of finding the lowest state of every sector, with nothing truncated."""
    topology, problem = layout.topology, layout.problem
    if topology.bits[-1] > EXACT_BITS + 1e-9:
        return np.inf
    home = _node_work(layout, np.inf, 40, layout.operator.is_complex)[
        topology.home - problem.n_sites
    ]
    sectors = min(len(problem.totals), _SECTORS[problem.group])
    return float(home) * sectors + len(problem.totals) * problem.n_sites * _STEP_WORK


def variance_work(layout: Layout, cap: int, is_complex: bool) -> float:
    """The work of contracting ⟨H²⟩, in which every two channels make one."""
    legs, entries, _ = _sizes(layout, cap)
    sectors, ranks = _SECTORS[layout.problem.group], layout.ranks + 1
    pairs = ranks.sum(axis=1) ** 2
    mixing = (pairs**2 * legs.max(axis=1) ** 2 / sectors).sum() / (
        9 if layout.problem.group is SU2 else 1
    )
    sandwiches = 2 * (entries * pairs * legs.max(axis=1) / sectors).sum()
    calls = np.where(layout.exact_legs.min(axis=1) > 3, 300 * sectors**3, 150 * sectors**2).sum()
    return step_work(mixing + sandwiches, calls, 0, np.dtype(complex if is_complex else float))


def variance_memory(layout: Layout, cap: int, is_complex: bool) -> float:
    pairs = (layout.ranks + 1).sum(axis=1) ** 2
    squares = np.minimum(layout.exact_legs, cap).max(axis=1) ** 2 / _SECTORS[layout.problem.group]
    return (16 if is_complex else 8) * float((pairs * (8 * squares + 4 * pairs)).max())


def memory_needed(layout: Layout, cap: float, is_complex: bool, lower_states: int = 0) -> float:
    """Bytes for the present and the kept tensors, the environments, and one node's workspace."""
    legs, entries, _ = _sizes(layout, cap)
    channels = layout.ranks.sum(axis=1, keepdims=True) - layout.ranks + 2
    blocks = (channels + lower_states) * legs**2 / _SECTORS[layout.problem.group]
    workspace = (2 * BASIS + 14 + 2 * lower_states) * entries + 5 * blocks.sum(axis=1)
    stored = (4 + 2 * lower_states) * entries.sum() + blocks.sum() / 2 + (channels**2).sum()
    return (16 if is_complex else 8) * float(stored + workspace.max())


def largest_bond(layout: Layout, memory: float, is_complex: bool, lower_states: int = 0) -> int:
    """The most multiplets that fit in `memory` bytes, and at least 2, which a site has."""
    if memory == np.inf or memory_needed(layout, LARGEST_BOND, is_complex, lower_states) <= memory:
        return LARGEST_BOND
    caps = range(1, LARGEST_BOND)
    fitting = bisect_right(
        caps, memory, key=lambda cap: memory_needed(layout, cap, is_complex, lower_states)
    )
    return max(fitting, 2)


def check_memory(layouts: Sequence[Layout], settings: FinetuneSettings, memory: float) -> None:
    """Refuse a `max_bond` that fits on none of the shapes."""
    problem, wanted = layouts[0].problem, settings.max_bond or 2
    kind, size = (
        (layouts[0].operator.is_complex, settings.states - 1),
        _MULTIPLET[problem.group is SU2],
    )
    needed = min(memory_needed(layout, wanted / size, *kind) for layout in layouts)
    if needed > memory:
        fitting = size * max(largest_bond(layout, memory, *kind) for layout in layouts)
        remedy = f"Set max_bond (--max-bond) to {fitting} or less" if wanted > 2 else "Free some"
        raise HzlibError(
            f"{problem.source.tag}: χ = {wanted} needs {needed / 1e9:.3g} GB of memory, and "
            f"{memory / 1e9:.3g} GB can be used. {remedy}."
        )
