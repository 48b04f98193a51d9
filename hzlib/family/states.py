"""A family's point as a `Solution`: the model's own state, or that state optimised further."""

import dataclasses
import math
from collections.abc import Callable

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.result import RefinedState
from hzlib.dmrg.solver import refine
from hzlib.family.model import FamilyModel
from hzlib.family.points import measured
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.attempt import attempt
from hzlib.vmc.group import Symmetries
from hzlib.vmc.state import ProjectedState
from hzlib.vmc.statistics import Stats, is_settled, rounding

State = ProjectedState[RefinedState]
METHOD = "family"
_BOUND_SWEEPS = 4
_ERRORS_APART = 5
_NOT_CONVERGED = "Not converged: this is its family's model; raise `train.family.seconds`."


def own_state(system: Hamiltonian, model: FamilyModel, seed: int) -> State | None:
    """With a plain tree for a strict bound. None if that tree is the lower."""
    clock, projection = Clock.start(0), measured(model, system, seed)
    assert (found := projection.estimate) is not None
    brief = FinetuneSettings(max_bond=model.bond_dimension, max_sweeps=_BOUND_SWEEPS, seconds=1e9)
    plain = refine(system, brief, seed=seed)
    least = system.offset + system.scale * (found.mean - _ERRORS_APART * found.error)
    if plain.energy < least - 1e5 * rounding(system):  # the kernels are in float32
        return None
    count, done = model.layout.site_permutations, is_settled(found.variance, system.n_sites)
    plain = dataclasses.replace(plain, method=METHOD, site_permutations=count)
    return ProjectedState(plain, projection, clock.elapsed, done, () if done else (_NOT_CONVERGED,))


def refined(
    system: Hamiltonian,
    settings: FinetuneSettings,
    model: FamilyModel,
    state: State,
    seed: int,
    save: Callable[[State], None],
) -> State:
    """The state optimised further by itself, unless that makes it worse."""
    begun, layout = state.projection, model.layout
    spent = state.seconds if len(begun.history) else 0.0
    if begun.estimate and (state.converged or spent >= 0.95 * settings.seconds):
        return state

    group = begun.sector.permutations[~begun.sector.flips]
    given = system, settings, Symmetries(layout.in_frame(system), layout.rotation, group)
    clock = Clock.start(settings.seconds, spent)
    found = attempt(*given, state.plain, begun=begun, gain=0, clock=clock, seed=seed, save=save)
    old, new = begun.estimate, found and found.projection.estimate
    # A few noisy steps can undo what the whole family has learnt.
    if not (found and new) or (old and _is_worse(new, old)):
        note = "Refining got no lower than the family's model, which is kept; raise `seconds`."
        return dataclasses.replace(state, warnings=(*state.warnings, note))
    return found


def _is_worse(new: Stats, old: Stats) -> bool:
    """Only beyond doubt: taking the lower of two noisy energies would bias the one reported."""
    apart = new.mean - old.mean > 3 * math.hypot(new.error, old.error)
    return apart and new.variance > old.variance
