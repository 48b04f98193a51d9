"""The fidelity of two ground states, whether or not they have broken a symmetry."""

import math
from functools import partial
from typing import Any

import numpy as np

from hzlib.errors import HzlibError
from hzlib.network.block_state import BlockTree
from hzlib.network.overlap import MOST_WRITTEN_OUT, overlap, state_overlap
from hzlib.network.schmidt import dense_size
from hzlib.network.state import Tree, turned
from hzlib.systems.conserved import has_half_turn
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spin import Site
from hzlib.tensors.groups import NONE, SU2

# A state with less weight than this in a sector is there by its error alone.
_LEAST_WEIGHT = 0.01
# Errors that leave an energy converged can make an overlap this large.
_ORTHOGONAL = 1e-4
_COARSE = 0.5

Point = tuple[Hamiltonian, BlockTree]


def fidelity(systems: tuple[Hamiltonian, Hamiltonian], bra: BlockTree, ket: BlockTree) -> float:
    """|⟨bra|Π|ket⟩| / (‖Π bra‖ ‖Π ket‖), with Π on a sector of the systems' common half turns.

    A finite system's ground state is symmetric, but in an ordered phase a tree of limited χ holds
    any mixture of it and its nearly degenerate partner. From one mixture to the next, the plain
    overlap would drop as it does at a transition. Projection takes the partner out.
    """
    is_large = bra.group is not NONE and dense_size(bra) > MOST_WRITTEN_OUT
    if bra.group is ket.group and (bra.group is SU2 or is_large):
        return min(abs(state_overlap(bra, ket)), 1.0)
    axes = [
        k
        for k in (2, 0, 1)
        if all(has_half_turn(one, np.roll(np.eye(3), 2 - k, 0)) for one in systems)
    ]
    # Two half turns give the third, and on a half-integer total spin they anticommute.
    turns: list[tuple[int, ...]] = [()]
    characters: np.ndarray = np.eye(1)
    for axis in axes[: 2 - round(2 * systems[0].spins.sum()) % 2]:
        turns += [(*turn, axis) for turn in turns]
        characters = np.kron([[0.5, 0.5], [0.5, -0.5]], characters)

    def by_sector(first: Tree, second: Tree) -> np.ndarray:
        return characters @ [
            overlap(first, turned(second, partial(_half_turns, turn))) for turn in turns
        ]

    trees = bra.dense(), ket.dense()
    across = by_sector(*trees)
    sector = np.abs(across).argmax()
    weights = [by_sector(tree, tree)[sector].real for tree in trees]
    if min(weights) < _LEAST_WEIGHT:
        return float(abs(across.sum()))
    return min(float(abs(across[sector]) / np.sqrt(np.prod(weights))), 1.0)


def _half_turns(axes: tuple[int, ...], dimension: int) -> np.ndarray:
    """The product of (−1)^(s − S_a) over the axes a; on a spin ½, of Pauli matrices."""
    product = np.eye(dimension)
    for axis in axes:
        states = np.linalg.eigh(Site((dimension - 1) / 2).operators[axis])[1][:, ::-1]
        product = product @ (states * (-1) ** np.arange(dimension)) @ states.conj().T
    return np.real_if_close(product)


def fidelity_columns(along: str, first: Point, second: Point) -> dict[str, Any]:
    """F, and χ_F = −2 ln F / δ² at the midpoint, for two ground states a step δ apart."""
    systems = first[0], second[0]
    low, high = sorted(system.parameters[along] for system in systems)
    between = f"between {along} = {low:g} and {high:g}"
    try:
        value = fidelity(systems, first[1], second[1])
    except HzlibError as error:
        return {"warnings": [f"The fidelity {between} is withheld. {error}"]}
    columns = {"fidelity": value, "fidelity_midpoint": float(f"{(low + high) / 2:.15g}")}
    if value < _ORTHOGONAL:
        warning = (
            f"`fidelity_susceptibility` is withheld: the states are orthogonal {between}. "
            "Levels cross there, or the step is far too large."
        )
        return columns | {"warnings": [warning]}
    columns["fidelity_susceptibility"] = 2 * abs(math.log(value)) / (high - low) ** 2
    if value < _COARSE:
        warning = (
            f"The fidelity {between} is only {value:.2g}, so `fidelity_susceptibility` is a "
            "coarse average. Take smaller steps there."
        )
        return columns | {"warnings": [warning]}
    return columns
