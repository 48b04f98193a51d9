"""From Hamiltonians to states."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from hzlib.api.arguments import PathLike, expect, path_of, settings_of, whole
from hzlib.api.building import hamiltonian, hamiltonians
from hzlib.api.state import State
from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.model.network import Network
from hzlib.network.state import Tree
from hzlib.solver.finetune import finetune
from hzlib.solver.following import check_along, follow
from hzlib.solver.zero_shot import zero_shot
from hzlib.store.models import load_model

_DEFAULT = FinetuneSettings()


def solve(
    system: Any,
    *,
    seconds: float = _DEFAULT.seconds,
    max_bond: int | None = None,
    max_sweeps: int | None = None,
    method: str = _DEFAULT.method,
    states: int = 1,
    sz: float | None = None,
    symmetry: bool = False,
    momentum: Sequence[float] | None = None,
    sector: int | None = None,
    model: PathLike | None = None,
    start: State | None = None,
    seed: int = 0,
) -> State:
    """The ground state of a Hamiltonian, or of anything that `hamiltonian` takes.

    It stops once converged, or at the first budget that runs out: `seconds`, `max_bond` (the
    largest χ) or `max_sweeps`. `states` asks for that many of the lowest energies, and `sz` for
    one sector of total S_z. The tree of the shipped model, or of `model`, a campaign's
    train/model.eqx, joins the race of tree shapes; with `start`, there is no race and that state
    is refined further.

    `symmetry` sums the tree over the Hamiltonian's symmetries, in the sector that gets lowest, or
    in the one with this `momentum` (in units of π) or this number `sector`.
    """
    budgets = {"seconds": seconds, "max_bond": max_bond, "max_sweeps": max_sweeps}
    projection = {"symmetry": symmetry, "momentum": momentum, "sector": sector}
    settings = settings_of(
        FinetuneSettings, **budgets, **projection, method=method, states=states, sz=sz
    )
    if start is not None:
        expect("start", start, State, "solve")
    system = hamiltonian(system).in_sector(settings.sz)
    refined = finetune(
        system,
        settings,
        seed=whole("seed", seed),
        model=_network(model),
        start=None if start is None else start._refined.tree,
    )
    return State(system, refined)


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

    def solved(row: int, start: Tree | None) -> Tree:
        places[row] = len(states)
        states.append(solve(systems[row], start=states[-1] if start else None, **options))
        return states[-1]._refined.tree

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
    states = zero_shot(systems, settings, _network(model))
    return [State(system, state) for system, state in zip(systems, states, strict=True)]


def _network(model: PathLike | None) -> Network | None:
    return None if model is None else load_model(path_of("model", model))
