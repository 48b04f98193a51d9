"""The fidelity of two ground states, whether or not they have broken a symmetry."""

import numpy as np

from hzlib.network.overlap import overlap
from hzlib.network.state import Tree, turned
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spin import SPIN

# A state with less weight than this in a sector is there by its error alone.
_LEAST_WEIGHT = 0.01


def fidelity(systems: tuple[Hamiltonian, Hamiltonian], bra: Tree, ket: Tree) -> float:
    """|⟨bra|Π|ket⟩| / (‖Π bra‖ ‖Π ket‖), with Π on a sector of the systems' common half turns.

    A finite system's ground state is symmetric, but in an ordered phase a tree of limited χ holds
    any mixture of it and its nearly degenerate partner. From one mixture to the next, the plain
    overlap would drop as it does at a transition. Projection takes the partner out.
    """
    axes = [axis for axis in (2, 0, 1) if all(_is_symmetric(one, axis) for one in systems)]
    # Two half turns give the third, and on an odd number of spins they anticommute.
    paulis = [np.real_if_close(2 * SPIN[axis]) for axis in axes[: 2 - bra.n_sites % 2]]
    turns: list[np.ndarray] = [np.eye(2)]
    characters: np.ndarray = np.eye(1)
    for pauli in paulis:
        turns += [turn @ pauli for turn in turns]
        characters = np.kron([[0.5, 0.5], [0.5, -0.5]], characters)

    def by_sector(first: Tree, second: Tree) -> np.ndarray:
        return characters @ [
            overlap(first, turned(second, lambda _, turn=turn: turn)) for turn in turns
        ]

    across = by_sector(bra, ket)
    sector = np.abs(across).argmax()
    weights = [by_sector(tree, tree)[sector].real for tree in (bra, ket)]
    if min(weights) < _LEAST_WEIGHT:
        return float(abs(across.sum()))
    return min(float(abs(across[sector]) / np.sqrt(np.prod(weights))), 1.0)


def _is_symmetric(system: Hamiltonian, axis: int) -> bool:
    """Whether turning every spin by π about this axis leaves H as it is."""
    reversed_ = np.arange(3) != axis
    odd = system.exchange[:, reversed_[:, None] != reversed_], system.field[:, reversed_]
    return all(np.abs(part).max(initial=0) <= 1e-13 * system.scale for part in odd)
