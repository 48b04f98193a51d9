"""hzlib solve."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from pydantic import ValidationError

from hzlib.cli.common import (
    AsJson,
    Inputs,
    States,
    Sz,
    print_rows,
    read_inputs,
    warn,
    with_read_options,
)
from hzlib.config.base import Section
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError

if TYPE_CHECKING:
    from hzlib.store.results import Result

Settings = TypeVar("Settings", bound=Section)
_DEFAULT = FinetuneSettings()
_ARRAYS = ("spin", "correlations", "spin_error", "correlations_error")
# Left out of the table: on standard error already, or of interest to scripts only.
_NOT_IN_TABLE = ("warnings", "method", "category", "sweep", "ensemble", *_ARRAYS)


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
    method: Annotated[str, _option("M", "sweep, lbfgs or vmc.")] = _DEFAULT.method,
    states: States = None,
    sz: Sz = None,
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
        Path | None, _option("CHECKPOINT", "A model to use in place of the shipped one.")
    ] = None,
    zero_shot: Annotated[
        bool, typer.Option("--zero-shot", help="The model's tree with no refinement.")
    ] = False,
    samples: Annotated[int, _option("N", "Add the sampled columns, from N samples.")] = 0,
    observables: Annotated[
        bool, typer.Option("--observables", help="Add spin and correlations (see --json, --out).")
    ] = False,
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
    refinement = _settings(
        FinetuneSettings,
        seconds=seconds,
        max_bond=max_bond,
        max_sweeps=0 if zero_shot else max_sweeps,
        method=method,
        states=states or 1,
        sz=sz,
        along=along,
        symmetry=symmetry,
        sector=sector,
        momentum=momentum,
    )
    sites = () if renyi2 is None else _sites(renyi2)
    evaluation = _settings(EvaluateSettings, samples=samples, observables=observables, renyi2=sites)
    systems = read_inputs(inputs, options, sz)

    from hzlib import devices
    from hzlib.progress import start_logging
    from hzlib.solver.solve import Request, solve_all
    from hzlib.store.models import load_model

    devices.configure()
    start_logging(None)
    request = Request(refinement, evaluation, model=load_model(model) if model else None)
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
            for warning in result.row["warnings"]:
                if warning not in (*system.warnings, error):
                    warn(f"warning: {system.tag}: {warning}")
            row = _row(result, states)
            error_bar = {"energy_error": row.get("energy_error") or None}
            yield row if as_json else row | dict.fromkeys(_NOT_IN_TABLE) | error_bar

    print_rows(rows(), as_json)
    if folder is not None:
        folder.finish({"finetune": refinement.model_dump(), "evaluate": evaluation.model_dump()})
    if failures:
        raise HzlibError("\n".join(dict.fromkeys(failures)))


def _settings(section: type[Settings], **values: Any) -> Settings:
    try:
        return section(**values)
    except ValidationError as error:
        first = error.errors()[0]
        flag = str(first["loc"][0]).replace("_", "-")
        raise HzlibError(f"--{flag}: {first['msg'].removeprefix('Value error, ')}.") from None


def _sites(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(site) for site in text.split(","))
    except ValueError:
        raise HzlibError(f"--renyi2: {text!r} is not a list of sites. Write it as 0,1,2.") from None


def _row(result: "Result", states: int | None) -> dict[str, Any]:
    row = result.row | {"warnings": "; ".join(result.row["warnings"])}
    if states and "energy" in row and not row.get("energies"):
        row["energies"] = [row["energy"]]
    return row | {name: result.arrays[name] for name in _ARRAYS if name in result.arrays}
