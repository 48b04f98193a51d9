"""What the commands share: options, reading inputs and printing rows. Quick to import."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import ValidationError

from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError

if TYPE_CHECKING:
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
