"""hzlib solve."""

import dataclasses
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
from hzlib.config.refinement import FinetuneSettings
from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError

_DEFAULT = FinetuneSettings()


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@with_read_options
def solve(
    inputs: Inputs,
    *,
    options: ReadOptions,
    seconds: Annotated[
        float, _option("S", "Time for each system; it stops earlier once converged.")
    ] = _DEFAULT.seconds,
    max_bond: Annotated[int | None, _option("X", "Largest bond dimension.")] = None,
    max_sweeps: Annotated[int | None, _option("N", "Most sweeps, or rounds of steps.")] = None,
    tolerance: Annotated[
        float, _option("E", "Relative error of the energy that counts as converged.")
    ] = _DEFAULT.tolerance,
    cutoff: Annotated[
        float, _option("W", "Drop Schmidt states of less weight than this.")
    ] = _DEFAULT.cutoff,
    variance: Annotated[
        bool, typer.Option("--variance", help="Contract the variance at each χ, however dear.")
    ] = False,
    device: Annotated[str, _option("D", "Where sweeps run: auto, cpu or gpu.")] = _DEFAULT.device,
    method: Annotated[str, _option("M", "sweep, lbfgs or vmc.")] = _DEFAULT.method,
    states: States = None,
    sz: Sz = None,
    total_spin: TotalSpin = None,
    symmetry: Annotated[
        bool, typer.Option("--symmetry", help="Sum the tree over the Hamiltonian's symmetries.")
    ] = False,
    momentum: Annotated[
        str | None, _option("1,1/3", "With --symmetry: the lowest state of this momentum, over π.")
    ] = None,
    sector: Annotated[
        int | None, _option("N", "With --symmetry: the lowest state of this sector.")
    ] = None,
    along: Annotated[
        str | None, _option("NAME", "Follow the state along this swept parameter; add fidelities.")
    ] = None,
    model: Annotated[
        Path | None, _option("CHECKPOINT", "A family's model, or one in place of the shipped one.")
    ] = None,
    zero_shot: Annotated[
        bool, typer.Option("--zero-shot", help="The model's tree with no refinement.")
    ] = False,
    samples: Annotated[int, _option("N", "Add the sampled columns, from N samples.")] = 0,
    observables: Observables = False,
    measure: Measure = None,
    snapshots: Snapshots = 0,
    basis: Basis = "z",
    renyi2: Annotated[
        str | None, _option("0,1,2", "Add the Rényi-2 entropy of these sites.")
    ] = None,
    out: Annotated[
        Path | None, _option("DIR", "Add the rows to a report, and keep states to go on from.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find ground states."""
    if model is not None and not model.is_file():
        raise HzlibError(f"--model: {model} is not a file. Give a campaign's train/model.eqx.")
    refinement = settings_of(
        FinetuneSettings,
        seconds=seconds,
        max_bond=max_bond,
        max_sweeps=0 if zero_shot else max_sweeps,
        tolerance=tolerance,
        cutoff=cutoff,
        variance=variance,
        device=device,
        method=method,
        states=states or 1,
        sz=sz,
        total_spin=total_spin,
        along=along,
        symmetry=symmetry,
        sector=sector,
        momentum=momentum,
    )
    sites = () if renyi2 is None else _sites(renyi2)
    evaluation = settings_of(
        EvaluateSettings,
        samples=samples,
        observables=observables,
        renyi2=sites,
        measure=measure,
        snapshots=snapshots,
        basis=basis,
    )
    systems = read_inputs(inputs, options, sz)

    from hzlib import devices
    from hzlib.progress import start_logging
    from hzlib.solver.solve import Request, solve_all
    from hzlib.store.families import read_model

    devices.configure()
    start_logging(None)
    request = Request(refinement, evaluation, model=read_model(model) if model else None)
    folder = None
    if out is not None:
        from hzlib.cli.out import SolveOut

        folder = SolveOut(out, systems, request, model)
        request = dataclasses.replace(request, checkpoints=folder.lineages)
    failures = []

    def rows() -> Iterator[dict[str, Any]]:
        for place, result in enumerate(solve_all(systems, request)):
            system = systems[place]
            if folder is not None:
                folder.add_solved(place, result)
            if error := result.row.get("error"):
                failures.append(error)
            yield shown_row(system, result, states, as_json)

    print_rows(rows(), as_json)
    if folder is not None:
        folder.finish({"finetune": refinement.model_dump(), "evaluate": evaluation.model_dump()})
    if failures:
        raise HzlibError("\n".join(dict.fromkeys(failures)))


def _sites(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(site) for site in text.split(","))
    except ValueError:
        raise HzlibError(f"--renyi2: {text!r} is not a list of sites. Write it as 0,1,2.") from None
