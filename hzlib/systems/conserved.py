"""The rotations of all spins alike that leave H unchanged, found in any frame."""

from collections import defaultdict
from math import isqrt
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.systems.bonds import CROSS
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.multipoles import Monomial, commutator

Rotation = Float[np.ndarray, "3 3"]
# Relative to each coupling's own size, so that a strong one cannot hide a weak one.
_ROUNDING = 1e-12


class Conserved(NamedTuple):
    """In the spins S′ = rotation · S, U(1) turns about z′, and Z2 is the half turn about z′.

    Under SU(2), H is isotropic but for zeeman × Σ S′_z, which only shifts the members of a
    multiplet. The rotation is the identity wherever the z axis will do.
    """

    group: Literal["SU(2)", "U(1)", "Z2", "none"]
    rotation: Rotation
    zeeman: float = 0.0


def conserved(system: Hamiltonian) -> Conserved:
    """The largest of the four groups. With `system.sz`, its axis is z."""
    matrices = _unit(np.concatenate([system.exchange, system.single_ion]))
    fields = _unit(system.field)
    frames = [np.eye(3)] if system.sz is not None else _frames(system, matrices, fields)
    for frame in frames:
        if _turns_freely(system, matrices, frame[2]) and _is_small(np.cross(fields, frame[2])):
            along = system.field @ frame[2]
            uniform = np.ptp(along) <= _ROUNDING * np.abs(along).max()
            if uniform and _turns_freely(system, matrices, frame[0]):
                return Conserved("SU(2)", frame, float(along.mean()))
            return Conserved("U(1)", frame)
    if system.sz is not None:
        return Conserved("U(1)", np.eye(3))
    for frame in frames:
        if has_half_turn(system, frame):
            return Conserved("Z2", frame)
    return Conserved("none", np.eye(3))


def has_half_turn(system: Hamiltonian, frame: Rotation) -> bool:
    """Whether turning every spin by π about the frame's last axis leaves H as it is."""
    matrices = _unit(np.concatenate([system.exchange, system.single_ion]))
    fields, turn = _unit(system.field), 2 * np.outer(frame[2], frame[2]) - np.eye(3)
    changes = turn @ matrices @ turn - matrices, fields @ turn - fields
    return all(map(_is_small, changes)) and _terms_are_even(system, frame)


def in_frame(system: Hamiltonian, rotation: Rotation) -> Hamiltonian:
    """The system in the spins S′ = rotation · S, in no particular sector."""
    if system.sz is None and np.array_equal(rotation, np.eye(3)):
        return system
    return system.rotated(np.broadcast_to(rotation, (system.n_sites, 3, 3)))


def _unit(arrays: np.ndarray) -> np.ndarray:
    """The distinct directions are all that matter: each array over its largest entry, if any."""
    sizes = np.abs(arrays).max(axis=tuple(range(1, arrays.ndim)), keepdims=True, initial=0)
    present = sizes.reshape(len(arrays)) > 0
    return arrays[present] / sizes[present]


def _is_small(array: np.ndarray) -> bool:
    return bool(np.abs(array).max(initial=0) <= _ROUNDING)


def _frames(system: Hamiltonian, matrices: np.ndarray, fields: np.ndarray) -> list[Rotation]:
    """Frames whose z′ may be an axis of symmetry: the input's axes, then H's own.

    Such an axis is an eigenvector of every symmetric tensor made of the couplings. A sum with
    random weights has no eigenvalue twice by accident.
    """
    rng = np.random.default_rng(0)
    twists = np.einsum("cab,nab->nc", CROSS, matrices)
    vectors = np.concatenate([fields, twists])
    tensor = np.tensordot(rng.uniform(1, 2, len(matrices)), matrices + matrices.mT, 1)
    tensor += (vectors.T * rng.uniform(1, 2, len(vectors))) @ vectors
    tensor /= np.abs(tensor).max() or 1
    if system.terms:
        # The squared change under a turn about n is nᵀ G n.
        changes = [commutator(system.expanded_terms, system.spins, axis) for axis in range(3)]
        monomials = list({monomial: None for change in changes for monomial in change})
        rows = np.array([[change.get(one, 0).real for one in monomials] for change in changes])
        largest = max(map(abs, system.expanded_terms.values()), default=0)
        rows /= largest or 1
        tensor += 0.7 * rows @ rows.T / max(1, np.square(rows).sum())
    own = np.linalg.eigh(tensor)[1].T
    own *= np.sign(np.linalg.det(own))
    return [np.roll(axes, -shift, axis=0) for axes in (np.eye(3), own) for shift in range(3)]


def _turns_freely(system: Hamiltonian, matrices: np.ndarray, axis: np.ndarray) -> bool:
    """Whether all of H but its fields commutes with the total spin along `axis`."""
    generator = np.tensordot(axis, CROSS, 1)
    if not _is_small(generator @ matrices - matrices @ generator):
        return False
    change: dict[Monomial, complex] = defaultdict(complex)
    for index in np.flatnonzero(axis).tolist():
        for monomial, weight in commutator(system.expanded_terms, system.spins, index).items():
            change[monomial] += axis[index] * weight
    return _is_rounding(change, system.expanded_terms)


def _terms_are_even(system: Hamiltonian, frame: Rotation) -> bool:
    if not system.terms:
        return True
    # A turned product of n spins has 3ⁿ parts, so long ones are tried on the input's axes only.
    if np.count_nonzero(frame) > 3 and max(term.degree for term in system.terms) > 6:
        return False
    terms = in_frame(system, frame).expanded_terms
    odd = {one: weight for one, weight in terms.items() if sum(_steps(k) for _, k in one) % 2}
    return _is_rounding(odd, terms)


def _steps(multipole: int) -> int:
    """By how much this multipole changes m."""
    rank = isqrt(multipole)
    return rank - (multipole - rank**2) // 2


def _is_rounding(part: dict[Monomial, complex], terms: dict[Monomial, complex]) -> bool:
    """Whether each coefficient of `part` is negligible beside the terms on the same sites."""
    sizes: dict[tuple[int, ...], float] = defaultdict(float)
    for monomial, weight in terms.items():
        sizes[tuple(site for site, _ in monomial)] += abs(weight)
    return all(
        abs(weight) <= _ROUNDING * sizes[tuple(site for site, _ in monomial)]
        for monomial, weight in part.items()
    )
