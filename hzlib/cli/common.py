"""What the commands share: options, reading inputs and printing rows. Quick to import."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from pydantic import ValidationError

from hzlib.config.base import Section
from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError

if TYPE_CHECKING:
    from hzlib.store.results import Result
    from hzlib.systems.hamiltonian import Hamiltonian

Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...",
        help="Files, globs, or lattice specs such as square:4x4,periodic,j1j2,J2=0.5.",
        show_default=False,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object for each system.")]
Sz = Annotated[
    float | None, typer.Option("--sz", metavar="M", help="Solve in the sector of total S_z = M.")
]
States = Annotated[
    int | None, typer.Option("--states", metavar="K", min=1, help="Add the lowest K energies.")
]
TotalSpin = Annotated[
    str | None,
    typer.Option("--total-spin", metavar="S", help="Keep to the states of total spin S."),
]
Observables = Annotated[
    bool, typer.Option("--observables", help="Add spin and correlations (see --json, --out).")
]
Measure = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Add the means of this file's named operators.")
]
Snapshots = Annotated[
    int, typer.Option(metavar="N", min=0, help="Add N measurements of every site at once.")
]
Basis = Annotated[
    str, typer.Option(metavar="z", help="Their axis: x, y or z, one for each site, or 1,1,1.")
]
Settings = TypeVar("Settings", bound=Section)

# Left out of the table: on standard error already, or of interest to scripts only.
_NOT_IN_TABLE = ("warnings", "method", "category", "sweep", "ensemble")
_LABELS = {"total_spin": "S", "sz": "sz", "parity": "parity", "momentum": "k"}
_DIGITS = {"seconds": 3, "relative_gap": 3, "v_score": 3, "variance": 3, "tau": 3, "r_hat": 4}
_DIGITS |= {"effective_samples": 6}


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's parameter `options` as one flag for each field of ReadOptions."""
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[field.annotation, _flag(name, field.description or "")],
        )
        for name, field in ReadOptions.model_fields.items()
    ]

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        try:
            options = ReadOptions(**{flag.name: arguments.pop(flag.name) for flag in flags})
        except ValidationError as error:
            first = error.errors()[0]
            raise HzlibError(f"--{first['loc'][0]}: {first['msg']}.".replace("_", "-")) from None
        command(**arguments, options=options)

    parameters = inspect.signature(command, eval_str=True).parameters.values()
    shown = [*(parameter for parameter in parameters if parameter.name != "options"), *flags]
    wrapped.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return wrapped


def _flag(name: str, description: str) -> Any:
    sentence = f"{description[:1].upper()}{description[1:]}."
    return typer.Option(f"--{name.replace('_', '-')}", help=sentence, case_sensitive=False)


def read_inputs(
    inputs: Sequence[str], options: ReadOptions, sz: float | None = None
) -> list["Hamiltonian"]:
    """The systems, in the sector `sz` if one is given. Their warnings go to standard error."""
    from hzlib.systems.load import load_systems

    systems = [system.in_sector(sz) for system in load_systems(inputs, options)]
    tags: dict[str, list[str]] = {}
    for system in systems:
        for warning in system.warnings:
            tags.setdefault(warning, []).append(system.tag)
    for warning, (tag, *others) in tags.items():
        warn(f"warning: {tag}{f' and {len(others)} more' if others else ''}: {warning}")
    return systems


def settings_of(section: type[Settings], **values: Any) -> Settings:
    try:
        return section(**values)
    except ValidationError as error:
        first = error.errors()[0]
        flag = str(first["loc"][0]).replace("_", "-")
        raise HzlibError(f"--{flag}: {first['msg'].removeprefix('Value error, ')}.") from None


def shown_row(
    system: "Hamiltonian", result: "Result", states: int | None, as_json: bool
) -> dict[str, Any]:
    """With all its arrays, or cut down for the table. New warnings go to standard error."""
    for warning in result.row["warnings"]:
        if warning not in (*system.warnings, result.row.get("error")):
            warn(f"warning: {system.tag}: {warning}")
    row: dict[str, Any] = result.row | {"warnings": "; ".join(result.row["warnings"])}
    if states and "energy" in row and not row.get("energies"):
        row["energies"] = [row["energy"]]
    if as_json:
        arrays = {name: array for name, array in result.arrays.items() if name not in row}
        # JSON has no complex numbers, so they are [real, imaginary].
        return row | {
            name: array[..., None].view(float) if array.dtype.kind == "c" else array
            for name, array in arrays.items()
        }
    for shot in result.arrays.get("snapshots", ()):
        print(f"{printable(system.tag)}:", *(f"{m:+g}" for m in shot))
    row |= dict.fromkeys(_NOT_IN_TABLE) | {"energy_error": row.get("energy_error") or None}
    row["levels"] = [*filter(None, map(_labels, row.get("levels") or ()))]
    for end in "", "_error":
        row |= {f"<{name}>{end}": mean for name, mean in row.pop(f"expectations{end}", {}).items()}
    return row


def _labels(level: Mapping[str, Any]) -> str:
    """Such as S=1 sz=-1 k=0.5,1."""
    given = {short: level[name] for name, short in _LABELS.items() if name in level}
    return " ".join(f"{short}={_cell(one, 5).replace(' ', ',')}" for short, one in given.items())


def warn(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that none reaches the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def print_rows(
    rows: Iterable[Mapping[str, Any]], as_json: bool, columns: Sequence[str] | None = None
) -> None:
    """JSON lines as the rows arrive, or a table of the columns that are not empty throughout."""
    from hzlib.systems.formats.description import json_ready

    if as_json:
        for row in rows:
            print(json.dumps(json_ready(row)), flush=True)
        return
    table = [json_ready(row) for row in rows]
    shown = []
    for name in columns or dict.fromkeys(name for row in table for name in row):
        cells = [
            _cell(row.get(name), _DIGITS.get(name, 2 if name.endswith("_error") else 12))
            for row in table
        ]
        if any(cells):
            numeric = any(type(row.get(name)) in (int, float) for row in table)
            align = str.rjust if numeric else str.ljust
            cells.insert(0, printable(name))
            width = max(map(len, cells))
            shown.append([align(cell, width) for cell in cells])
    for line in zip(*shown, strict=True):
        print("  ".join(line).rstrip())


def _cell(value: Any, digits: int) -> str:
    if isinstance(value, list):
        separator = "; " if value and isinstance(value[0], str | list) else " "
        return separator.join(_cell(item, digits) for item in value)
    if isinstance(value, float):
        return f"{value + 0.0:.{digits}g}"
    return "" if value is None else printable(str(value))
