"""Parameters whose sizes divide by no number of devices, and a way to run an optimiser on them."""

import jax
import numpy as np

from hzlib.config.optimizer import OptimizerSettings
from hzlib.optim.kfac import Factors
from hzlib.optim.layout import Role
from hzlib.optim.optimizer import Optimizer
from hzlib.optim.sharding import device_mesh, placed, replicated

DEVICE_COUNTS = 1, 2, 3, 8
# 157 numbers. `table` is a matrix by rank but not by role.
SHAPES = {
    "tall": {"weight": (7, 5), "bias": (5,)},
    "twin": {"weight": (7, 5), "bias": (5,)},
    "wide": {"weight": (3, 11), "bias": (11,)},
    "head": {"weight": (5, 3), "bias": (3,)},
    "table": (5, 3),
}
LAYERS = "tall", "twin", "wide", "head"
ROLES = {
    layer: {"weight": Role.MATRIX if layer == "head" else Role.HIDDEN, "bias": Role.BIAS}
    for layer in LAYERS
} | {"table": Role.OTHER}


def draw(seed):
    rng = np.random.default_rng(seed)
    return jax.tree.map(
        lambda shape: rng.normal(size=shape).astype(np.float32),
        SHAPES,
        is_leaf=lambda node: isinstance(node, tuple),
    )


def draw_curvature(seed):
    rng = np.random.default_rng(seed)

    def positive(size):
        rows = rng.normal(size=(2 * size, size))
        return (rows.T @ rows / len(rows)).astype(np.float32)

    curvature = {"table": draw(seed)["table"] ** 2}
    for layer in LAYERS:
        inputs, outputs = SHAPES[layer]["weight"]
        factors = Factors(positive(inputs + 1), positive(outputs))
        curvature[layer] = {"weight": factors, "bias": np.float32(0)}
    return curvature


def start(devices, parameters=None, **settings):
    """An optimiser, its parameters and its state, on the first few devices."""
    mesh = device_mesh(jax.devices()[:devices])
    assert mesh.size == devices
    parameters = placed(draw(0) if parameters is None else parameters, replicated(mesh))
    optimizer = Optimizer(OptimizerSettings(**settings), parameters, ROLES, mesh)
    return optimizer, parameters, optimizer.init(parameters)


def run(optimizer, parameters, state, steps):
    """Step k has the gradient draw(k)."""
    for step in steps:
        curvature = draw_curvature(step) if optimizer.settings["name"] == "kfac" else None
        parameters, state, ok = optimizer.update(parameters, state, draw(step), curvature=curvature)
        assert ok
    return parameters, state


def flat(tree):
    return np.concatenate([np.asarray(leaf, np.float64).ravel() for leaf in jax.tree.leaves(tree)])
