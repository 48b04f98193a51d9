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
Pure = TypeVar("Pure", covariant=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Level(Generic[Pure]):
    """`labels` has those of total_spin, sz, parity and momentum that are quantum numbers.

    If sz or parity refers to another axis than z, `axis` is that axis.
    """

    energy: float
    labels: dict[str, Any]
    state: Callable[[], Pure]


@dataclasses.dataclass(frozen=True, eq=False)
class Spectrum(Generic[Pure]):
    """Ascending levels, with the offset. The first `degeneracy` are the ground states."""

    levels: tuple[Level[Pure], ...]
    degeneracy: int  # may exceed the levels that are listed
    resolution: float  # of a difference of two energies
    complete: bool = True  # else `degeneracy` is a lower bound
    gap_is_resolved: bool = True  # else the level above the ground states cannot be told from them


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
    axis = found.rotation[2].round(12) + 0.0
    turned = {} if np.array_equal(axis, [0, 0, 1]) else {"axis": axis.tolist()}

    def final(level: Level[Pure], energy: float) -> Level[Pure]:
        along = "sz" in level.labels or "parity" in level.labels
        return Level(system.offset + energy, level.labels | (turned if along else {}), level.state)

    close = [*ground, *(level for level in tied if level not in ground)]
    listed = [*(final(one, lowest) for one in close), *(final(one, one.energy) for one in rest)]
    weakest = _weakest(system)
    resolved = len(ground) == len(tied) and (len(tied) == 1 or weakest > 4 * resolution)
    return Spectrum(tuple(listed), len(ground), resolution, gap_is_resolved=resolved)


def _order(level: Level) -> tuple:
    """An order for equal levels that no rounding changes."""
    labels = level.labels
    momentum = [-component for component in labels.get("momentum", ())]
    spins = labels.get("total_spin", 0), -labels.get("sz", 0), -labels.get("parity", 0)
    return *spins, round(float(np.linalg.norm(momentum)), 9), momentum


def _weakest(system: Hamiltonian) -> float:
    """The size of the smallest bond, field or term."""
    sizes = [
        np.abs(part).max(axis=(1, 2), initial=0) for part in (system.exchange, system.single_ion)
    ]
    sizes += [np.abs(system.field).max(axis=1), [abs(term.coefficient) for term in system.terms]]
    joined = np.concatenate(sizes)
    return float(joined[joined > 0].min(initial=np.inf))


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
