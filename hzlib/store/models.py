"""The model file: a line of JSON with the architecture, then the network as Equinox writes it."""

import hashlib
import io
import json
from pathlib import Path

import equinox as eqx
import jax
import numpy as np

from hzlib.config.training import ModelSettings
from hzlib.errors import HzlibError
from hzlib.model.network import Network
from hzlib.model.weights import FORMAT, PRETRAINED, VERSION, read_model_file
from hzlib.store.atomic import written_aside


def save_model(network: Network, path: Path) -> None:
    """Write the network in float32. Equal weights give equal bytes."""
    leaves = io.BytesIO()
    single = jax.tree.map(lambda array: np.asarray(array, np.float32, order="C"), network)
    eqx.tree_serialise_leaves(leaves, single)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "architecture": network.settings.model_dump(),
        "sha256": hashlib.sha256(leaves.getvalue()).hexdigest(),
    }
    with written_aside(path) as aside:
        aside.write_bytes(json.dumps(header).encode() + b"\n" + leaves.getvalue())


def load_model(path: Path) -> Network:
    """Read a network into NumPy's arrays. A checkpoint's folder stands for its model."""
    file = read_model_file(path)
    like = starting_model(file.settings, "random", 0)
    if [leaf.shape for leaf in jax.tree.leaves(like)] != [array.shape for array in file.arrays]:
        raise file.misfit()
    return eqx.tree_deserialise_leaves(io.BytesIO(file.leaves), like)


def starting_model(settings: ModelSettings, init: str, seed: int) -> Network:
    """The network that `train.init` asks for: random weights, the shipped ones, or a file's."""
    if init == "random":
        return Network(settings.width, settings.layers, rng=np.random.default_rng(seed))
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
