"""finetune with a family's model: its state at one point, as it is or optimised further."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.result import RefinedState
from hzlib.dmrg.solver import refine
from hzlib.errors import HzlibError
from hzlib.family.sweep import check_family
from hzlib.model.weights import Weights
from hzlib.solver.resuming import Checkpoints
from hzlib.store.states import AnyState
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.state import ProjectedState
from hzlib.vmc.statistics import is_settled, rounding

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from hzlib.family.model import FamilyModel

Model: TypeAlias = "Weights | FamilyModel"
State = ProjectedState[RefinedState]
METHOD = "family"
_BOUND_SWEEPS = 4
_ERRORS_APART = 5
_NOT_CONVERGED = "Not converged: this is its family's model; raise `train.family.seconds`."
_MISSED = (
    "This point is solved by itself, since a plain tree is lower than its family's model; raise "
    "`train.family.seconds`."
)


def is_family(model: object) -> "TypeIs[FamilyModel]":
    """Tells without importing JAX."""
    return hasattr(model, "layout")


def check_points(
    systems: Sequence[Hamiltonian], settings: FinetuneSettings, model: "FamilyModel"
) -> None:
    """Refuse a system that the model was not trained for, and what it cannot answer."""
    check_family(settings)
    if settings.along is not None:
        raise HzlibError("A family's rows have their own susceptibility, so leave out `along`.")
    for system in systems:
        model.layout.sweep.place_of(system.in_sector(settings.sz))


def from_family(
    system: Hamiltonian,
    settings: FinetuneSettings,
    model: "FamilyModel",
    seed: int,
    checkpoints: Checkpoints | None,
    alone: Callable[..., AnyState],
) -> AnyState:
    """With `max_sweeps` = 0, the model's own state.

    Where a few plain sweeps get below that, the model has missed the ground state, and
    alone(system, settings, seed=) solves the point without it.
    """
    check_points([system], settings, model)
    earlier = checkpoints.load(settings) if checkpoints and settings.max_sweeps is None else None
    if isinstance(earlier, ProjectedState) and earlier.plain.method == METHOD:
        return _refined(system, settings, model, earlier, seed, checkpoints)
    if (state := _own_state(system, model, seed)) is None:
        own = settings.model_copy(update={"max_sweeps": settings.max_sweeps or None})
        solved = alone(system, own, seed=seed)
        return dataclasses.replace(solved, warnings=(*solved.warnings, _MISSED))
    if settings.max_sweeps == 0:
        return state
    return _refined(system, settings, model, state, seed, checkpoints)


def _own_state(system: Hamiltonian, model: "FamilyModel", seed: int) -> State | None:
    from hzlib.family.points import measured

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


def _refined(
    system: Hamiltonian,
    settings: FinetuneSettings,
    model: "FamilyModel",
    state: State,
    seed: int,
    checkpoints: Checkpoints | None,
) -> State:
    from hzlib.vmc.attempt import attempt
    from hzlib.vmc.group import Symmetries

    begun, layout = state.projection, model.layout
    spent = state.seconds if len(begun.history) else 0.0
    if begun.estimate and (state.converged or spent >= 0.95 * settings.seconds):
        return state

    def save(state: State) -> None:
        if checkpoints is not None:
            checkpoints.save(settings, state)

    group = begun.sector.permutations[~begun.sector.flips]
    given = system, settings, Symmetries(layout.in_frame(system), layout.rotation, group)
    clock = Clock.start(settings.seconds, spent)
    found = attempt(*given, state.plain, begun=begun, gain=0, clock=clock, seed=seed, save=save)
    old, new = begun.estimate, found and found.projection.estimate
    # A few noisy steps can undo what the whole family has learnt.
    if not (found and new) or (old and new.mean - new.error > old.mean + old.error):
        note = "Refining got no lower than the family's model, which is kept; raise `seconds`."
        return dataclasses.replace(state, warnings=(*state.warnings, note))
    return found
