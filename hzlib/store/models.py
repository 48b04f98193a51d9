"""The model file: a line of JSON with the architecture, then each array as NumPy saves it."""

import hashlib
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from hzlib.config.training import ModelSettings
from hzlib.errors import HzlibError
from hzlib.model.network import Network
from hzlib.store.atomic import written_aside

PRETRAINED = Path(__file__).parents[1] / "model" / "pretrained.eqx"
"""The weights that config/pretrain.yaml trains."""

_FORMAT = "hzlib-model"
_VERSION = 1
_LONGEST_HEADER = 1 << 16


def save_model(network: Network, path: Path) -> None:
    """Write the network in float32. Equal weights give equal bytes."""
    arrays = io.BytesIO()
    _mapped(lambda array: np.save(arrays, np.asarray(array, np.float32, order="C")), network)
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "architecture": network.settings.model_dump(),
        "sha256": hashlib.sha256(arrays.getvalue()).hexdigest(),
    }
    with written_aside(path) as aside:
        aside.write_bytes(json.dumps(header).encode() + b"\n" + arrays.getvalue())


def load_model(path: Path) -> Network:
    """Read a network into NumPy's arrays. A checkpoint's folder stands for its model."""
    path = Path(path, "model.eqx") if Path(path).is_dir() else Path(path)
    remedy = "Give the train/model.eqx of a campaign."
    try:
        with path.open("rb") as file:
            header = json.loads(file.readline(_LONGEST_HEADER))
            if header["format"] != _FORMAT:
                raise ValueError(header["format"])
            if header["version"] > _VERSION:
                raise HzlibError(
                    f"{path}: model format {header['version']} is newer than this hzlib's "
                    f"({_VERSION}). Upgrade hzlib."
                )
            settings, checksum = ModelSettings(**header["architecture"]), header["sha256"]
            stored = file.read()
    except OSError as error:
        raise HzlibError(f"{path}: cannot read the model ({error.strerror}). {remedy}") from error
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise HzlibError(f"{path}: this is not an hzlib model. {remedy}") from error
    if hashlib.sha256(stored).hexdigest() != checksum:
        raise HzlibError(f"{path}: the weights fail their checksum. Copy or train the model again.")
    arrays, misfit = (
        io.BytesIO(stored),
        f"{path}: the weights do not fit the architecture. {remedy}",
    )

    def read(template: np.ndarray) -> np.ndarray:
        array = np.load(arrays)
        if (array.shape, array.dtype) != (template.shape, template.dtype):
            raise HzlibError(misfit)
        if not np.isfinite(array).all():
            raise HzlibError(
                f"{path}: some weights are not finite. Train the model again with a lower "
                "train.optimizer.learning_rate."
            )
        return array

    try:
        # The template takes as much memory as the weights that it expects.
        if settings.layers * settings.width**2 > len(stored):
            raise HzlibError(misfit)
        network = _mapped(read, Network.random(settings, 0))
    except (ValueError, EOFError) as error:
        raise HzlibError(misfit) from error
    if arrays.read(1):
        raise HzlibError(misfit)
    return network


def starting_model(settings: ModelSettings, init: str, seed: int) -> Network:
    """The network that `train.init` asks for: random weights, the shipped ones, or a file's."""
    if init == "random":
        return Network.random(settings, seed)
    network = load_model(PRETRAINED if init == "pretrained" else Path(init))
    changed = [
        f"model.{name} is {value} there but {getattr(settings, name)} here"
        for name, value in network.settings
        if value != getattr(settings, name)
    ]
    if changed:
        raise HzlibError(
            f"train.init: {init} has another architecture: {'; '.join(changed)}. "
            "Set those keys to its values, or set train.init to random."
        )
    return network


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """`jax.tree.map` for nested tuples, without the second that it takes to import JAX."""
    if not isinstance(tree, tuple):
        return None if tree is None else function(tree)
    children = [_mapped(function, child) for child in tree]
    return type(tree)(*children) if hasattr(tree, "_fields") else tuple(children)
