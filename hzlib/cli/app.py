"""The hzlib command."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from hzlib.cli.clean import clean
from hzlib.cli.common import warn
from hzlib.cli.convert import convert
from hzlib.cli.exact import exact
from hzlib.cli.experiments import dynamics, magnetisation, thermal
from hzlib.cli.init import init
from hzlib.cli.inspect import inspect
from hzlib.cli.solve import solve
from hzlib.errors import HzlibError, WriteError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in inspect, exact, solve, magnetisation, thermal, dynamics, convert, init, clean:
    app.command()(command)
app.command("magnetization", hidden=True)(magnetisation)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hzlib {version('hzlib')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Ground states, levels, thermodynamics and spectra of quantum spin systems."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input ends with a message and the exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show σ must not stop the program.
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:
        # The process is ours and draws nothing, but igraph would spend a second on importing this.
        sys.modules.setdefault("matplotlib", None)  # type: ignore[arg-type]
    try:
        try:
            app(arguments, prog_name="hzlib")
        finally:
            sys.stdout.flush()
    except HzlibError as error:
        warn(f"error: {error}")
        sys.exit(2)
    except OSError as error:
        warn(f"error: {WriteError.of(error.filename or 'standard output', error)}")
        # Python would flush what is left of the output, and fail once more.
        sys.stdout = None  # type: ignore[assignment]
        sys.exit(2)
