"""hzlib clean."""

from pathlib import Path
from typing import Annotated

import typer

from hzlib.cli.common import printable


def clean(
    outdir: Annotated[
        Path, typer.Argument(metavar="DIR", help="A campaign's outdir.", show_default=False)
    ],
) -> None:
    """Delete the runs and states that --forcerun has set aside."""
    from hzlib.campaign import upkeep

    freed = upkeep.clean(outdir)
    for folder, size in freed.items():
        print(f"Deleted {printable(str(folder))} ({size / 1e6:.1f} MB)")
    if not freed:
        print("Nothing has been set aside there.")
