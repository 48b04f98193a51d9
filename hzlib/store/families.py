"""A family's model file: a line of JSON with its layout, then the tensors as Equinox writes them.

A family that is solved point by point has only the line, with the reason.
"""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hzlib.errors import HzlibError
from hzlib.model.weights import Weights, read_weights
from hzlib.store.atomic import written_aside

if TYPE_CHECKING:
    from hzlib.family.layout import Layout, Unsuited
    from hzlib.family.model import FamilyModel

FORMAT, VERSION = "hzlib-family", 1
START = "family start", 1  # the kind and version of the record that a burn-in leaves
_OPENING = json.dumps({"format": FORMAT})[:-1].encode()


def read_model(path: Path) -> "Weights | FamilyModel":
    """Either kind of model. Only a family's needs JAX."""
    return load_trained(path) if _is_family_file(path) else read_weights(path)


def _is_family_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_OPENING)) == _OPENING
    except OSError:
        return False


def save_family(model: "FamilyModel | Unsuited", path: Path) -> None:
    """Equal models give equal bytes."""
    import equinox as eqx

    leaves = io.BytesIO()
    if isinstance(model, eqx.Module):
        eqx.tree_serialise_leaves(leaves, model)
        shapes, dtype = [one.shape for one in model.tensors], str(model.tensors[0].dtype)
        content = {"shapes": shapes, "dtype": dtype, "layout": _record(model.layout)}
    else:
        content = {"unsuited": list(model)}
    checksum = _checksum(content, leaves.getvalue())
    header = {"format": FORMAT, "version": VERSION, "sha256": checksum, "content": content}
    with written_aside(path) as aside:
        aside.write_bytes(json.dumps(header).encode() + b"\n" + leaves.getvalue())


def load_family(path: Path) -> "FamilyModel | Unsuited":
    """The tensors are NumPy's."""
    from hzlib.family.layout import Unsuited

    remedy = "Copy or train the model again."
    try:
        line, _, leaves = path.read_bytes().partition(b"\n")
        header = json.loads(line)
        if header["version"] > VERSION:
            raise HzlibError(
                f"{path}: family format {header['version']} is newer than this hzlib's "
                f"({VERSION}). Upgrade hzlib."
            )
        content, checksum = header["content"], header["sha256"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise HzlibError(f"{path}: cannot read the family's model ({error}). {remedy}") from None
    if _checksum(content, leaves) != checksum:
        raise HzlibError(f"{path}: the family's model fails its checksum. {remedy}")
    if "unsuited" in content:
        return Unsuited(*content["unsuited"])
    import equinox as eqx

    from hzlib.family.model import FamilyModel

    tensors = tuple(np.zeros(shape, content["dtype"]) for shape in content["shapes"])
    like = FamilyModel.of_trees(tensors, _layout(content["layout"]))
    return eqx.tree_deserialise_leaves(io.BytesIO(leaves), like)


def load_trained(path: Path) -> "FamilyModel":
    """Refuses a family that has no model."""
    model = load_family(path)
    if isinstance(model, tuple):
        raise HzlibError(f"{path} holds no model. {model} Leave the model out.")
    return model


def _checksum(content: Mapping[str, Any], leaves: bytes) -> str:
    return hashlib.sha256(json.dumps(content).encode() + leaves).hexdigest()


def _record(layout: "Layout") -> dict[str, Any]:
    from hzlib.systems.formats.native import to_native

    sweep = layout.sweep
    branches = [
        {
            "permutations": sector.permutations.tolist(),
            "flips": sector.flips.tolist(),
            "characters": [sector.characters.real.tolist(), sector.characters.imag.tolist()],
            "numbers": sector.numbers,
            "ranges": ranges,
            "counts": counts,
        }
        for sector, ranges, counts in layout.branches
    ]
    return {
        "sweep": [sweep.tag, sweep.names, sweep.ranges, list(map(to_native, sweep.corners))],
        "rotation": layout.rotation.tolist(),
        "shape": layout.shape,
        "branches": branches,
        "site_permutations": layout.site_permutations,
        "samples": layout.samples,
    }


def _layout(record: Mapping[str, Any]) -> "Layout":
    from hzlib.family.layout import Branch, Layout
    from hzlib.family.sweep import Sweep
    from hzlib.systems.formats.native import from_native
    from hzlib.vmc.state import Sector

    def branch(own: Mapping[str, Any]) -> Branch:
        real, imaginary = np.array(own["characters"], float)
        characters = real + 1j * imaginary if imaginary.any() else real
        group = np.array(own["permutations"]), np.array(own["flips"]), characters
        return Branch(Sector(*group, *own["numbers"]), _rows(own["ranges"]), tuple(own["counts"]))

    (tag, names, ranges, corners), (blocks, children) = record["sweep"], record["shape"]
    return Layout(
        Sweep(tag, tuple(names), _rows(ranges), tuple(map(from_native, corners))),
        np.array(record["rotation"]),
        _rows(blocks),
        _rows(children),
        tuple(map(branch, record["branches"])),
        record["site_permutations"],
        record["samples"],
    )


def _rows(rows: list[list[Any]]) -> tuple[Any, ...]:
    return tuple(map(tuple, rows))
