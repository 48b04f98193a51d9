"""The levels that one swept state stands for: its multiplet, or itself and its time reverse."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from hzlib.dmrg.problem import is_even_in_time
from hzlib.dmrg.result import RefinedState
from hzlib.levels.pure import Pure
from hzlib.network.block_state import BlockTree
from hzlib.network.state import Tree, turned
from hzlib.systems.conserved import conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spectrum import Level
from hzlib.tensors.groups import SU2, U1, Z2


def members(system: Hamiltonian, found: RefinedState) -> list[Level[Pure]]:
    """Their energies are without the offset. The state itself is among the lowest."""
    state, energy = found.state, found.energy - system.offset
    if state.group is SU2:
        zeeman = conserved(system).zeeman
        doubled = range(state.total, -state.total - 1, -2) if system.sz is None else [state.member]
        return [
            Level(
                energy + zeeman * (member - state.member) / 2,
                labels_of(state) | {"sz": member / 2},
                partial(dataclasses.replace, state, member=member),
                1 if zeeman else len(doubled),
            )
            for member in doubled
        ]
    own: Level[Pure] = Level(energy, labels_of(state), lambda: state)
    if not (state.total and is_mirrored(system, state)):
        return [own]
    reverse = Level(energy, {"sz": -state.total / 2}, partial(_time_reversed, state), 2)
    return [dataclasses.replace(own, partners=2), reverse]


def labels_of(state: BlockTree) -> dict[str, Any]:
    """In the state's own frame."""
    if state.group is SU2:
        return {"total_spin": state.total / 2, "sz": state.member / 2}
    if state.group is U1:
        return {"sz": state.total / 2}
    return {"parity": 1 - 2 * state.total} if state.group is Z2 else {}


def is_mirrored(system: Hamiltonian, state: BlockTree) -> bool:
    """Whether the sectors ±S_z of this state's group have the same levels."""
    return state.group is U1 and system.sz is None and is_even_in_time(system)


def _time_reversed(state: BlockTree) -> Tree:
    """Θ|m⟩ = (−1)^(s − m) |−m⟩, and Θ conjugates."""
    tree = state.dense()
    conjugate = Tree(tree.children, tuple(one.conj() for one in tree.tensors), tree.top.conj())
    return turned(conjugate, lambda size: np.diag((-1.0) ** np.arange(size))[::-1])
