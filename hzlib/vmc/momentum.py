"""The translations among a system's permutations, and the elements that keep a momentum."""

import itertools

import numpy as np
from jaxtyping import Bool, Complex, Float

from hzlib.errors import HzlibError
from hzlib.systems.automorphisms import Permutations
from hzlib.systems.hamiltonian import Hamiltonian

# A momentum is typed with a few digits. Its phases may be off by this many radians.
_SLACK = 0.05


def little_group(
    system: Hamiltonian, group: Permutations, momentum: tuple[float, ...]
) -> tuple[Permutations, Permutations, Complex[np.ndarray, " translations"]]:
    """The elements that keep k = π × momentum, the translations, and exp(−i k·d) for each."""
    if system.positions is None:
        raise HzlibError(
            f"{system.tag}: `momentum` needs the sites' positions, and the input has none. "
            "Add `positions`, or choose a sector by its number with `sector`."
        )
    if len(momentum) != (axes := system.positions.shape[1]):
        raise HzlibError(
            f"{system.tag}: `momentum` has {len(momentum)} components and the positions have "
            f"{axes}. Give one for each axis, in units of π."
        )
    translations = group[_are_translations(system, group)]
    if len(translations) == 1:
        raise HzlibError(
            f"{system.tag}: no translation leaves the couplings unchanged, so there is no "
            "`momentum`. Make the lattice periodic, or choose a sector by number with `sector`."
        )
    shifts = system.positions[translations] - system.positions
    phases = _phases(translations, shifts, np.array(momentum))
    if phases is None:
        raise HzlibError(
            f"{system.tag}: the momentum {_text(momentum)} (in units of π) does not fit this "
            f"lattice. The nearest that does is {_text(_nearest(shifts, np.array(momentum)))}."
        )
    # A translation is known by where it takes site 0, and g t g⁻¹ takes that to g[t[g⁻¹[0]]].
    by_target = np.zeros(system.n_sites, complex)
    by_target[translations[:, 0]] = phases
    targets = np.take_along_axis(group, translations[:, group.argmin(axis=1)].T, axis=1)
    keeps = np.abs(by_target[targets] - phases).max(axis=1) < 1e-9
    # Small lattices have accidental symmetries, which need not take translations to translations.
    known = {translation.tobytes() for translation in translations}
    for index in np.flatnonzero(keeps):
        conjugates = group[index][translations[:, np.argsort(group[index])]]
        keeps[index] = all(one.tobytes() in known for one in conjugates)
    return group[keeps], translations, phases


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
    tolerance = 1e-4 * np.ptp(places)
    inside = np.linalg.norm(own, axis=1) <= shortest + tolerance
    for index in np.flatnonzero(free):
        moved = vectors(group[index])
        both = inside & (np.linalg.norm(moved, axis=1) <= shortest + tolerance)
        free[index] = both.any() and np.abs(moved - own)[both].max() <= tolerance
    free[0] = True
    return free


def _phases(
    translations: Permutations,
    shifts: Float[np.ndarray, "translations sites space"],
    momentum: Float[np.ndarray, " space"],
) -> Complex[np.ndarray, " translations"] | None:
    """None unless a site that crosses the boundary gets the same phase as one that does not."""
    angles = -np.pi * shifts @ momentum
    unit = 2 * np.pi / len(translations)
    exact = np.exp(1j * unit * np.round(angles[:, 0] / unit))
    fits = np.abs(np.exp(1j * angles) - exact[:, None]).max() < min(_SLACK, unit / 2)
    return exact if fits else None


def _nearest(shifts: np.ndarray, momentum: np.ndarray) -> Float[np.ndarray, " space"]:
    """k·L must be a multiple of 2π for each period L, which is a difference of two shifts."""
    periods = np.unique((shifts - shifts[:, :1]).reshape(-1, len(momentum)).round(6), axis=0)
    basis = np.zeros((0, len(momentum)))
    for period in periods[np.argsort(np.linalg.norm(periods, axis=1))]:
        if np.linalg.matrix_rank(longer := np.vstack([basis, period]), 1e-4) > len(basis):
            basis = longer
    steps = np.array(list(itertools.product((0, -1, 1), repeat=len(basis))))
    changes = (2 * (np.round(basis @ momentum / 2) + steps) - basis @ momentum) @ np.linalg.pinv(
        basis
    ).T
    return momentum + changes[np.linalg.norm(changes, axis=1).argmin()]


def _text(momentum: tuple[float, ...] | np.ndarray) -> str:
    return ",".join(f"{round(float(component), 5) + 0:g}" for component in momentum)
