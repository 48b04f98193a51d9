"""The translations of a periodic cluster, and its momenta, in units of π.

A translation by d takes the spin at r to r + d, and multiplies a state of momentum k by e^(−i k·d).
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Complex, Float

from hzlib.systems.automorphisms import Permutations, site_permutations
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput

Periods = Float[np.ndarray, "periods space"]

# A momentum is typed with a few digits. Its phases may be off by this many radians.
_SLACK = 0.05
_SAME_PLACE = 1e-4  # of the cluster's extent
_MOST_SITES_TO_INFER, _MOST_PERMUTATIONS = 512, 2**14


@dataclasses.dataclass(frozen=True, eq=False)
class Translations:
    """An abelian group of permutations. The identity is first."""

    permutations: Permutations
    shifts: Float[np.ndarray, "translations space"]
    periods: Periods

    @cached_property
    def momenta(self) -> Float[np.ndarray, "translations space"]:
        """The shortest wavevector of each character. 0 is first, and k comes before −k."""
        shortest = np.linalg.norm(_wrapped(self.shifts[1:], self.periods), axis=1).min()
        allowed = allowed_momenta(self.periods, 2 / shortest)
        order = np.lexsort([*-allowed.T[::-1].round(9), np.linalg.norm(allowed, axis=1).round(9)])
        _, first = np.unique(self._steps(allowed[order]), axis=0, return_index=True)
        return allowed[order[np.sort(first)]].round(12) + 0.0

    @cached_property
    def characters(self) -> Complex[np.ndarray, "momenta translations"]:
        return np.exp(-2j * np.pi * self._steps(self.momenta) / len(self.shifts))

    def _steps(self, momenta: np.ndarray) -> np.ndarray:
        """π k·d in units of 2π / the order of the group."""
        return np.round(momenta @ self.shifts.T * len(self.shifts) / 2) % len(self.shifts)

    def index(self, momentum: Sequence[float]) -> int:
        """The row of `momenta` that equals this one, up to a reciprocal lattice vector."""
        turns = self.periods @ momentum / 2
        steps = np.array(list(itertools.product((0, -1, 1), repeat=len(turns))))
        changes = 2 * (np.round(turns) + steps - turns) @ np.linalg.pinv(self.periods).T
        nearest = momentum + changes[np.linalg.norm(changes, axis=1).argmin()]
        if 2 * np.pi * np.abs(turns - np.round(turns)).max() > _SLACK:
            raise BadInput(
                f"the momentum {_text(momentum)} (in units of π) does not fit this lattice. "
                f"The nearest that does is {_text(nearest)}."
            )
        # A part along an open direction plays no role.
        nearest = nearest @ np.linalg.pinv(self.periods) @ self.periods
        return int((self._steps(self.momenta) == self._steps(nearest)).all(axis=1).argmax())


def translations_of(
    system: Hamiltonian, keeps: Callable[[np.ndarray], bool]
) -> Translations | None:
    """Those of the cluster that `keeps` accepts as symmetries of H; None if there is none."""
    periods, places = periods_of(system), system.positions
    if places is None or not len(periods):
        return None
    tolerance, dual = _SAME_PLACE * np.ptp(places, axis=0).max(), np.linalg.pinv(periods)
    permutations, shifts = [], []
    for shift in places - places[0]:
        if np.abs(shift - shift @ dual @ periods).max() > tolerance:
            continue
        apart = (places + shift)[:, None] - places
        same = np.abs(apart - np.round(apart @ dual) @ periods).max(axis=2) <= tolerance
        if (same.sum(axis=1) == 1).all() and keeps(same.argmax(axis=1)):
            permutations.append(same.argmax(axis=1))
            shifts.append(shift)
    if len(shifts) < 2:
        return None
    return Translations(np.array(permutations), np.array(shifts), periods)


def translations_among(system: Hamiltonian, group: Permutations) -> Translations | None:
    """Those that are elements of `group`."""
    known = {element.tobytes() for element in group.astype(int)}
    return translations_of(system, lambda element: element.tobytes() in known)


def check_momentum(
    system: Hamiltonian, translations: Translations | None, momentum: Sequence[float]
) -> int:
    """The row of `translations.momenta` that a user's momentum stands for."""
    if system.positions is None:
        raise BadInput(
            "`momentum` needs the sites' positions, and the input has none. "
            "Add `positions`, or choose a sector by its number with `sector`."
        )
    if len(momentum) != (axes := system.positions.shape[1]):
        raise BadInput(
            f"`momentum` has {len(momentum)} components and the positions have {axes}. "
            "Give one for each axis, in units of π."
        )
    if translations is None:
        raise BadInput(
            "no translation leaves the couplings unchanged, so there is no `momentum`. "
            "Make the lattice periodic, or choose a sector by number with `sector`."
        )
    return translations.index(momentum)


def allowed_momenta(periods: Periods, reach: float) -> Float[np.ndarray, "momenta space"]:
    """Every k along the periods with k·L even for each period L, and no component over `reach`."""
    counts = np.floor(reach * np.abs(periods).sum(axis=1) / 2 + 1e-9).astype(int)
    turns = np.indices(2 * counts + 1).reshape(len(counts), -1).T - counts
    momenta = 2 * turns @ np.linalg.pinv(periods).T
    return momenta[np.abs(momenta).max(axis=1) <= reach * (1 + 1e-9)]


def periods_of(system: Hamiltonian) -> Periods:
    """The input's torus; else that which its positions and couplings show, if they show one."""
    places = system.positions
    if system.torus is not None:
        return system.torus
    unknown = system.cell is None and len(system.pairs) and system.n_sites <= _MOST_SITES_TO_INFER
    if places is None or not unknown:
        return np.zeros((0, 0))
    group = site_permutations(system, _MOST_PERMUTATIONS)
    # Sites that cross the boundary move by a period less than the others.
    moves = places[group[_are_translations(system, group)]] - places
    periods = (moves - moves[:, :1]).reshape(-1, places.shape[1])
    periods = periods[np.unique(periods.round(6), axis=0, return_index=True)[1]]
    basis, tolerance = periods[:0], _SAME_PLACE * np.ptp(places, axis=0).max()
    for period in periods[np.argsort(np.linalg.norm(periods, axis=1))]:
        if np.linalg.matrix_rank(longer := np.vstack([basis, period]), tolerance) > len(basis):
            basis = longer
    return basis


def _are_translations(system: Hamiltonian, group: Permutations) -> Bool[np.ndarray, " elements"]:
    """A translation keeps each bond's vector, unless the bond or its image crosses the boundary.

    Such a bond is known by being longer than the shortest of its images.
    """
    assert system.positions is not None
    places = system.positions

    def vectors(element: np.ndarray) -> np.ndarray:
        return places[element[system.pairs[:, 1]]] - places[element[system.pairs[:, 0]]]

    free = (group != group[0]).all(axis=1)
    shortest, own = np.inf, vectors(group[0])
    for element in [group[0], *group[free]]:
        shortest = np.minimum(shortest, np.linalg.norm(vectors(element), axis=1))
    tolerance = _SAME_PLACE * np.ptp(places)
    inside = np.linalg.norm(own, axis=1) <= shortest + tolerance
    for index in np.flatnonzero(free):
        moved = vectors(group[index])
        both = inside & (np.linalg.norm(moved, axis=1) <= shortest + tolerance)
        free[index] = both.any() and np.abs(moved - own)[both].max() <= tolerance
    free[0] = True
    return free


def _wrapped(shifts: np.ndarray, periods: Periods) -> np.ndarray:
    """The shortest vectors that differ from these by periods."""
    steps = np.array(list(itertools.product((0, -1, 1), repeat=len(periods))))
    turns = np.round(shifts @ np.linalg.pinv(periods))[:, None] + steps
    images = shifts[:, None] - turns @ periods
    return images[np.arange(len(shifts)), np.linalg.norm(images, axis=2).argmin(axis=1)]


def _text(momentum: Sequence[float] | np.ndarray) -> str:
    return ",".join(f"{round(float(component), 5) + 0:g}" for component in momentum)
