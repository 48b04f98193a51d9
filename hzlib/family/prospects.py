"""Whether one model is likely to beat solving a family's points one by one."""

import itertools
from collections.abc import Sequence

import numpy as np

from hzlib.config.refinement import FinetuneSettings
from hzlib.config.training import FamilySettings
from hzlib.dmrg.solver import refine
from hzlib.family.sweep import Sweep
from hzlib.systems.conserved import in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc import prospects
from hzlib.vmc.group import ABOUT_X, ABOUT_Z, Symmetries, allows

# Plain sweeps get this share of the budget, or these seconds, to show that they converge.
_TRIAL_SHARE, _TRIAL_SECONDS = 0.01, (3.0, 60.0)


def cannot_be_projected(sweep: Sweep, points: Sequence[Hamiltonian]) -> str | None:
    """The reason, if there is one."""
    unhurried = FinetuneSettings(seconds=1e9)
    reasons = [prospects.unsuited(corner, unhurried) for corner in sweep.corners]
    # One classical end, as at h = 0, is no obstacle.
    if all(reasons) or not all(point.is_quadratic_spin_half for point in points):
        odd = next((one for one in points if not one.is_quadratic_spin_half), points[0])
        return prospects.unsuited(odd, unhurried) or reasons[0]
    if any(sweep.fitted(point) is None for point in points):
        return "its Hamiltonian is not linear in each swept coupling"
    return None


def gains_nothing(
    sweep: Sweep, symmetries: Symmetries, settings: FamilySettings, bond: int
) -> str | None:
    """The reason, if there is one. `symmetries` are those of the generic point."""
    count = len(symmetries.permutations)
    if count == 1:
        return "no permutation of the sites leaves its couplings unchanged"
    # Whoever sizes the model has chosen it over sweeps of a larger χ.
    sized = settings.steps or settings.samples or settings.bond_dimension
    if 2 * count < sweep.n_sites:
        return f"its {count} symmetries are too few for a projection to beat sweeps"
    if not all(_shares_rotations(corner, symmetries) for corner in sweep.corners):
        return "the axis of its spin symmetry turns along the sweep"
    seconds = float(np.clip(_TRIAL_SHARE * settings.seconds, *_TRIAL_SECONDS))
    trial = FinetuneSettings(seconds=seconds, max_bond=bond if sized else None)
    exact = 2 ** (sweep.n_sites // 2) <= (trial.max_bond or 256)
    places = itertools.product((-0.9, 0.1, 0.9), repeat=len(sweep.names))
    if exact or all(refine(sweep.at(np.array(x)), trial).converged for x in places):
        return "plain sweeps converge on it"
    return None


def _shares_rotations(corner: Hamiltonian, symmetries: Symmetries) -> bool:
    own, generic = in_frame(corner, symmetries.rotation), symmetries.system
    turns = all(allows(own, signs) for signs in (ABOUT_X, ABOUT_Z) if allows(generic, signs))
    return turns and (own.conserves_sz or not generic.conserves_sz)
