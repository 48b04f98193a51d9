"""Sharded L-BFGS against dense BFGS matrices."""

import re

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from hzlib.errors import HzlibError
from tests.optim.problem import DEVICE_COUNTS, draw, flat, start

STIFFNESS = np.linspace(1, 30, 157)
UNRAVEL = ravel_pytree(draw(0))[1]


def bowl(x):
    """Convex but not quadratic, with its minimum 0 at the origin."""
    return STIFFNESS @ x**2 / 2 + (x**4).sum(), STIFFNESS * x + 4 * x**3


def objective(parameters):
    value, gradient = bowl(flat(parameters))
    return value, jax.tree.map(np.asarray, UNRAVEL(gradient.astype(np.float32)))


def descend(optimizer, parameters, state, steps, objective=objective):
    path = [flat(parameters)]
    for _ in range(steps):
        loss, gradient = objective(parameters)
        parameters, state, ok = optimizer.update(
            parameters, state, gradient, loss=loss, objective=objective
        )
        assert ok
        path.append(flat(parameters))
    return np.array(path), parameters, state


@pytest.mark.slow
def test_any_number_of_devices_follows_dense_bfgs_under_wolfes_conditions():
    paths = [descend(*start(n, name="lbfgs", history=3), 7)[0] for n in DEVICE_COUNTS]
    for path in paths[1:]:
        np.testing.assert_allclose(path, paths[0], atol=2e-5)

    values, gradients = map(np.array, zip(*map(bowl, paths[0]), strict=True))
    moves, changes = np.diff(paths[0], axis=0), np.diff(gradients, axis=0)
    for k, move in enumerate(moves):
        inverse = np.eye(157)
        if k:
            inverse *= moves[k - 1] @ changes[k - 1] / (changes[k - 1] @ changes[k - 1])
        for s, y in list(zip(moves[:k], changes[:k], strict=True))[-3:]:
            shear = np.eye(157) - np.outer(y, s) / (s @ y)
            inverse = shear.T @ inverse @ shear + np.outer(s, s) / (s @ y)
        direction = -inverse @ gradients[k]
        np.testing.assert_allclose(
            move / np.linalg.norm(move), direction / np.linalg.norm(direction), atol=1e-5
        )
        assert values[k + 1] <= values[k] + 1e-4 * gradients[k] @ move
        assert abs(gradients[k + 1] @ move) <= 0.9 * abs(gradients[k] @ move)


def test_it_finds_the_minimum_although_long_steps_are_not_finite():
    def fenced(parameters):
        value, gradient = objective(parameters)
        return (value if np.linalg.norm(flat(parameters)) < 0.2 else np.nan), gradient

    near = jax.tree.map(lambda leaf: leaf / 100, draw(0))
    path, *_ = descend(*start(2, near, name="lbfgs"), 30, fenced)
    assert bowl(path[-1])[0] < 1e-7 * bowl(path[0])[0]


def test_a_failed_search_changes_no_state():
    optimizer, parameters, state = start(3, name="lbfgs")
    _, parameters, state = descend(optimizer, parameters, state, 2)
    loss, gradient = objective(parameters)
    for value in np.nan, loss + 1:
        update = optimizer.update(
            parameters, state, gradient, loss=loss, objective=lambda _, v=value: (v, gradient)
        )
        assert not update.ok
        np.testing.assert_array_equal(flat(update[:2]), flat((parameters, state)))
    with pytest.raises(HzlibError, match="fixed objective"):
        optimizer.update(parameters, state, gradient, loss=loss)


def crossing(function, *arguments):
    """The shape of everything that a collective of the compiled function delivers."""
    text = function.lower(*arguments).compile().as_text()
    kinds = "all-reduce|all-gather|all-to-all|reduce-scatter|collective-[a-z]+"
    results = re.findall(rf"= (.*?) (?:{kinds})(?:-start)?\(", text)
    return [shape for result in results for shape in re.findall(r"\[(.*?)\]", result)]


@pytest.mark.slow
@pytest.mark.parametrize("devices", [3, 8])
def test_only_scalars_cross_devices_in_the_compiled_update(devices):
    optimizer, parameters, state = start(devices, name="lbfgs")
    _, _, state = descend(optimizer, parameters, state, 2)
    rule, vector = optimizer.rule, state.buffers.position
    assert set(crossing(rule.direction, state.buffers, vector, False)) == {""}
    assert set(crossing(rule.slope, vector, vector)) == {""}
    assert crossing(rule.advance, vector, vector, 0.5) == []
    # The check can see a vector cross: the objective's own gather is one.
    assert set(crossing(rule.arrays, vector)) - {""}
    for leaf in jax.tree.leaves(state):
        if leaf.size > 10:
            assert leaf.addressable_shards[0].data.size == leaf.size // devices
