"""The lowest levels of H, with their labels and states, from a search of every sector."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from hzlib.ed.blocks import MARGIN, BlockSolver, Pairs, with_total_spins
from hzlib.ed.eigenvectors import Eigenvector
from hzlib.ed.kronecker import diagonal_of
from hzlib.ed.operators import Operator, total_spin_squared
from hzlib.ed.sectors import RowMaker
from hzlib.ed.symmetry import MOST_STATES, Block, Image, Symmetry
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput
from hzlib.systems.spectrum import MOST_LEVELS, Level, Spectrum, check_total_spin, spectrum_of
from hzlib.systems.translations import check_momentum

# Of the operator's bound: what double precision leaves uncertain in a difference of two levels.
ROUNDING = 16 * float(np.finfo(float).eps)
_SECONDS_FOR_AN_ENTRY, _SECONDS_FOR_A_BLOCK = 2e-7, 4e-3
_MOST_IN_A_SPACE = 2**30


class Search:
    """Among the states with `system.sz`, `total_spin` and `momentum`, wherever these are given."""

    def __init__(
        self,
        system: Hamiltonian,
        *,
        total_spin: float | None = None,
        momentum: Sequence[float] | None = None,
        labelled: bool = True,
    ) -> None:
        self.system, self.total_spin = system, total_spin
        self.patience = math.inf  # seconds for one run in a sector, before it raises `Stalled`
        symmetry = Symmetry(system, momenta=labelled)
        if symmetry.operator.is_diagonal and momentum is None:
            # Its levels are configurations, which have no momentum.
            symmetry = Symmetry(system, momenta=False)
        self.symmetry, found = symmetry, symmetry.conserved
        if total_spin is not None:
            check_total_spin(system, found, total_spin)
        self._momentum = None
        if momentum is not None:
            self._momentum = check_momentum(system, symmetry.translations, momentum)
        self._has_spin = found.group == "SU(2)" and not symmetry.operator.is_diagonal
        self._has_spin |= total_spin is not None
        # One member then stands for its multiplet.
        self._multiplets = self._has_spin and not found.zeeman and system.sz is None
        self._multiplets |= total_spin is not None
        self.charges = list(range(symmetry.modulus))
        if self._multiplets:
            least = symmetry.most_charge % 2 / 2
            self.charges = [symmetry.charge_of(least if total_spin is None else total_spin)]
        elif system.sz is not None:
            self.charges = [symmetry.charge_of(system.sz)]

    @cached_property
    def blocks(self) -> list[Block]:
        return list(self.symmetry.blocks(self.charges, self._momentum))

    @property
    def largest(self) -> float:
        """About the number of states in the largest sector."""
        return max(map(self._states, self.blocks))

    @property
    def is_feasible(self) -> bool:
        space = max(self.symmetry.counts[charge] for charge in self.charges)
        return space <= _MOST_IN_A_SPACE and self.largest <= MOST_STATES

    def seconds(self, count: int = 1) -> float:
        """A rough forecast for `count` levels on one core."""
        operator, sizes = self.symmetry.operator, [*map(self._states, self.blocks)]
        cost = _SECONDS_FOR_AN_ENTRY * operator.entries_in_a_row
        cost *= 2 if operator.dtype.kind == "c" or len(self.symmetry.permutations) > 2 else 1
        return cost * (sum(sizes) + 2 * count * max(sizes)) + _SECONDS_FOR_A_BLOCK * len(sizes)

    def _states(self, block: Block) -> float:
        order = len(self.symmetry.permutations) * (2 if block.flip else 1)
        return self.symmetry.counts[block.charge] / order

    def lowest_energy(self) -> float:
        """With no state, and so sooner than from `spectrum`."""
        if self.is_classical or self.total_spin is not None:
            return self.spectrum(1, counted=False).levels[0].energy
        lowest = math.inf
        for block in self.blocks:
            lowest = min(
                lowest, BlockSolver(block, self.symmetry.operator, 1, self.patience).probe(lowest)
            )
        return self.system.offset + self.symmetry.scale * lowest

    def spectrum(self, count: int = 1, *, counted: bool = True) -> Spectrum[Eigenvector]:
        """At least `count` levels if there are that many, and if `counted` all ground states."""
        operator, spin, penalty = self.symmetry.operator, self.total_spin, 0.0
        while True:
            if self.is_classical:
                levels, unlisted = self._configurations(count)
                complete = True
            else:
                (levels, complete), unlisted = self._levels(operator, count, counted, penalty), 0
            # A multiplet of higher spin has a member in the sector too, so it is pushed up.
            kept = [one for one in levels if spin is None or one.labels["total_spin"] == spin]
            step = 2 * ((spin or 0) + 1)
            if len(kept) == len(levels) or penalty * step > 2 * self.symmetry.operator.bound:
                break
            penalty = 6 * penalty or 0.06 * (operator.bound or 1) / step
            operator = self.symmetry.operator.plus(self._squared, penalty)
        if not kept:
            raise BadInput("no state has these quantum numbers. Choose others, or leave some out.")
        resolution = ROUNDING * operator.bound * self.symmetry.scale
        whole = spin is None and self._momentum is None
        found = spectrum_of(self.system, self.symmetry.conserved, kept, resolution, whole=whole)
        if self.is_classical:  # its levels are sums of the couplings, with no higher orders
            gap = 0.0 if found.degeneracy > 1 else found.gap
            found = dataclasses.replace(found, gap=gap, certain=True)
        return dataclasses.replace(found, degeneracy=found.degeneracy + unlisted, complete=complete)

    @property
    def is_classical(self) -> bool:
        symmetry = self.symmetry
        return symmetry.operator.is_diagonal and self._momentum is None and not self._has_spin

    @cached_property
    def _squared(self) -> Operator:
        return total_spin_squared(self.system)

    def _levels(
        self, operator: Operator, count: int, counted: bool, penalty: float
    ) -> tuple[list[Level[Eigenvector]], bool]:
        """First each sector's lowest level, then all that can be among the lowest `count`."""
        margin, solvers = MARGIN * operator.bound, list[BlockSolver[Block]]()
        known: dict[Block, list[float]] = {}

        def ceiling() -> float:
            energies = sorted(energy for own in known.values() for energy in own)
            return energies[count - 1] + margin if len(energies) >= count else math.inf

        for block in self.blocks:
            copies = len(block.images) * self._least_members(block)
            solver = BlockSolver(block, operator, -(-count // copies), self.patience)
            if solver.probe(ceiling()) <= ceiling() and solver.size:
                known[block] = [solver.lowest] * copies
                solvers = sorted([*solvers, solver], key=lambda solver: solver.lowest)
                for other in solvers[1:]:
                    other.forget_vectors()
        levels, complete = [], True
        shift = penalty * (self.total_spin or 0) * ((self.total_spin or 0) + 1)
        for solver in solvers:
            if solver.lowest > ceiling():
                break
            spare = int(np.clip(2e7 / solver.size, 4, 256)) if counted else 3 * (count > 1)
            pairs = solver.pairs(ceiling(), spare)
            if not pairs.complete and pairs.energies[-1] <= solvers[0].lowest + margin:
                complete = False
            own = list(self._members(solver.block, pairs, margin, shift))
            levels += [level for level, _ in own]
            known[solver.block] = [energy for _, energy in own]
        return levels, complete

    def _least_members(self, block: Block) -> int:
        """Of each multiplet of this block. At S_z = 0, the flip's sign tells odd S from even."""
        symmetry = self.symmetry
        if not self._multiplets or symmetry.conserved.zeeman or self.system.sz is not None:
            return 1
        if self.total_spin or symmetry.most_charge % 2:
            return round(2 * (self.total_spin or 0.5)) + 1
        return 3 if block.flip == -((-1) ** (symmetry.most_charge // 2)) else 1

    def _members(
        self, block: Block, pairs: Pairs, margin: float, shift: float
    ) -> Iterator[tuple[Level[Eigenvector], float]]:
        """Each level that these stand for, and an energy that counts towards the ceiling."""
        symmetry, sector = self.symmetry, block.sector()
        spins: Any = [None] * len(pairs.energies)
        if self._has_spin and len(pairs.energies):
            squared = RowMaker(self._squared, sector.orbits.space)
            pairs, spins = with_total_spins(pairs, sector, squared, 100 * margin)
        zeeman = symmetry.conserved.zeeman
        for energy, vector, spin in zip(pairs.energies, pairs.vectors, spins, strict=True):
            source = Eigenvector(sector, vector, symmetry.conserved.rotation)
            for image in block.images:
                state = cache(partial(self._member, source, image, block))
                charges = [image.charge]
                if self._multiplets:
                    sz = self.system.sz
                    members = np.arange(spin, -spin - 1, -1).tolist() if sz is None else [sz]
                    charges = [symmetry.charge_of(member) for member in members]
                for place, charge in enumerate(charges):
                    labels = {} if spin is None else {"total_spin": float(spin)}
                    labels |= symmetry.labels(charge, image.character)
                    own = symmetry.scale * (energy - shift) + zeeman * (image.charge - charge)
                    member = partial(self._stepped, state, image, charge)
                    # In a field, a multiplet's other members may lie above a later multiplet.
                    counts = energy if place == 0 or not zeeman else math.inf
                    partners = len(block.images) * (1 if zeeman else len(charges))
                    yield Level(float(own), labels, cache(member), partners), counts

    def _member(self, source: Eigenvector, image: Image, block: Block) -> Eigenvector:
        if image is block.images[0]:
            return source
        target = self.symmetry.sector(image.charge, image.character, block.flip)
        return source.moved(target, *image[2:])

    def _stepped(self, state: Callable[[], Eigenvector], image: Image, charge: int) -> Eigenvector:
        found, step = state(), 1 if charge > image.charge else -1
        for reached in range(image.charge + step, charge + step, step):
            found = found.stepped(self.symmetry.sector(reached, image.character, 0))
        return found

    def _configurations(self, count: int) -> tuple[list[Level[Eigenvector]], int]:
        """The lowest basis states of a diagonal H, and how many ground states are not listed."""
        symmetry, found, ties = self.symmetry, [], []
        rounding = ROUNDING * symmetry.operator.bound
        for charge in self.charges:
            diagonal = diagonal_of(symmetry.operator, symmetry.space(charge))
            tied = int(np.count_nonzero(diagonal <= diagonal.min() + rounding))
            ties.append((diagonal.min(), tied))
            most = min(max(count, min(tied, MOST_LEVELS)), len(diagonal))
            ranks = np.argpartition(diagonal, most - 1)[:most]
            found += [(diagonal[rank], charge, rank) for rank in ranks.tolist()]
        found.sort()
        degeneracy = sum(tied for energy, tied in ties if energy <= found[0][0] + rounding)
        found = found[: max(count, min(degeneracy, MOST_LEVELS))]

        def state(charge: int, rank: int) -> Eigenvector:
            sector = symmetry.sector(charge, 0, 0)
            return Eigenvector(sector, np.eye(1, sector.size, rank)[0], symmetry.conserved.rotation)

        levels = [
            Level(float(symmetry.scale * energy), symmetry.labels(q, 0), partial(state, q, rank))
            for energy, q, rank in found
        ]
        return levels, max(degeneracy - len(found), 0)
