"""The lowest levels of a Hamiltonian with their labels, whichever method found them."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np

from hzlib.systems.conserved import Conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput
from hzlib.systems.theorems import ground_labels

MOST_LEVELS = 4096
# In third order, a coupling this much weaker than the others splits levels by mere rounding.
_WEAK = 1e-5
Pure = TypeVar("Pure", covariant=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Level(Generic[Pure]):
    """`labels` has those of total_spin, sz, parity and momentum that are quantum numbers.

    If sz or parity refers to another axis than z, `axis` is that axis.
    """

    energy: float
    labels: dict[str, Any]
    state: Callable[[], Pure]
    partners: int = 1  # how many levels, with this one, a known symmetry makes equal


@dataclasses.dataclass(frozen=True, eq=False)
class Spectrum(Generic[Pure]):
    """Ascending levels, with the offset. The first `degeneracy` are the ground states."""

    levels: tuple[Level[Pure], ...]
    degeneracy: int  # may exceed the levels that are listed
    resolution: float  # of a difference of two energies
    gap: float | None = None  # from the first level to the second, where that is resolved
    complete: bool = True  # else `degeneracy` is a lower bound
    certain: bool = True  # else weak couplings may split the ground states by under `resolution`


def spectrum_of(
    system: Hamiltonian,
    found: Conserved,
    levels: Iterable[Level[Pure]],
    resolution: float,
    *,
    whole: bool,
) -> Spectrum[Pure]:
    """From levels without the offset, whose rounding would hide small gaps.

    Those within `resolution` of the lowest are ground states, unless the search was over the
    `whole` space and a theorem singles some of them out.
    """
    levels = sorted(levels, key=lambda level: level.energy)
    lowest = levels[0].energy
    tied = sorted((one for one in levels if one.energy <= lowest + resolution), key=_order)
    rest, ground = levels[len(tied) :], tied
    if whole and len(tied) > 1 and (known := ground_labels(system, found)):
        size = round(2 * known.get("total_spin", 0)) + 1
        chosen = [one for one in tied if known.items() <= one.labels.items()]
        if len(chosen) == size:
            ground = chosen

    def final(level: Level[Pure], energy: float) -> Level[Pure]:
        labels = with_axis(level.labels, found.rotation)
        return dataclasses.replace(level, energy=system.offset + energy, labels=labels)

    close = [*ground, *(level for level in tied if level not in ground)]
    listed = [*(final(one, lowest) for one in close), *(final(one, one.energy) for one in rest)]
    # Time reversal pairs the states of a half-integer spin (Kramers).
    even = not system.field.any() and not any(term.degree % 2 for term in system.terms)
    kramers = 2 if even and whole and system.sz is None and system.spins.sum() % 1 else 1
    partners = [max(level.partners, kramers) for level in ground]
    sizes = coupling_sizes(system)
    certain = len(ground) <= max(partners) or bool((sizes > _WEAK * sizes.max(initial=0)).all())
    gap = None
    if len(ground) > 1 and (certain or min(partners) > 1):
        gap = 0.0
    elif len(tied) == 1 and rest:
        gap = rest[0].energy - lowest
    return Spectrum(tuple(listed), len(ground), resolution, gap, certain=certain)


def with_axis(labels: dict[str, Any], rotation: np.ndarray) -> dict[str, Any]:
    """Labels in the spins S′ = rotation · S."""
    axis = (rotation[2].round(12) + 0.0).tolist()
    return (
        labels | {"axis": axis}
        if axis != [0, 0, 1] and labels.keys() & {"sz", "parity"}
        else labels
    )


def _order(level: Level) -> tuple:
    """An order for equal levels that no rounding changes."""
    labels = level.labels
    momentum = [-component for component in labels.get("momentum", ())]
    spins = labels.get("total_spin", 0), -labels.get("sz", 0), -labels.get("parity", 0)
    return *spins, round(float(np.linalg.norm(momentum)), 9), momentum


def coupling_sizes(system: Hamiltonian) -> np.ndarray:
    """The largest entry of each bond, field and term that is not zero."""
    sizes = [
        np.abs(part).max(axis=(1, 2), initial=0) for part in (system.exchange, system.single_ion)
    ]
    sizes += [np.abs(system.field).max(axis=1), [abs(term.coefficient) for term in system.terms]]
    joined = np.concatenate(sizes)
    return joined[joined > 0]


def check_total_spin(system: Hamiltonian, found: Conserved, spin: float) -> None:
    """Refuse a total spin that is no quantum number of H, or that its sites cannot have."""
    if found.group != "SU(2)":
        raise BadInput(
            "`total_spin` is set, but the Hamiltonian does not conserve it: that needs isotropic "
            "couplings and a uniform field. Leave it out."
        )
    most = float(system.spins.sum())
    least = max(2 * float(system.spins.max()) - most, most % 1, abs(system.sz or 0))
    if not least <= spin <= most or (most - spin) % 1:
        raise BadInput(
            f"no state has total_spin = {spin:g}{' and this sz' if system.sz else ''}. "
            f"Choose from {least:g} to {most:g}, in steps of 1."
        )
