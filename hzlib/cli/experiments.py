"""hzlib magnetisation, hzlib thermal and hzlib dynamics."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hzlib.cli.common import (
    AsJson,
    Inputs,
    print_rows,
    read_inputs,
    settings_of,
    warn,
    with_read_options,
)
from hzlib.config.base import Section
from hzlib.config.experiments import DynamicsSettings, MagnetisationSettings, ThermalSettings
from hzlib.config.systems import ReadOptions


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


Seconds = Annotated[float, _option("S", "Time for each system; it stops earlier once accurate.")]
Tolerance = Annotated[float, _option("X", "Stop when the errors are this part of the peak.")]
MaxBond = Annotated[int | None, _option("X", "Largest bond dimension, on large systems.")]
Seed = Annotated[
    int, typer.Option(metavar="N", min=0, help="The same seed gives the same results.")
]
Out = Annotated[
    Path | None, _option("DIR", "Also write CSV, HDF5, a page, and work that a rerun goes on from.")
]
_MAGNETISATION, _THERMAL, _DYNAMICS = MagnetisationSettings(), ThermalSettings(), DynamicsSettings()
_NOT_IN_TABLE = ("experiment", "warnings", "category", "sweep", "ensemble", "stepped")


@with_read_options
def magnetisation(
    inputs: Inputs,
    *,
    options: ReadOptions,
    axis: Annotated[str, _option("A", "The field's direction: x, y, z or such as 1,1,1.")] = "z",
    fields: Annotated[
        str | None, _option("0..3..0.1", "Values of h; by default the exact steps, or a sweep.")
    ] = None,
    tesla: Annotated[
        str | None, _option("0..60..1", "Values of B, which acts through the g-tensors.")
    ] = None,
    seconds: Seconds = _MAGNETISATION.seconds,
    max_bond: MaxBond = None,
    seed: Seed = 0,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """The magnetisation against the field, at zero temperature."""
    settings = settings_of(
        MagnetisationSettings,
        axis=axis,
        fields=fields,
        tesla=tesla,
        seconds=seconds,
        max_bond=max_bond,
    )
    _run("magnetisation", inputs, options, settings, seed, out, as_json)


@with_read_options
def thermal(
    inputs: Inputs,
    *,
    options: ReadOptions,
    temperatures: Annotated[
        str | None, _option("0.1,0.2", "A list, or start..stop..step; in K with physical units.")
    ] = None,
    axis: Annotated[str, _option("A", "Of χ: x, y, z, such as 1,1,1, or powder.")] = "z",
    data: Annotated[str | None, _option("FILE", "Measured χ(T) or C(T), to compare with.")] = None,
    fit: Annotated[str | None, _option("J,g", "Fit these parameters to the data.")] = None,
    method: Annotated[str, _option("M", "auto, exact, lanczos or purification.")] = "auto",
    seconds: Seconds = _THERMAL.seconds,
    tolerance: Tolerance = _THERMAL.tolerance,
    samples: Annotated[int | None, _option("N", "Use Lanczos with N random vectors.")] = None,
    max_bond: MaxBond = None,
    seed: Seed = 0,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """The susceptibility, specific heat and entropy against temperature."""
    budgets = {"seconds": seconds, "tolerance": tolerance, "samples": samples, "max_bond": max_bond}
    settings = settings_of(
        ThermalSettings,
        temperatures=temperatures,
        axis=axis,
        data=data,
        fit=fit,
        method=method,
        **budgets,
    )
    _run("thermal", inputs, options, settings, seed, out, as_json, settings.data)


@with_read_options
def dynamics(
    inputs: Inputs,
    *,
    options: ReadOptions,
    q: Annotated[
        list[str] | None, _option("1,1/3", "A wavevector over π, or a path 0,0..1,0; repeat it.")
    ] = None,
    omega: Annotated[str | None, _option("0..3..0.05", "Energies; by default all.")] = None,
    broadening: Annotated[float | None, _option("X", "σ of the Gaussian; by default J/10.")] = None,
    method: Annotated[str, _option("M", "auto, lanczos or tdvp.")] = "auto",
    seconds: Seconds = _DYNAMICS.seconds,
    tolerance: Tolerance = _DYNAMICS.tolerance,
    max_bond: MaxBond = None,
    seed: Seed = 0,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """The dynamical structure factor S(q, ω), at zero temperature."""
    budgets = {"seconds": seconds, "tolerance": tolerance, "max_bond": max_bond}
    settings = settings_of(
        DynamicsSettings, q=q or None, omega=omega, broadening=broadening, method=method, **budgets
    )
    _run("dynamics", inputs, options, settings, seed, out, as_json)


def _run(
    name: str,
    inputs: list[str],
    options: ReadOptions,
    settings: Section,
    seed: int,
    out: Path | None,
    as_json: bool,
    data: str | None = None,
) -> None:
    from hzlib import devices
    from hzlib.api.experiments import measured
    from hzlib.experiments.data import read_data
    from hzlib.progress import start_logging
    from hzlib.store.experiments import table_rows

    systems = read_inputs(inputs, options)
    table = read_data(Path(data).expanduser()) if data else None
    devices.configure()
    start_logging(None)
    for index, result in enumerate(measured(name, systems, settings, seed, out, table)):
        row, system = result.row, systems[index]
        for warning in row["warnings"]:
            if warning not in system.warnings:
                warn(f"warning: {system.tag}: {warning}")
        if as_json:
            print_rows([row | {"warnings": "; ".join(row["warnings"])} | result.arrays], True)
            continue
        print("\n" * bool(index), end="")
        print_rows([row | dict.fromkeys(_NOT_IN_TABLE)], False)
        print()
        print_rows(_for_reading(list(table_rows(result))), False)
    if out is not None:
        warn(f"The results are in {out / name}")


def _for_reading(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Six digits, and no column of errors that are all zero."""
    exact = [name for row in rows[:1] for name in row if name.endswith("_error")]
    exact = [name for name in exact if not any(row[name] for row in rows)]
    return [
        {name: x and float(f"{x:.6g}") for name, x in row.items() if name not in exact}
        for row in rows
    ]
