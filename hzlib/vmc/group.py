"""What a Hamiltonian allows: site permutations, global π rotations, and their sectors."""

import dataclasses
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float

from hzlib.dmrg.problem import frames, is_real
from hzlib.systems.automorphisms import TOLERANCE, Permutations, site_permutations, subgroup
from hzlib.systems.characters import characters
from hzlib.systems.conserved import in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import within
from hzlib.systems.translations import check_momentum, translations_among
from hzlib.vmc.momentum import extensions, larger_representations, little_group
from hzlib.vmc.state import Sector

MOST_PERMUTATIONS = 2048
_MOST_FOR_TRANSLATIONS = 2**14
ABOUT_X, ABOUT_Z = np.array([1.0, -1, -1]), np.array([-1.0, -1, 1])


@dataclasses.dataclass(frozen=True, eq=False)
class Symmetries:
    """`system` is (H − offset) / scale in the spins S′ = rotation · S.

    In that frame a conserved spin component, or else an axis of π rotation, is z. Such a symmetry
    only restricts the bit strings, and so costs nothing.
    """

    system: Hamiltonian
    rotation: Float[np.ndarray, "3 3"]
    permutations: Permutations
    phases: tuple[Permutations, np.ndarray] | None = None  # translations and their characters

    @cached_property
    def modulus(self) -> int:
        return _modulus(self.system)

    @cached_property
    def isotropic(self) -> bool:
        """Then each level has a state of the least |S_z|."""
        cycled = in_frame(self.system, np.roll(np.eye(3), 1, axis=0))
        return self.system.conserves_sz and cycled.conserves_sz

    @cached_property
    def characters(self) -> np.ndarray:
        if self.phases is None:
            return characters(self.permutations)
        return extensions(self.permutations, *self.phases)

    @cached_property
    def _larger(self) -> list[tuple[np.ndarray, np.ndarray]]:
        core, wanted = self.phases or (self.permutations[:1], None)
        if wanted is None and (found := translations_among(self.system, self.permutations)):
            core = found.permutations
        return list(
            larger_representations(self.permutations, core, wanted, real=is_real(self.system))
        )

    def limited(self, most: int) -> Self:
        """The same with a subgroup of at most `most` permutations."""
        if len(self.permutations) <= most:
            return self
        group = subgroup(self.permutations, most, self.permutations[:1])
        return dataclasses.replace(self, permutations=group)

    def mirrored(self, downs: int) -> int | None:
        """The count that the π rotation about x makes of `downs`, if H allows that rotation."""
        allowed = allows(self.system, ABOUT_X)
        return (self.system.n_sites - downs) % self.modulus if allowed else None

    def sectors(self, downs: int) -> list[Sector]:
        """The one-dimensional sectors with this count, all on the same elements.

        For odd N the rotations about x and z anticommute, and the one about x is left out.
        """
        return self._with_flips(self.permutations, self.characters, downs)

    def partial_sectors(self, downs: int) -> list[tuple[Sector, np.ndarray]]:
        """Sectors of subgroups, numbered −1, which hold the states of larger representations.

        Each comes with the places of its elements among those of `sectors`.
        """
        found, order = [], len(self.permutations)
        for places, table in self._larger:
            for sector in self._with_flips(self.permutations[places], table, downs):
                columns = np.append(places, places + order)[: len(sector.flips)]
                found.append((sector._replace(number=-1), columns))
        return found

    def _with_flips(
        self, permutations: Permutations, table: np.ndarray, downs: int
    ) -> list[Sector]:
        flips = np.zeros(len(permutations), bool)
        if self.mirrored(downs) == downs:
            permutations, flips = np.tile(permutations, (2, 1)), np.concatenate([flips, ~flips])
            table = np.kron([[1, 1], [1, -1]], table)
        rows = [row if row.imag.any() else row.real for row in table]
        return [
            Sector(permutations, flips, row, self.modulus, downs, number)
            for number, row in enumerate(rows, len(rows) * downs if self.modulus == 2 else 0)
        ]


def symmetries_of(source: Hamiltonian, momentum: tuple[float, ...] | None = None) -> Symmetries:
    """With a momentum, in units of π, only the permutations that keep it."""
    system, rotation = source.normalised(), np.eye(3)
    if source.sz is None:
        rotation = max(frames(system), key=lambda frame: _merit(in_frame(system, frame)))
    system = in_frame(system, rotation)
    if momentum is None:
        return Symmetries(system, rotation, site_permutations(source, MOST_PERMUTATIONS))
    group = site_permutations(source, _MOST_FOR_TRANSLATIONS)
    shifts = translations_among(source, group)
    with within(source.tag):
        row = check_momentum(source, shifts, momentum)
    assert shifts is not None
    translations, phases = shifts.permutations, shifts.characters[row]
    little = little_group(group, translations, phases)
    if len(little) > MOST_PERMUTATIONS:
        little = subgroup(little, MOST_PERMUTATIONS, translations)
    found = Symmetries(system, rotation, little, (translations, phases))
    # With glides, a momentum on the zone's edge may have no one-dimensional sector.
    return found if len(found.characters) else dataclasses.replace(found, permutations=translations)


def allows(system: Hamiltonian, signs: Float[np.ndarray, " 3"]) -> bool:
    """Whether H is unchanged when every S^a becomes signs[a] S^a."""
    changed = system.exchange[:, np.outer(signs, signs) < 0], system.field[:, signs < 0]
    return all(np.abs(part).max(initial=0) <= TOLERANCE * system.scale for part in changed)


def _modulus(system: Hamiltonian) -> int:
    return system.n_sites + 1 if system.conserves_sz else 1 + allows(system, ABOUT_Z)


def _merit(system: Hamiltonian) -> tuple[int, bool, bool]:
    return _modulus(system), allows(system, ABOUT_X), is_real(system)
