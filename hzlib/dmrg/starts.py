"""The first state of a climb: a product state's part in the sector, or a complete basis."""

import dataclasses
from functools import cache
from math import comb

import numpy as np
from jaxtyping import Float, Inexact

from hzlib.dmrg.layout import Layout
from hzlib.network.block_state import BlockTree, canonical, plain
from hzlib.network.state import Children, Tree
from hzlib.tensors.blocks import Fusion, Matrices, norm
from hzlib.tensors.groups import NONE, SU2, U1

Directions = Float[np.ndarray, "sites 3"]
"""A unit vector for each spin, in the input's frame."""
_WINDOW = 5  # how far a bond's sectors reach from its classical one


def product_tree(
    children: Children, directions: Directions, spins: Float[np.ndarray, " sites"] | float = 0.5
) -> Tree:
    """The tree with χ = 1 in which each spin points along its direction."""
    return tree_of_sites(children, _coherent_states(directions, spins))


def tree_of_sites(children: Children, states: list[Inexact[np.ndarray, " states"]]) -> Tree:
    states = [*states, *[np.ones(1)] * len(children)]
    tensors = tuple(np.outer(states[a], states[b])[:, :, None] for a, b in children.tolist())
    return Tree(children, tensors, states[-1])


def _coherent_states(directions: Directions, spins: np.ndarray | float) -> list[np.ndarray]:
    x, y, z = directions.T
    across = x + 1j * y if np.abs(y).max() > 1e-14 else x
    spinors = np.where(z >= 0, [1 + z, across], [across.conj(), 1 - z]).T
    spinors = spinors / np.linalg.norm(spinors, axis=1, keepdims=True)
    quanta = np.broadcast_to(2 * spins, len(z)).round().astype(int).tolist()
    return [
        spinor
        if n == 1
        else _binomials(n) * spinor[0] ** np.r_[n:-1:-1] * spinor[1] ** np.r_[: n + 1]
        for spinor, n in zip(spinors, quanta, strict=True)
    ]


@cache
def _binomials(quanta: int) -> np.ndarray:
    return np.sqrt([float(comb(quanta, k)) for k in range(quanta + 1)])


def product_start(layout: Layout, directions: Directions, rng: np.random.Generator) -> BlockTree:
    """The product state's part in the sector, with one multiplet in each of a few sectors a bond.

    Under SU(2) only the length of each subtree's spin is taken from it.
    """
    problem, group = layout.problem, layout.problem.group
    directions, spins = directions @ problem.rotation.T, problem.system.spins
    if group is NONE:
        state = plain(product_tree(layout.children, directions, spins))
        return dataclasses.replace(state, rotation=problem.rotation)
    if group is SU2:
        middles, states = _spin_lengths(layout, directions), [np.ones(1)] * problem.n_sites
    else:
        # A spin along the axis would leave some sectors without weight.
        directions = _tilted(directions, spins, problem.total if group is U1 else None)
        states, middles = (
            _coherent_states(directions, spins),
            (2 * spins * directions[:, 2]).tolist(),
        )
        for left, right in layout.children.tolist():
            middles.append(middles[left] + middles[right])
    amplitudes: list[Matrices] = []
    for size, own in zip(layout.topology.dimensions, states, strict=True):
        charges = np.array(group.site_sectors(size))
        amplitudes.append(
            {sector: own[charges == sector] for sector in dict.fromkeys(charges.tolist())}
        )
    tensors = []
    for node, (left, right, _) in layout.topology.neighbours.items():
        first, second = amplitudes[left], amplitudes[right]
        fusion = Fusion(group, 2, *({q: len(v) for q, v in one.items()} for one in (first, second)))
        sectors = [
            one
            for one in fusion.space
            if abs(one - middles[node]) < _WINDOW or group not in (U1, SU2)
        ]
        rows = {}
        for sector in [problem.total] if node == layout.topology.root else sorted(sectors):
            parts = [np.outer(first[a], second[b]).ravel() for a, b, _ in fusion.columns[sector]]
            rows[sector] = np.concatenate(parts)[None]
            if group is SU2:
                rows[sector] = rng.normal(size=rows[sector].shape)
        lengths = {sector: norm([row]) for sector, row in rows.items()}
        tensors.append(fusion.tensor({one: row / lengths[one] for one, row in rows.items()}))
        largest = max(lengths.values())
        amplitudes.append(
            {one: np.array([max(size / largest, 1e-30)]) for one, size in lengths.items()}
        )
    dtype = np.result_type(*{one.dtype for one in states})
    state = BlockTree(group, layout.children, tuple(tensors), problem.rotation, problem.member)
    return state.mapped(lambda block: block.astype(dtype))


def random_start(layout: Layout, rng: np.random.Generator) -> BlockTree:
    """From spins that point anywhere; within a plane if that keeps the state real."""
    directions = rng.normal(size=(layout.problem.n_sites, 3)) * [1, layout.operator.is_complex, 1]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return product_start(layout, directions @ layout.problem.rotation, rng)


def _tilted(directions: Directions, spins: np.ndarray, total: int | None) -> Directions:
    """Off the z axis, and all towards one of its ends until 2 Σ ⟨S_z⟩ is `total`."""
    heights, tilt, low, high = np.arctanh(0.999 * directions[:, 2]), 0.0, -20.0, 20.0
    for _ in range(0 if total is None else 50):
        tilt = (low + high) / 2
        low, high = (tilt, high) if 2 * spins @ np.tanh(heights + tilt) < total else (low, tilt)
    z, (x, y, _) = np.tanh(heights + tilt).clip(1e-7 - 1, 1 - 1e-7), directions.T
    angles = np.arctan2(y, x)
    y = np.sin(angles) * (np.abs(y) > 1e-14)
    return np.column_stack([np.sqrt(1 - z**2)[:, None] * np.column_stack([np.cos(angles), y]), z])


def _spin_lengths(layout: Layout, directions: Directions) -> list[float]:
    """For each vertex a 2j near its classical spin, such that all together give the total."""
    most = [size - 1 for size in layout.topology.dimensions]
    least, vectors = list(most), list(directions * np.array(most)[:, None])
    for a, b in layout.children.tolist():
        most.append(most[a] + most[b])
        least.append(max(least[a] - most[b], least[b] - most[a], most[-1] % 2))
        vectors.append(vectors[a] + vectors[b])
    classical = np.linalg.norm(vectors, axis=1).tolist()
    lengths = [layout.problem.total] * len(most)

    def nearest(vertex: int, low: int, high: int) -> int:
        low, high = max(low, least[vertex]), min(high, most[vertex])
        return min(max(low + 2 * round((classical[vertex] - low) / 2), low), high)

    for node, (a, b, _) in reversed(layout.topology.neighbours.items()):
        own = lengths[node]
        lengths[a] = nearest(a, max(own - most[b], least[b] - own), own + most[b])
        lengths[b] = nearest(b, abs(own - lengths[a]), own + lengths[a])
    return list(map(float, lengths))


def completed(layout: Layout, state: BlockTree) -> BlockTree:
    """The same state with its centre on the home node, whose legs span all states."""
    topology, group = layout.topology, state.group
    tensors = dict(enumerate(canonical(state).tensors, state.n_sites))
    for node, target in topology.inwards(topology.home):
        leg, every = topology.neighbours[node].index(target), layout.counts.beyond(node, target)
        fusion, matrices = tensors[node].as_matrices(group, leg)
        space = {one: size for one, size in sorted(fusion.space.items()) if one in (every or ())}
        tensors[node] = fusion.tensor({sector: np.eye(size) for sector, size in space.items()})
        bond = {sector: matrix for sector, matrix in matrices.items() if sector in space}
        tensors[target] = tensors[target].absorbing(
            topology.neighbours[target].index(node), bond, space
        )
    return dataclasses.replace(state, tensors=tuple(tensors.values()))
