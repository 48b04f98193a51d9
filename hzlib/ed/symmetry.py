"""What H conserves, and the sectors into which that splits its states.

The sites' group is abelian, so that its characters leave no state out. It holds the translations.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from hzlib.devices import available_memory
from hzlib.ed.basis import Group, Orbits, Space, count_states
from hzlib.ed.kronecker import product_of
from hzlib.ed.operators import Operator, operator_of
from hzlib.ed.sectors import Matrices, Sector, Vector
from hzlib.systems.automorphisms import site_permutations
from hzlib.systems.characters import abelian_subgroup, characters, conjugations
from hzlib.systems.conserved import conserved, in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.translations import Translations, translations_of

MOST_STATES = 2**24  # in one sector
# With fewer states of one charge, translations take longer to find than they save; and other
# permutations do with five times as many.
_WORTH_A_SEARCH = 4000
_MOST_SEARCHED, _MOST_ELEMENTS = 512, 64
_MOST_ENTRIES = 3e8
# Without a group, a matrix with more entries is no quicker than products of small ones.
_ASSEMBLED_ENTRIES = 1e7


class Image(NamedTuple):
    """The sector to which a permutation, perhaps with a flip or a conjugation, takes another."""

    charge: int
    character: int  # a row of `Symmetry.characters`
    permutation: np.ndarray
    flip: bool = False
    conjugate: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Block:
    """A sector of H. Its `images`, of which it is the first, all have the same levels."""

    symmetry: "Symmetry"
    images: tuple[Image, ...]
    flip: int  # the sign under m → −m, or 0 where that is no symmetry of the sector

    @property
    def charge(self) -> int:
        return self.images[0].charge

    @cached_property
    def labels(self) -> dict[str, Any]:
        return self.symmetry.labels(self.charge, self.images[0].character)

    def sector(self) -> Sector:
        return self.symmetry.sector(self.charge, self.images[0].character, self.flip)

    def matrix(self, operator: Operator | None = None) -> sparse.csr_array:
        """Of (H − offset) / scale, or of another operator with H's symmetries."""
        sector = self.sector()
        matrices = self.symmetry.matrices(operator or self.symmetry.operator, sector.orbits)
        return matrices.matrix(sector)

    def product(self, operator: Operator | None = None) -> Callable[[Vector], Vector]:
        """The function ψ → `matrix` ψ, which needs no matrix if that would be large."""
        operator, orbits = operator or self.symmetry.operator, self.sector().orbits
        if orbits.order == 1 and orbits.size * operator.entries_in_a_row > _ASSEMBLED_ENTRIES:
            return product_of(operator, orbits.space)
        return self.matrix(operator).__matmul__


class Symmetry:
    """`operator` is (H − offset) / scale, in the spins S′ = conserved.rotation · S.

    A basis state's charge is Σ_i (s_i − m_i) modulo `modulus`. Permutations are used if `momenta`
    are to be told apart, or if they save time.
    """

    def __init__(self, system: Hamiltonian, *, momenta: bool = True) -> None:
        self.system, self.conserved = system, conserved(system)
        self.dimensions = [site.dimension for site in system.sites]
        self.most_charge = sum(self.dimensions) - system.n_sites
        self.modulus = {"none": 1, "Z2": 2}.get(self.conserved.group, self.most_charge + 1)
        self.keeps_sz = self.conserved.group in ("SU(2)", "U(1)")
        self.counts = count_states(self.dimensions, self.modulus)
        own = in_frame(system, self.conserved.rotation)
        self.scale, self.operator = (
            own.scale,
            operator_of(own.normalised()).conserving(self.modulus),
        )
        self.orbits, self.matrices = lru_cache(1)(self._orbits), lru_cache(1)(Matrices)

        self._identity = np.arange(system.n_sites)
        largest = max(self.counts) if system.sz is None else self.counts[self.charge_of(system.sz)]
        searched = largest > _WORTH_A_SEARCH and not self.operator.is_diagonal
        self.translations: Translations | None = None
        if momenta or searched:
            self.translations = translations_of(system, self.operator.commutes)
        core = self._identity[None] if self.translations is None else self.translations.permutations
        searched &= largest > 5 * _WORTH_A_SEARCH * len(core) ** 0.5
        self._all = site_permutations(system, _MOST_SEARCHED) if searched else core
        self.permutations = abelian_subgroup(
            self._all, core, _MOST_ELEMENTS, self.operator.commutes
        )
        self.mirrors = self.operator.commutes(self._identity, flip=True)
        self.flips = self.mirrors and not self.operator.is_diagonal
        if not self.fits(largest / len(self.permutations) / (1 + self.flips), largest):
            self.permutations, self.translations, self.flips = self._identity[None], None, False

    def fits(self, states: float, space: int) -> bool:
        """Whether a sector's matrix and the table of its orbits fit in memory."""
        entries = states * self.operator.entries_in_a_row
        needed = 4 * space + (25 + self.operator.dtype.itemsize) * entries + 150 * states
        return entries < 1e6 or entries <= _MOST_ENTRIES and needed <= available_memory()

    @cached_property
    def characters(self) -> np.ndarray:
        return characters(self.permutations)

    def momentum_index(self, character: int) -> int:
        """Its row in `translations.momenta`."""
        assert self.translations is not None
        table = self.translations.characters
        return int(np.abs(table - self.characters[character, : len(table)]).max(axis=1).argmin())

    def charge_of(self, sz: float) -> int:
        return round(self.most_charge / 2 - sz)

    def labels(self, charge: int, character: int) -> dict[str, Any]:
        labels: dict[str, Any] = {}
        if self.keeps_sz:
            labels["sz"] = self.most_charge / 2 - charge
        elif self.modulus == 2:
            labels["parity"] = 1 - 2 * charge
        if self.translations is not None:
            labels["momentum"] = self.translations.momenta[self.momentum_index(character)].tolist()
        return labels

    def blocks(
        self, charges: Sequence[int] | None = None, momentum: int | None = None
    ) -> Iterator[Block]:
        """With their images, they hold each state of these charges and this momentum once.

        The charges with the most states come first. A block may be empty.
        """
        every = range(len(self.characters))
        rows = [k for k in every if momentum is None or self.momentum_index(k) == momentum]
        charges = range(self.modulus) if charges is None else charges
        waiting = {
            (q, k): None for q in sorted(charges, key=lambda q: -self.counts[q]) for k in rows
        }
        while waiting:
            charge, row = next(iter(waiting))
            mirrored, images = (self.most_charge - charge) % self.modulus, []
            for flip in (False, True)[: 1 + self.mirrors]:
                for permutation, conjugate, moved in self._maps:
                    key = mirrored if flip else charge, int(moved[row])
                    if waiting.pop(key, True) is None:
                        images.append(Image(*key, permutation, flip, conjugate))
            for sign in (1, -1) if self.flips and mirrored == charge else (0,):
                yield Block(self, tuple(images), sign)

    @cached_property
    def _maps(self) -> list[tuple[np.ndarray, bool, np.ndarray]]:
        """Symmetries p that keep the group, and the row of χ(p⁻¹ g p) for that of each χ(g)."""
        table, found = self.characters, {}
        images = map(tuple, conjugations(self._all, self.permutations).tolist())
        for element, places in zip(self._all, images, strict=True):
            if -1 not in places and places not in found and self.operator.commutes(element):
                found[places] = element
        maps = []
        for conjugate in (False, True)[: 1 + (self.operator.dtype.kind == "f")]:
            for places, element in found.items():
                moved = table[:, places].conj() if conjugate else table[:, places]
                maps.append((element, conjugate, (moved @ table.conj().T).real.argmax(axis=1)))
        return maps

    def sector(self, charge: int, character: int, flip: int) -> Sector:
        row = self.characters[character]
        row = row if row.imag.any() else row.real
        return Sector(self.orbits(charge, bool(flip)), np.append(row, flip * row) if flip else row)

    def space(self, charge: int) -> Space:
        return Space(self.dimensions, self._order, self.modulus, charge)

    def _orbits(self, charge: int, flip: bool) -> Orbits:
        self.matrices.cache_clear()
        return Orbits(self.space(charge), Group.of(self.permutations, flip))

    @cached_property
    def _order(self) -> list[int]:
        """An order of the sites in which few terms join the two halves."""
        joined = np.zeros((self.system.n_sites,) * 2, bool)
        for move in self.operator.tables:
            joined[np.ix_(move.sites, move.sites)] = True
        return reverse_cuthill_mckee(sparse.csr_array(joined), symmetric_mode=True).tolist()
