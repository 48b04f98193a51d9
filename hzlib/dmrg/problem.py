"""A Hamiltonian as DMRG sees it: in units of its own scale, in one group's frame and sector."""

import dataclasses
from functools import cached_property
from math import isqrt

import numpy as np
from jaxtyping import Float

from hzlib.network.block_state import BlockTree, Rotation, abelian, in_sector, plain
from hzlib.network.schmidt import within
from hzlib.systems.conserved import conserved, in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import NONE, SU2, U1, Z2, Group, group_named

_ROUNDING = 1e-14
# S_y = i × a real matrix, so H is real when S_y appears only in S_y S_y terms.
_ODD_IN_Y = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], bool)
# A start that changes its group is written out on the way, in at most this many numbers.
_LARGEST_START = 2**24


class OutsideSector(Exception):
    """A start has no part in the sector, or none that fits within `max_bond`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """`system` is (H − offset) / scale, in the spins S′ = rotation · S.

    The state has the charge `total` under `group`, and `totals` are those that it may have. Under
    SU(2), the tensors know nothing of the field zeeman × Σ S′_z.
    """

    source: Hamiltonian
    system: Hamiltonian
    rotation: Rotation
    group: Group = NONE
    total: int = 0
    totals: range = range(1)
    zeeman: float = 0.0

    @property
    def n_sites(self) -> int:
        return self.system.n_sites

    @cached_property
    def real(self) -> bool:
        return is_real(self.system)

    @property
    def member(self) -> int:
        """2m of the multiplet's lowest member, or of the one that was asked for."""
        if self.group is not SU2:
            return 0
        if self.source.sz is not None:
            return round(2 * self.source.sz)
        return -self.total if self.zeeman > 0 else self.total

    @property
    def field_energy(self) -> float:
        """What the tree operator leaves out."""
        return self.zeeman * self.member / 2

    def in_sector(self, total: int) -> "Problem":
        return dataclasses.replace(self, total=total)

    def in_input_units(self, energy: float) -> float:
        return float(energy * self.source.scale + self.source.offset)

    def nearest_total(self, moment: Float[np.ndarray, " 3"]) -> int:
        """The sector of a state with this total spin vector, given in the input's frame."""
        along = 2 * self.rotation[2] @ moment
        wanted = {
            SU2: abs(along) if self.zeeman else 2 * np.linalg.norm(moment) - 0.5,
            U1: along + 1e-3,
            Z2: round(self.system.spins.sum() - along / 2) % 2,
        }.get(self.group, 0)
        place = round((wanted - self.totals[0]) / self.totals.step)
        return self.totals[min(max(place, 0), len(self.totals) - 1)]

    def entered(self, state: BlockTree) -> BlockTree:
        """Any state, as one of this group, frame and sector. Raises OutsideSector."""
        same_frame = np.allclose(state.rotation, self.rotation, rtol=0, atol=1e-12)
        if state.group is self.group and (same_frame or self.group is SU2):
            if state.total != self.total:
                raise OutsideSector
            return dataclasses.replace(state, rotation=self.rotation, member=self.member)
        if self.group is SU2:
            raise OutsideSector
        if (state.group, self.group) == (SU2, U1) and self.total in range(
            -state.total, state.total + 1, 2
        ):
            return abelian(dataclasses.replace(state, rotation=self.rotation, member=self.total))
        free = plain(within(state, _LARGEST_START)[0].dense(), self.rotation)
        if (
            found := free if self.group is NONE else in_sector(free, self.group, self.total)
        ) is None:
            raise OutsideSector
        return found


def pose(source: Hamiltonian) -> Problem:
    """With no group and no sector, and with all spins turned alike if that makes H real."""
    system = source.normalised()
    for rotation in frames(system):
        if is_real(turned := in_frame(system, rotation)):
            return Problem(source, turned, rotation)
    return Problem(source, in_frame(system, np.eye(3)), np.eye(3))


def families(source: Hamiltonian, total_spin: float | None = None) -> list[Problem]:
    """The problem under H's largest group; then, if it may, under one that lets the state order.

    In a field that conserves S_z, and in a sector that was asked for, no state may break it.
    """
    found, most = conserved(source), round(2 * source.spins.sum())
    if found.group == "none":
        return [pose(source)]
    group, system = group_named(found.group), in_frame(source.normalised(), found.rotation)

    def problem(group: Group, first: int, last: int, zeeman: float = 0.0) -> Problem:
        totals = range(first, last + 1, 1 if group is Z2 else 2)
        return Problem(source, system, found.rotation, group, first, totals, zeeman)

    if group is Z2:
        return [problem(Z2, 0, 1), pose(source)]
    fixed = None if source.sz is None else round(2 * source.sz)
    axial = problem(U1, -most, most) if fixed is None else problem(U1, fixed, fixed)
    ordered = [] if fixed is not None or source.field.any() else [pose(source)]
    if group is U1:
        return [axial, *ordered]
    zeeman = found.zeeman / source.scale
    if total_spin is not None:
        return [problem(SU2, round(2 * total_spin), round(2 * total_spin), zeeman)]
    least = max(round(4 * source.spins.max()) - most, most % 2, abs(fixed or 0))
    return [problem(SU2, least, most, zeeman), *(ordered or [axial])]


def is_real(system: Hamiltonian) -> bool:
    matrices = np.concatenate([system.exchange, system.single_ion])
    odd = np.concatenate([matrices[:, _ODD_IN_Y].ravel(), system.field[:, 1]])
    return bool(np.abs(odd).max() <= _ROUNDING) and all(
        # Within each rank, every second multipole is imaginary.
        abs(weight) <= _ROUNDING or not sum((k - isqrt(k) ** 2) % 2 for _, k in monomial) % 2
        for monomial, weight in system.expanded_terms.items()
    )


def is_even_in_time(system: Hamiltonian) -> bool:
    """Whether H is unchanged when all spins are reversed."""
    return not system.field.any() and not any(
        weight and sum(isqrt(k) for _, k in monomial) % 2
        for monomial, weight in system.expanded_terms.items()
    )


def frames(system: Hamiltonian) -> list[Rotation]:
    """Rotations that may make H real. The weakest axis is tried as y first, since no real product
    state points along y."""
    matrices = np.concatenate([system.exchange, system.single_ion])
    strength = np.einsum("bij,bkj->ik", matrices, matrices) + system.field.T @ system.field
    cyclic = [np.roll(np.eye(3), shift, axis=0) for shift in range(3)]
    cyclic.sort(key=lambda frame: np.round(frame[1] @ strength @ frame[1], 9))
    if system.terms:  # in an oblique frame, a product of n spins has 3ⁿ parts
        return cyclic
    # An axis that H does not mix with the other two is an eigenvector of `strength`.
    axes = np.linalg.eigh(strength)[1].T
    axes *= np.sign(np.linalg.det(axes))
    return cyclic + [np.roll(axes, shift, axis=0) for shift in (1, 0, 2)]
