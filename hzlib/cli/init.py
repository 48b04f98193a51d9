"""hzlib init."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from hzlib.cli.common import printable
from hzlib.stages.project import write_project


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Made if it is not there.", show_default=False)
    ],
) -> None:
    """Write a campaign folder that runs from the installed package."""
    write_project(folder)
    print(f"List your systems in {printable(str(folder / 'config' / 'config.yaml'))}, then run:")
    print(f"  cd {printable(shlex.quote(str(folder)))} && snakemake")
