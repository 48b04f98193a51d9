"""finetune with a family's model: its state at one point, as it is or optimised further."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.family.sweep import check_family
from hzlib.model.weights import Weights
from hzlib.solver.resuming import Checkpoints
from hzlib.store.states import AnyState
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.state import ProjectedState

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from hzlib.family.model import FamilyModel

Model: TypeAlias = "Weights | FamilyModel"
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
    from hzlib.family.states import METHOD, own_state, refined

    def save(state: AnyState) -> None:
        if checkpoints is not None:
            checkpoints.save(settings, state)

    check_points([system], settings, model)
    earlier = checkpoints.load(settings) if checkpoints and settings.max_sweeps is None else None
    if isinstance(earlier, ProjectedState) and earlier.plain.method == METHOD:
        return refined(system, settings, model, earlier, seed, save)
    if (state := own_state(system, model, seed)) is None:
        own = settings.model_copy(update={"max_sweeps": settings.max_sweeps or None})
        solved = alone(system, own, seed=seed)
        return dataclasses.replace(solved, warnings=(*solved.warnings, _MISSED))
    if settings.max_sweeps == 0:
        return state
    return refined(system, settings, model, state, seed, save)
