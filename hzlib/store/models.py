"""The model file: a line of JSON that records the architecture, then Equinox's arrays."""

import hashlib
import io
import json
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from pydantic import ValidationError

from hzlib.config.training import ModelSettings
from hzlib.errors import HzlibError
from hzlib.model.compilation import compiled
from hzlib.model.network import Network
from hzlib.store.atomic import written_aside

_FORMAT = "hzlib-model"
_VERSION = 1
_LONGEST_HEADER = 1 << 16


def save_model(network: Network, path: Path) -> None:
    """Write the network in float32. Equal weights give equal bytes."""
    arrays = io.BytesIO()
    eqx.tree_serialise_leaves(arrays, jax.tree.map(lambda x: np.asarray(x, np.float32), network))
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "architecture": network.settings.model_dump(),
        "sha256": hashlib.sha256(arrays.getvalue()).hexdigest(),
    }
    with written_aside(path) as aside:
        aside.write_bytes(json.dumps(header).encode() + b"\n" + arrays.getvalue())


def load_model(path: Path) -> Network:
    """Read a network; it needs no template. A checkpoint's folder stands for its model."""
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
            arrays = file.read()
    except OSError as error:
        raise HzlibError(f"{path}: cannot read the model ({error.strerror}). {remedy}") from error
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise HzlibError(f"{path}: this is not an hzlib model. {remedy}") from error
    if hashlib.sha256(arrays).hexdigest() != checksum:
        raise HzlibError(f"{path}: the weights fail their checksum. Copy or train the model again.")
    template = jax.eval_shape(lambda: Network(settings, key=jax.random.key(0)))
    try:
        return eqx.tree_deserialise_leaves(io.BytesIO(arrays), template)
    except (RuntimeError, ValueError, EOFError) as error:
        raise HzlibError(f"{path}: the weights do not fit the architecture. {remedy}") from error


def starting_model(settings: ModelSettings, init: str, seed: int) -> Network:
    """The network that `train.init` asks for: random weights, or those of a model file."""
    if init == "random":
        return _random_network(settings, jax.random.key(seed))
    if init == "pretrained":
        raise HzlibError(
            "train.init: this version of hzlib ships no pretrained model. "
            "Use random, or the path of a model.eqx."
        )
    network = load_model(Path(init))
    changed = [
        f"model.{name} is {value} there but {getattr(settings, name)} here"
        for name, value in network.settings
        if value != getattr(settings, name)
    ]
    if changed:
        raise HzlibError(
            f"train.init: {init} has another architecture: {'; '.join(changed)}. "
            "Set those keys to the file's values."
        )
    return network


# One compilation, in place of one for each layer's shape.
@compiled("settings", seldom=True)
def _random_network(settings: ModelSettings, key: PRNGKeyArray) -> Network:
    return Network(settings, key=key)
