"""From Hamiltonians to states."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from hzlib.api.arguments import PathLike, expect, path_of, settings_of, whole
from hzlib.api.building import hamiltonian, hamiltonians
from hzlib.api.state import State
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import ExactSettings, FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.levels.exact import diagonalisation
from hzlib.network.block_state import BlockTree
from hzlib.solver.evaluate import check_sites
from hzlib.solver.family import Model, check_points, is_family
from hzlib.solver.finetune import finetune
from hzlib.solver.following import follow
from hzlib.solver.zero_shot import zero_shot
from hzlib.store.families import read_model
from hzlib.systems.lines import check_along

_DEFAULT = FinetuneSettings()


def solve(
    system: Any,
    *,
    seconds: float = _DEFAULT.seconds,
    max_bond: int | None = None,
    max_sweeps: int | None = None,
    tolerance: float = _DEFAULT.tolerance,
    cutoff: float = _DEFAULT.cutoff,
    variance: bool = False,
    device: str = _DEFAULT.device,
    method: str = _DEFAULT.method,
    states: int = 1,
    sz: float | None = None,
    total_spin: float | str | None = None,
    symmetry: bool = False,
    momentum: Sequence[float] | None = None,
    sector: int | None = None,
    observables: bool = False,
    measure: Mapping[str, Any] | PathLike | None = None,
    snapshots: int = 0,
    basis: str | Sequence[float] = "z",
    model: PathLike | None = None,
    start: State | None = None,
    seed: int = 0,
) -> State:
    """The ground state of a Hamiltonian, or of anything that `hamiltonian` takes.

    It stops once converged, or at the first budget that runs out: `seconds`, `max_bond` (the
    largest χ) or `max_sweeps`. `states` asks for that many of the lowest energies, and `sz` or
    `total_spin` for one sector. The tree of the shipped model, or of `model`, a campaign's
    train/model.eqx, joins the race of tree shapes; with `start`, there is no race and that state
    is refined further.

    `tolerance` is the relative error that counts as converged, and `cutoff` the weight under which
    a Schmidt state is dropped. `variance` contracts the variance at each χ even where that is dear.
    `device` is where sweeps run: "auto", "cpu" or "gpu".

    `symmetry` sums the tree over the Hamiltonian's symmetries, in the sector that gets lowest, or
    in the one with this `momentum` (in units of π) or this number `sector`. `observables` and
    `measure` add their columns to the state's `summary()`; `snapshots` and `basis` are what its
    `snapshots()` takes by default.
    """
    budgets = {"seconds": seconds, "max_bond": max_bond, "max_sweeps": max_sweeps}
    projection = {"symmetry": symmetry, "momentum": momentum, "sector": sector}
    levels = {"states": states, "sz": sz, "total_spin": total_spin}
    how = {"tolerance": tolerance, "cutoff": cutoff, "variance": variance, "device": device}
    settings = settings_of(
        FinetuneSettings, **budgets, **projection, **levels, **how, method=method
    )
    asked = {"observables": observables, "measure": measure, "snapshots": snapshots, "basis": basis}
    evaluation = settings_of(EvaluateSettings, samples=0, **asked)
    if start is not None:
        expect("start", start, State, "solve")
    system = hamiltonian(system).in_sector(settings.sz)
    check_sites(system, evaluation)
    refined = finetune(
        system,
        settings,
        seed=whole("seed", seed),
        model=_weights(model),
        start=None if start is None else start._refined.state,
    )
    return State(system, refined, _evaluation=evaluation)


def exact(
    system: Any,
    *,
    states: int = 1,
    sz: float | None = None,
    total_spin: float | str | None = None,
    momentum: Sequence[float] | None = None,
    observables: bool = False,
    measure: Mapping[str, Any] | PathLike | None = None,
    snapshots: int = 0,
    basis: str | Sequence[float] = "z",
) -> State:
    """Like `solve`, by exact diagonalisation in every sector that the quantum numbers allow."""
    sector = {"sz": sz, "total_spin": total_spin, "momentum": momentum}
    settings = settings_of(ExactSettings, states=states, **sector)
    asked = {"observables": observables, "measure": measure, "snapshots": snapshots, "basis": basis}
    evaluation = settings_of(EvaluateSettings, samples=0, **asked)
    system = hamiltonian(system).in_sector(settings.sz)
    check_sites(system, evaluation)
    return State(system, diagonalisation(system, settings)(), _evaluation=evaluation)


def sweep(systems: Any, along: str, **options: Any) -> list[State]:
    """The states of a parameter sweep, each solved from its neighbour in the parameter `along`.

    `systems` is anything that `hamiltonians` takes, and `options` are those of `solve`. Each
    state's `summary()` has the fidelity susceptibility of the step from the next lower value.
    """
    if "start" in options:
        raise HzlibError("start: in a sweep, each point starts from its neighbour. Leave it out.")
    if options.get("symmetry"):
        raise HzlibError("symmetry: projected states have no contracted fidelity. Leave it out.")
    if not isinstance(along, str):
        raise HzlibError('along: give the name of a swept parameter, such as "h".')
    systems = hamiltonians(systems)
    check_along(systems, along)
    states: list[State] = []
    places = {}

    def solved(row: int, start: BlockTree | None) -> BlockTree:
        places[row] = len(states)
        states.append(solve(systems[row], start=states[-1] if start else None, **options))
        return states[-1]._refined.state

    columns = follow(systems, along, solved)
    return [
        dataclasses.replace(states[places[row]], _columns=added)
        for row, added in enumerate(columns)
    ]


def prepare(system: Any, model: PathLike | None = None, *, max_bond: int | None = None) -> State:
    """The state that a model, by default the shipped one, emits for this system, unrefined."""
    return prepare_all([hamiltonian(system)], model, max_bond=max_bond)[0]


def prepare_all(
    systems: Any, model: PathLike | None = None, *, max_bond: int | None = None
) -> list[State]:
    """`prepare` for anything that `hamiltonians` takes. In batches, it is several times faster."""
    settings = settings_of(FinetuneSettings, max_bond=max_bond, max_sweeps=0)
    systems = hamiltonians(systems)
    if is_family(weights := _weights(model)):
        check_points(systems, settings, weights)
        return [State(one, finetune(one, settings, model=weights)) for one in systems]
    states = zero_shot(systems, settings, weights)
    return [State(system, state) for system, state in zip(systems, states, strict=True)]


def _weights(model: PathLike | None) -> "Model | None":
    return None if model is None else read_model(path_of("model", model))
