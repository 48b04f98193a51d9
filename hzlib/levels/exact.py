"""Levels by diagonalisation: for `exact`, and for `solve` where that is cheap."""

import dataclasses
import heapq
import math
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.parts import joined
from hzlib.ed.blocks import Stalled
from hzlib.ed.exact import bits, check_count, feasible, parts_of, search_of
from hzlib.ed.levels import Search
from hzlib.errors import HzlibError
from hzlib.levels.pure import SMALL_BITS, Pure, measured
from hzlib.levels.state import Levels
from hzlib.network.state import Tree
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput
from hzlib.systems.spectrum import Level, Spectrum

# Forecasts in seconds: sweeps seldom beat the first, and compiling a projection takes the second.
_LONGEST, _ALWAYS = 30.0, 10.0
_WHOLE_BITS = 14
_MOST_PRODUCTS = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Diagonalisation:
    """A search of the whole system, or one of each of its uncoupled parts, ready to run."""

    system: Hamiltonian
    settings: FinetuneSettings
    parts: Sequence[tuple[np.ndarray, Search]]

    @property
    def seconds(self) -> float:
        return sum(search.seconds(self.settings.states) for _, search in self.parts)

    def __call__(self, *, counted: bool = True) -> Levels:
        began, system, count = time.monotonic(), self.system, self.settings.states
        try:
            spectra = [search.spectrum(count, counted=counted) for _, search in self.parts]
        except HzlibError as error:
            raise type(error)(f"{system.tag}: {error}") from None
        spectrum = spectra[0] if len(spectra) == 1 else self._product(spectra)
        if len(spectrum.levels) < count:
            problem = f"there are only {len(spectrum.levels)} such states, not {count}"
            raise BadInput(f"{problem}. Ask for fewer.", system.tag)
        return Levels(
            system,
            spectrum,
            count,
            time.monotonic() - began,
            counted=counted,
            exact=True,
            chosen=self.settings.fixes_sector or self.settings.total_spin is not None,
            classical=all(search.is_classical for _, search in self.parts),
        )

    def unless_stalled(self) -> Levels | None:
        """None if very unequal couplings make it far slower than its forecast."""
        for _, search in self.parts:
            search.patience = _ALWAYS + 3 * self.seconds
        try:
            return self()
        except Stalled:
            return None

    def _product(self, spectra: Sequence[Spectrum]) -> Spectrum[Pure]:
        """Each part has its own resolution, so that a strong one blurs no weak one."""
        degeneracy = math.prod(spectrum.degeneracy for spectrum in spectra)
        most = max(self.settings.states, min(degeneracy, _MOST_PRODUCTS))
        lowest: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
        for own in spectra:
            steps = [level.energy - own.levels[0].energy for level in own.levels[:most]]
            sums = ((e + step, (*row, k)) for e, row in lowest for k, step in enumerate(steps))
            lowest = heapq.nsmallest(most, sums)
        ground = self.system.offset + sum(spectrum.levels[0].energy for spectrum in spectra)
        levels: list[Level[Pure]] = []
        for above, row in lowest:
            chosen = [spectrum.levels[k] for spectrum, k in zip(spectra, row, strict=True)]
            along_z = all("sz" in one.labels and "axis" not in one.labels for one in chosen)
            labels = {"sz": sum(one.labels["sz"] for one in chosen)} if along_z else {}
            levels.append(Level(ground + above, labels, partial(self._joined, chosen)))
        gaps = [spectrum.gap for spectrum in spectra]
        return Spectrum(
            tuple(levels),
            degeneracy,
            max(spectrum.resolution for spectrum in spectra),
            0.0 if 0 in gaps else None if None in gaps else min(filter(None, gaps)),
            all(spectrum.complete for spectrum in spectra),
            all(spectrum.certain for spectrum in spectra),
        )

    def _joined(self, levels: Sequence[Level]) -> Tree:
        both = zip(self.parts, levels, strict=True)
        return joined([(at, measured(one.system, level.state()).tree) for (at, one), level in both])


def diagonalisation(system: Hamiltonian, settings: FinetuneSettings) -> Diagonalisation:
    """A request that cannot be met is refused here, before any work."""
    check_count(system, settings.states)
    found = _planned(system, settings, partial(feasible, states=settings.states))
    assert found is not None
    return found


def cheap_diagonalisation(
    system: Hamiltonian, settings: FinetuneSettings, seconds: float | None = None
) -> Diagonalisation | None:
    """Where it is forecast to take at most `seconds`, or a fair share of the budget."""
    if seconds is None:
        seconds = min(settings.seconds / 2, _LONGEST)
        seconds = max(seconds, _ALWAYS if settings.fixes_sector else 1.0)
    # A vector is a tree with χ up to the root of its length, and a sweep needs that tree.
    limited = (settings.max_bond or math.inf) < 2 ** (min(bits(system), 100) // 2)
    if limited or (settings.along is not None and bits(system) > SMALL_BITS):
        return None
    found = _planned(system, settings, search_of)
    return found if found is not None and found.seconds <= seconds else None


def _planned(
    system: Hamiltonian, settings: FinetuneSettings, search: Callable[..., Search | None]
) -> Diagonalisation | None:
    wanted = {"total_spin": settings.total_spin, "momentum": settings.momentum}
    parts = [(np.arange(system.n_sites), system)]
    whole = settings.fixes_sector or settings.total_spin is not None or bits(system) <= _WHOLE_BITS
    if not whole and len(pieces := parts_of(system)) > 1:
        parts = pieces
    searches = []
    for sites, part in parts:
        if (found := search(part, **wanted)) is None:
            return None
        searches.append((sites, found))
    return Diagonalisation(system, settings, searches)
