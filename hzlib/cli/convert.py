"""hzlib convert."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hzlib.cli.common import Inputs, read_inputs, warn, with_read_options
from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError

if TYPE_CHECKING:
    from hzlib.systems.hamiltonian import Hamiltonian

_Out = Annotated[
    Path | None,
    typer.Option(
        "--out", "-o", metavar="FILE", help="A .json, .jsonl or .yaml file; by default, print."
    ),
]


@with_read_options
def convert(inputs: Inputs, *, options: ReadOptions, out: _Out = None) -> None:
    """Write any input in the native format."""
    from hzlib.systems.entries import input_files

    systems = read_inputs(inputs, options)
    if out is None:
        print(_native_text(systems, ".jsonl"), end="")
        return
    if out.exists() and any(out.samefile(path) for path in input_files(inputs)):
        raise HzlibError(f"{out}: this is one of the inputs. Give --out another name.")
    write_native(systems, out)
    warn(f"wrote {len(systems)} system{'s' * (len(systems) > 1)} to {out}")


def write_native(systems: Sequence["Hamiltonian"], path: Path) -> None:
    """Write JSON, JSON Lines or YAML, as the name's ending says."""
    from hzlib.store.atomic import written_aside

    suffix = path.suffix.lower()
    if suffix not in (".json", ".jsonl", ".yaml", ".yml"):
        raise HzlibError(f"{path}: the name must end in .json, .jsonl or .yaml. Rename it.")
    try:
        with written_aside(path) as aside:
            aside.write_text(_native_text(systems, suffix), encoding="utf-8")
    except OSError as error:
        raise HzlibError(f"{path}: cannot be written ({error.strerror}). Check the path.") from None


def _native_text(systems: Sequence["Hamiltonian"], suffix: str) -> str:
    from hzlib.systems.formats.native import to_native
    from hzlib.systems.formats.yaml_documents import yaml_text

    documents = [to_native(system) for system in systems]
    if suffix == ".jsonl":
        return "".join(json.dumps(document) + "\n" for document in documents)
    whole = documents[0] if len(documents) == 1 else {"systems": documents}
    return json.dumps(whole) + "\n" if suffix == ".json" else yaml_text(whole)
