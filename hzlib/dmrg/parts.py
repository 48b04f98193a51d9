"""A system's independent parts, and the tree that joins their states."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from hzlib.dmrg.result import RefinedState
from hzlib.network.block_state import BlockTree, abelian, canonical, plain
from hzlib.network.state import Tree
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.blocks import BlockTensor
from hzlib.tensors.groups import SU2

Sites = Int[np.ndarray, " sites"]


def restricted(system: Hamiltonian, sites: Sites) -> Hamiltonian:
    """The terms among `sites`, which are in ascending order. The offset is left out."""
    inside = np.isin(system.pairs, sites).all(axis=1)
    places = {site: place for place, site in enumerate(sites.tolist())}
    return Hamiltonian(
        len(sites),
        np.searchsorted(sites, system.pairs[inside]),
        system.exchange[inside],
        system.field[sites],
        tag=system.tag,
        spins=system.spins[sites],
        single_ion=system.single_ion[sites],
        terms=tuple(term.moved(places) for term in system.terms if term.sites[0] in places),
    )


def combined(
    system: Hamiltonian, pieces: Sequence[Sites], states: Sequence[RefinedState]
) -> RefinedState:
    """The whole system's state. Its stages are those of the last part."""
    *others, last = states
    energy = system.offset + sum(state.energy for state in others)
    least = max(state.bond_dimension for state in others)

    def whole(name: str, own: float | None) -> float | None:
        values: list = [own, *(getattr(state.stages[-1], name) for state in others)]
        return None if None in values else sum(values)

    stages = {
        max(least, one.bond_dimension): one._replace(
            bond_dimension=max(least, one.bond_dimension),
            energy=one.energy + energy,
            discarded_weight=whole("discarded_weight", one.discarded_weight),
            variance=whole("variance", one.variance),
        )
        for one in last.stages
    }
    return dataclasses.replace(
        last,
        state=_product([(sites, one.state) for sites, one in zip(pieces, states, strict=True)]),
        energy=energy + last.energy,
        fingerprint=system.fingerprint,
        stages=tuple(stages.values()),
        converged=all(state.converged for state in states),
        warnings=next((state.warnings for state in states[::-1] if state.warnings), ()),
    )


def joined(parts: Sequence[tuple[Sites, Tree]]) -> Tree:
    """The product of the parts' states, as one tree."""
    return _product([(sites, plain(tree)) for sites, tree in parts]).dense()


def _product(parts: Sequence[tuple[Sites, BlockTree]]) -> BlockTree:
    """The same for block states. It keeps the group that they share, if they share a frame."""
    states = [state for _, state in parts]
    if any(
        state.group is SU2 and (state.total or state.group is not states[0].group)
        for state in states
    ):
        states = list(map(abelian, states))
    first = states[0]
    if any(
        one.group is not first.group or (one.rotation != first.rotation).any() for one in states
    ):
        states = [plain(state.dense()) for state in states]
    n_sites, group = sum(state.n_sites for state in states), states[0].group
    children: list[list[int]] = []
    tensors: list[BlockTensor] = []
    roots = []
    for (sites, _), state in zip(parts, states, strict=True):
        vertices = np.concatenate([sites, n_sites + len(children) + np.arange(len(sites) - 1)])
        children += vertices[state.children].tolist()
        tensors += state.tensors
        roots.append((int(vertices[-1]), state.total, state.top))
    while len(roots) > 1:
        (left, a, one), (right, b, other), *roots = roots
        children.append([left, right])
        legs = {a: len(one)}, {b: len(other)}, {(total := group.fuse(a, b)[0]): 1}
        tensors.append(BlockTensor(legs, {(a, b, total): np.outer(one, other)[:, :, None]}))
        roots.append((n_sites + len(children) - 1, total, np.ones(1)))
    shape = np.array(children, np.int64).reshape(-1, 2)
    return canonical(BlockTree(group, shape, tuple(tensors), states[0].rotation, top=roots[0][2]))
