"""Whether a projection can be made, and whether it is likely to beat more sweeps."""

import math
from collections.abc import Sequence

import numpy as np

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.product import classical_axes
from hzlib.errors import HzlibError
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.group import Symmetries, symmetries_of
from hzlib.vmc.schedule import compile_seconds

MOST_SITES = 256
_ONLY_PAIRS = "projection takes only spins 1/2 with terms on one or two sites"


def check_projection(system: Hamiltonian, settings: FinetuneSettings) -> Symmetries | None:
    """Refuse a sector that the system lacks. Returns the symmetries, if they had to be found."""
    if not settings.fixes_sector:
        return None
    if not system.is_quadratic_spin_half:
        if settings.sector is None:
            return None  # diagonalisation gives the momentum, or refuses
        raise HzlibError(f"{system.tag}: {_ONLY_PAIRS}. Leave out `sector`.")
    if not 2 <= system.n_sites <= MOST_SITES:
        raise HzlibError(
            f"{system.tag}: a sector can be chosen for 2 to {MOST_SITES} sites, not for "
            f"{system.n_sites}. Leave out `sector` and `momentum`."
        )
    symmetries, downs = symmetries_of(system, settings.momentum), down_spins(system)
    counts = {1: [0], 2: [0, 1]}.get(symmetries.modulus, [system.n_sites // 2])
    last = symmetries.sectors(counts[-1] if downs is None else downs)[-1].number
    if (settings.sector or 0) > last:
        raise HzlibError(
            f"{system.tag}: there is no sector {settings.sector}. Its "
            f"{len(symmetries.permutations)} site permutations and its π rotations have the "
            f"one-dimensional sectors 0 to {last}; choose one of them."
        )
    return symmetries


def unsuited(system: Hamiltonian, settings: FinetuneSettings) -> str | None:
    """Why this system is not projected unless a sector is chosen, if that is so."""
    if not system.is_quadratic_spin_half:
        return _ONLY_PAIRS
    if system.n_sites > MOST_SITES:
        return f"projection gains too little above {MOST_SITES} sites"
    if classical_axes(system) is not None:
        return "the Hamiltonian is classical"
    if settings.seconds < (least := compile_seconds(system.n_sites) + 3):
        return f"it needs `seconds` of at least {math.ceil(least)} at this size"
    return None


def plain_share(symmetries: Symmetries, settings: FinetuneSettings) -> float:
    """A small group, as open edges leave, gains little, and the sweeps may well win."""
    small = 2 * len(symmetries.permutations) < symmetries.system.n_sites
    return 0.4 if small and not settings.fixes_sector else 0.08


def gain_to_come(stages: Sequence[tuple], share: float) -> float:
    """What sweeps that had `share` of the time would gain in all of it, by geometric steps.

    A stage begins with a χ, its energy, and the time until then.
    """
    if len(stages) < 3:
        return 0.0
    _, energies, seconds = np.array([stage[:3] for stage in stages]).T
    early, middle, late = np.interp(
        np.log(seconds[-1] * share ** np.array([1, 0.5, 0])), np.log(seconds + 1e-9), energies
    )
    # The first sweeps gain much, and say little. So the error is taken to fall at least as 1 / t.
    ratio = min((middle - late) / max(early - middle, 1e-300), share**0.5)
    return float((middle - late) * (ratio + ratio**2))


def down_spins(system: Hamiltonian) -> int | None:
    return None if system.sz is None else round(system.n_sites / 2 - system.sz)
