"""Which symmetries of H a state breaks, and the mean of its observables over all of them."""

import numpy as np
from jaxtyping import Float

from hzlib.systems.automorphisms import site_permutations
from hzlib.systems.conserved import conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.translations import translations_among

Spin = Float[np.ndarray, "sites 3"]
# Of ⟨S_i⟩, and of ⟨S_i·S_j⟩.
_VISIBLE = 2e-3
_MOST_SITES, _MOST_PERMUTATIONS = 512, 2048


def broken_symmetries(
    system: Hamiltonian, spin: Spin, bonds: Float[np.ndarray, "bonds 3 3"]
) -> list[str]:
    """Their names, judged by ⟨S_i⟩ and by the correlations on the bonds."""
    found, names = conserved(system), []
    turned = np.abs(spin @ found.rotation.T).max(axis=0)
    free = found.group == "SU(2)" and not found.zeeman and system.sz is None
    axis = ", ".join(f"{part + 0:.3g}" for part in found.rotation[2].round(9))
    if free and turned.max() > _VISIBLE:
        names.append("the rotations of all spins")
    elif found.group != "none" and turned[:2].max() > _VISIBLE:
        names.append(f"the {'π rotation' if found.group == 'Z2' else 'rotations'} about ({axis})")
    if is_time_reversal_symmetric(system) and turned.max() > _VISIBLE:
        names.append("time reversal")
    if system.n_sites > _MOST_SITES or not len(system.pairs):
        return names
    marks = np.diag(np.linalg.norm(spin, axis=1))
    marks[*system.pairs.T] = marks[*system.pairs.T[::-1]] = np.einsum("baa->b", bonds)
    first, second = np.vstack([system.pairs, np.arange(system.n_sites)[:, None] * [1, 1]]).T

    def changes(group: np.ndarray) -> bool:
        differences = marks[group[:, first], group[:, second]] - marks[first, second]
        return bool(max(np.abs(differences).max(), np.abs(spin[group] - spin).max()) > _VISIBLE)

    group = site_permutations(system, _MOST_PERMUTATIONS)
    if changes(group):
        shifts = translations_among(system, group)
        moved = shifts is not None and changes(shifts.permutations)
        names.append("translations" if moved else "a permutation of the sites")
    return names


def is_time_reversal_symmetric(system: Hamiltonian) -> bool:
    even = not any(term.degree % 2 for term in system.terms)
    return even and not system.field.any() and not system.sz


def isotropic_mean(tensors: Float[np.ndarray, "*any 3 3"]) -> Float[np.ndarray, "*any 3 3"]:
    """Over all rotations, which is the mean over a multiplet."""
    return np.einsum("...aa,bc->...bc", tensors, np.eye(3) / 3)
