"""A trained network in NumPy alone: importing JAX would take longer than a small solve.

A model file is a line of JSON, then each array as `equinox.tree_serialise_leaves` writes it, which
is NumPy's own format.
"""

import hashlib
import io
import json
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import numpy as np
from pydantic import ValidationError

from hzlib.config.training import ModelSettings
from hzlib.errors import HzlibError
from hzlib.model.conditioner import ROUNDS, entanglement_hamiltonian
from hzlib.model.dense import affine
from hzlib.model.trunk import attention, site_features

PRETRAINED = Path(__file__).with_name("pretrained.eqx")
"""The weights that config/pretrain.yaml trains."""

FORMAT, VERSION = "hzlib-model", 1
_LONGEST_HEADER = 1 << 16
_REMEDY = "Give the train/model.eqx of a campaign."


class Weights(Protocol):
    """A `Network` whose arrays are NumPy's, or what `read_weights` makes in its image."""

    @property
    def trunk(self) -> Any: ...

    @property
    def router(self) -> Any: ...

    @property
    def conditioner(self) -> Any: ...


class ModelFile(NamedTuple):
    """A file that has passed its checksum, and whose arrays are all finite."""

    path: Path
    settings: ModelSettings
    leaves: bytes
    arrays: list[np.ndarray]

    def misfit(self) -> HzlibError:
        return HzlibError(f"{self.path}: the weights do not fit the architecture. {_REMEDY}")


class _Part(SimpleNamespace):
    """Stands for a module: the same fields, and the same formula."""

    def __call__(self, *inputs: Any) -> Any:
        return self.formula(self, *inputs)


def read_weights(path: Path) -> Weights:
    """The network in a model file. A checkpoint's folder stands for its model."""
    file = read_model_file(path)
    arrays = iter(file.arrays)
    try:
        weights = _assembled(arrays, file.settings.layers)
    except (StopIteration, ValueError):
        raise file.misfit() from None
    if list(arrays) or len(weights.trunk.embed_site.bias) != file.settings.width:
        raise file.misfit()
    return weights


@cache
def shipped_weights() -> Weights:
    return read_weights(PRETRAINED)


def read_model_file(path: Path) -> ModelFile:
    path = Path(path, "model.eqx") if Path(path).is_dir() else Path(path)
    try:
        with path.open("rb") as stream:
            header = json.loads(stream.readline(_LONGEST_HEADER))
            if header["format"] != FORMAT:
                raise ValueError(header["format"])
            if header["version"] > VERSION:
                raise HzlibError(
                    f"{path}: model format {header['version']} is newer than this hzlib's "
                    f"({VERSION}). Upgrade hzlib."
                )
            settings, checksum = ModelSettings(**header["architecture"]), header["sha256"]
            file = ModelFile(path, settings, stream.read(), [])
    except OSError as error:
        raise HzlibError(f"{path}: cannot read the model ({error.strerror}). {_REMEDY}") from error
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise HzlibError(f"{path}: this is not an hzlib model. {_REMEDY}") from error
    if hashlib.sha256(file.leaves).hexdigest() != checksum:
        raise HzlibError(f"{path}: the weights fail their checksum. Copy or train the model again.")
    leaves = io.BytesIO(file.leaves)
    try:
        while leaves.tell() < len(file.leaves):
            file.arrays.append(np.lib.format.read_array(leaves))
    except ValueError as error:
        raise file.misfit() from error
    too_few = settings.layers * settings.width**2 > len(file.leaves)
    if too_few or any(array.dtype != np.float32 for array in file.arrays):
        raise file.misfit()
    if not all(np.isfinite(array).all() for array in file.arrays):
        raise HzlibError(
            f"{path}: some weights are not finite. Train the model again with a lower "
            "train.optimizer.learning_rate."
        )
    return file


def _assembled(arrays: Iterator[np.ndarray], layers: int) -> Weights:
    """The fields of the modules in network.py, in their order, which is that of the file."""

    def dense() -> _Part:
        weight, bias = next(arrays), next(arrays)
        if weight.ndim != 2 or weight.shape[1:] != bias.shape:
            raise ValueError(weight.shape)
        return _Part(formula=affine, weight=weight, bias=bias, taps=None)

    def part(names: str, formula: Callable[..., Any] | None = None) -> _Part:
        return _Part(formula=formula, **{name: dense() for name in names.split()})

    trunk = part("embed_edge embed_site", site_features)
    trunk.layers = [part("attend bias mix widen narrow", attention) for _ in range(layers)]
    router = part("site_keys edge_keys critic cost pointing following")
    conditioner = part("embed_site embed_boundary", entanglement_hamiltonian)
    conditioner.rounds = [part("send widen narrow") for _ in range(ROUNDS)]
    conditioner.head = dense()
    return SimpleNamespace(trunk=trunk, router=router, conditioner=conditioner)
