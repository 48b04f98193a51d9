"""hzlib exact."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from hzlib.cli.common import (
    AsJson,
    Basis,
    Inputs,
    Measure,
    Observables,
    Snapshots,
    States,
    Sz,
    TotalSpin,
    print_rows,
    read_inputs,
    settings_of,
    shown_row,
    with_read_options,
)
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import ExactSettings
from hzlib.config.systems import ReadOptions

# Columns of `solve` that say nothing about an exact state.
_NOT_IN_TABLE = ("converged", "bond_dimension", "conserved")


@with_read_options
def exact(
    inputs: Inputs,
    *,
    options: ReadOptions,
    as_json: AsJson = False,
    states: States = None,
    sz: Sz = None,
    total_spin: TotalSpin = None,
    momentum: Annotated[
        str | None, typer.Option(metavar="1,1/3", help="Keep to this momentum, in units of π.")
    ] = None,
    observables: Observables = False,
    measure: Measure = None,
    snapshots: Snapshots = 0,
    basis: Basis = "z",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Add the rows to a report; keep the states.")
    ] = None,
) -> None:
    """Diagonalise exactly: 24 spins 1/2, 26 if S_z is conserved, about 32 with translations."""
    sector = {"sz": sz, "total_spin": total_spin, "momentum": momentum}
    settings = settings_of(ExactSettings, states=states or 1, **sector)
    evaluation = settings_of(
        EvaluateSettings,
        samples=0,
        observables=observables,
        measure=measure,
        snapshots=snapshots,
        basis=basis,
    )
    systems = read_inputs(inputs, options, sz)

    from hzlib import devices
    from hzlib.levels.exact import diagonalisation
    from hzlib.progress import counted, heartbeat, start_logging
    from hzlib.solver.evaluate import check_sites, evaluate

    devices.configure()
    waiting = [diagonalisation(system, settings) for system in systems][::-1]
    for system in systems:
        check_sites(system, evaluation)
    start_logging(None)
    folder = None
    if out is not None:
        from hzlib.cli.out import ExactOut

        folder = ExactOut(out, settings)

    def rows() -> Iterator[dict[str, Any]]:
        for system in systems:
            with heartbeat(system.tag):
                state = waiting.pop()(
                    counted=bool(states or out or evaluation.measures or snapshots)
                )
                result = evaluate(system, state, evaluation, seed=0)
            if system.reference is None:
                result.row.update(reference_energy=None, relative_gap=None)
            if folder is not None:
                folder.add_exact(system, state, result)
            row = shown_row(system, result, states, as_json)
            yield row if as_json else row | dict.fromkeys(_NOT_IN_TABLE)

    print_rows(counted(rows(), "exact", len(systems)), as_json)
    if folder is not None:
        folder.finish({"finetune": settings.model_dump(), "evaluate": evaluation.model_dump()})
