"""The order in which a tree's nodes are worked: a few stages, each of one padded shape.

A stage is one batch of independent nodes, or a scan over batches. So the compiled program's size
follows the number of stages, whatever the tree's size or depth.
"""

import heapq
import itertools
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from hzlib.network.state import Children

_MAX_STAGES = 16
# A step of a scan should hold about this many multiply-adds a walker, to hide its overhead.
_STEP_COST = 8192

Shape = tuple[int, int, int]


class Group(NamedTuple):
    """The nodes of one stage; −1 is an empty place. A node's children are in earlier steps."""

    nodes: Int[np.ndarray, "steps width"]
    shape: Shape


def rounded(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, …, so that similar trees share a compiled program."""
    unit = 2 ** max(0, (size - 1).bit_length() - 2)
    return max(1, -(-size // unit) * unit)


def schedule(children: Children, shapes: list[Shape], padding: float) -> list[Group]:
    """Stages for nodes of these shapes. Each may waste `padding` multiply-adds a walker."""
    levels = _levels(children, shapes)
    while len(groups := _joined(levels, padding)) > _MAX_STAGES:
        padding = 2 * padding + 1
    return [Group(_steps(children, nodes, shape), shape) for nodes, shape in groups]


def _cost(shape: Shape) -> int:
    """Multiply-adds a walker, with the slower work outside the shared product weighted up."""
    a, b, out = shape
    return a * b * out + 8 * (min(a, b) * out + a + b + out)


def _parents(children: Children, nodes: list[int]) -> tuple[dict[int, int], dict[int, int]]:
    """Within `nodes`: each one's parent, and how many of its children it waits for."""
    parents, waiting = {}, dict.fromkeys(nodes, 0)
    for node, below in zip(nodes, (children[nodes] - len(children) - 1).tolist(), strict=True):
        for child in below:
            if child in waiting:
                parents[child] = node
                waiting[node] += 1
    return parents, waiting


def _levels(children: Children, shapes: list[Shape]) -> list[tuple[list[int], Shape]]:
    """Batches of ready nodes of one rounded shape, the cheapest first."""
    parents, waiting = _parents(children, list(range(len(children))))
    ready: dict[Shape, list[int]] = defaultdict(list)
    released, levels = [node for node, count in waiting.items() if not count], []
    while released or ready:
        for node in released:
            a, b, out = shapes[node]
            ready[rounded(a), rounded(b), rounded(out)].append(node)
        shape = min(ready, key=_cost)
        levels.append((ready.pop(shape), shape))
        released = _release(levels[-1][0], parents, waiting)
    return levels


def _release(done: list[int], parents: dict[int, int], waiting: dict[int, int]) -> list[int]:
    released = []
    for parent in (parents[node] for node in done if node in parents):
        waiting[parent] -= 1
        if not waiting[parent]:
            released.append(parent)
    return released


def _joined(levels: list[tuple[list[int], Shape]], padding: float) -> list[tuple[list[int], Shape]]:
    """Consecutive levels, joined while that wastes little."""
    groups: list[tuple[list[int], Shape]] = []
    useful = width = 0
    for nodes, shape in levels:
        useful, width = useful + len(nodes) * _cost(shape), max(width, len(nodes))
        if groups:
            members, (a, b, out) = groups[-1]
            common = max(a, shape[0]), max(b, shape[1]), max(out, shape[2])
            # A scan carries one vector for each open branch, and its gradient touches them all.
            carried = width * max(common)
            if (len(members) + len(nodes)) * (_cost(common) + carried) <= 1.1 * useful + padding:
                members.extend(nodes)
                groups[-1] = members, common
                continue
        groups.append((list(nodes), shape))
        useful, width = len(nodes) * _cost(shape), len(nodes)
    # Bonds that alternate along a chain give many groups of one shape, which join for nothing.
    return [
        ([node for nodes, _ in run for node in nodes], shape)
        for shape, run in itertools.groupby(groups, key=lambda group: group[1])
    ]


def _steps(children: Children, nodes: list[int], shape: Shape) -> Int[np.ndarray, "steps width"]:
    """Deal the nodes into steps of one width, those with the longest way up first."""
    parents, waiting = _parents(children, nodes)
    if not parents:
        return np.array([sorted(nodes)])
    depth: dict[int, int] = {}
    for node in reversed(nodes):
        depth[node] = depth[parents[node]] + 1 if node in parents else 1
    width = min(len(nodes) // max(depth.values()), math.ceil(_STEP_COST / _cost(shape)))
    ready = sorted((-depth[node], node) for node in nodes if not waiting[node])
    steps = []
    while ready:
        step = [heapq.heappop(ready)[1] for _ in range(min(width, len(ready)))]
        steps.append(step + [-1] * (width - len(step)))
        for node in _release(step, parents, waiting):
            heapq.heappush(ready, (-depth[node], node))
    return np.array(steps)
