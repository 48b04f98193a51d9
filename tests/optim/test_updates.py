"""Each optimiser, on any number of devices, against a reference that knows no sharding."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pydantic
import pytest
from jax.sharding import NamedSharding, PartitionSpec

from hzlib.config.optimizer import ELEMENTWISE, OptimizerSettings
from hzlib.errors import HzlibError
from hzlib.optim.layout import Role
from hzlib.optim.optimizer import Optimizer
from hzlib.optim.rule import learning_rate
from hzlib.optim.sharding import AXIS, bytes_on_devices, device_mesh
from tests.optim.problem import (
    DEVICE_COUNTS,
    LAYERS,
    ROLES,
    draw,
    draw_curvature,
    flat,
    run,
    start,
)

STEPS = range(1, 6)
SETTINGS = {
    "learning_rate": 0.1,
    "schedule": "inverse",
    "decay_steps": 4,
    "warmup_steps": 0,
    "momentum": 0.8,
    "weight_decay": 0.05,
    "damping": 0.01,
    "norm_constraint": 0.01,
    "curvature_decay": 0.95,
}


def rate(count):
    return 0.1 / (1 + count / 4)


def with_decay(direction):
    return optax.chain(
        direction, optax.add_decayed_weights(0.05), optax.scale_by_learning_rate(rate)
    )


def optax_reference(name):
    transform = {
        "adamw": optax.adamw(rate, 0.8, weight_decay=0.05),
        "adam": optax.adamw(rate, 0.8, weight_decay=0.05),
        "adan": optax.adan(rate, 0.8, weight_decay=0.05),
        "amsgrad": with_decay(optax.amsgrad(-1.0, 0.8)),
        "sgd": with_decay(optax.sgd(-1.0, 0.8)),
        "rmsprop": with_decay(optax.rmsprop(-1.0, centered=True, momentum=0.8)),
    }[name]
    parameters = flat(draw(0)).astype(np.float32)
    state = transform.init(parameters)
    for step in STEPS:
        change, state = transform.update(flat(draw(step)).astype(np.float32), state, parameters)
        parameters = parameters + change
    return parameters


def muon_reference():
    """Newton–Schulz as what it is: a polynomial of the singular values."""
    parameters = draw(0)
    mean, square = (jax.tree.map(np.zeros_like, parameters) for _ in range(2))
    for t in STEPS:
        gradient = draw(t)
        mean = jax.tree.map(lambda m, g: 0.8 * m + 0.2 * g, mean, gradient)
        square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g**2, square, gradient)

        def move(role, x, g, m, v, t=t):
            if role != Role.HIDDEN:
                adam = m / (1 - 0.8**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
                return x - 0.2 * rate(t - 1) * (adam + 0.05 * x)
            ahead = 0.8 * m / (1 - 0.8 ** (t + 1)) + 0.2 * g / (1 - 0.8**t)
            left, values, right = np.linalg.svd(ahead / np.linalg.norm(ahead), full_matrices=False)
            for _ in range(5):
                values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
            gain = max(1, x.shape[1] / x.shape[0]) ** 0.5
            return x - rate(t - 1) * (gain * (left * values) @ right + 0.05 * x)

        parameters = jax.tree.map(move, ROLES, parameters, gradient, mean, square)
    return flat(parameters)


def kfac_reference(constraint):
    """Dense Kronecker products and explicit weighted means, inverted at steps 1, 2, 3 and 5."""
    parameters, velocity = draw(0), jax.tree.map(np.zeros_like, draw(0))
    for t in STEPS:
        gradient, natural = draw(t), {}

        def mean_until(last):
            weights = 0.95 ** np.arange(last)[::-1]
            history = [draw_curvature(step) for step in range(1, last + 1)]
            return jax.tree.map(lambda *x: np.average(x, axis=0, weights=weights), *history)

        for layer in LAYERS:
            a, g = mean_until(3 if t == 4 else t)[layer]["weight"]
            pi = np.sqrt(np.mean(np.diag(a)) / np.mean(np.diag(g)))
            block = np.kron(a + 0.1 * pi * np.eye(len(a)), g + 0.1 / pi * np.eye(len(g)))
            joined = np.vstack([gradient[layer]["weight"], gradient[layer]["bias"]])
            solved = np.linalg.solve(block, joined.ravel()).reshape(joined.shape)
            natural[layer] = {"weight": solved[:-1], "bias": solved[-1]}
        natural["table"] = gradient["table"] / (mean_until(t)["table"] + 0.01)
        size = min(rate(t - 1), np.sqrt(constraint / (flat(natural) @ flat(gradient))))
        velocity = jax.tree.map(lambda v, d, size=size: 0.8 * v - size * d, velocity, natural)
        keep = 1 - 0.05 * rate(t - 1)
        parameters = jax.tree.map(lambda x, v, keep=keep: keep * x + v, parameters, velocity)
    return flat(parameters)


def assert_split_evenly(state, devices):
    held = bytes_on_devices([leaf for leaf in jax.tree.leaves(state) if leaf.dtype == "float32"])
    total = sum(leaf.nbytes for leaf in jax.tree.leaves(state) if leaf.dtype == "float32")
    assert list(held.values()) == [total // devices] * devices


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ELEMENTWISE, "muon", "kfac"])
def test_any_number_of_devices_gives_the_reference_update(name):
    references = {"muon": muon_reference, "kfac": lambda: kfac_reference(0.01)}
    expected = references.get(name, lambda: optax_reference(name))()
    for devices in DEVICE_COUNTS:
        optimizer, parameters, state = start(devices, name=name, **SETTINGS)
        parameters, state = run(optimizer, parameters, state, STEPS)
        np.testing.assert_allclose(flat(parameters), expected, atol=2e-5, rtol=0)
        assert_split_evenly(state, devices)
        assert state.count == len(STEPS)


def test_kfac_takes_the_scheduled_rate_inside_its_norm_constraint():
    started = start(1, name="kfac", **SETTINGS | {"norm_constraint": 1e9})
    np.testing.assert_allclose(flat(run(*started, STEPS)[0]), kfac_reference(1e9), atol=1e-4)


@pytest.mark.parametrize("spec", [PartitionSpec(AXIS), PartitionSpec(None, AXIS)])
def test_muon_gives_a_matrix_split_by_rows_or_columns_the_whole_update(spec):
    mesh = device_mesh(jax.devices()[:3])
    weight, gradient = np.random.default_rng(0).normal(size=(2, 9, 6)).astype(np.float32)
    pieces = jax.device_put([weight, gradient], NamedSharding(mesh, spec))
    optimizer = Optimizer(OptimizerSettings(name="muon", **SETTINGS), weight, Role.HIDDEN, mesh)
    moved = optimizer.update(pieces[0], optimizer.init(pieces[0]), pieces[1]).parameters
    whole = optax.contrib.muon(0.1, beta=0.8, weight_decay=0.05)
    change, _ = whole.update(gradient, whole.init(weight), weight)
    np.testing.assert_allclose(moved, weight + change, atol=1e-5)


def test_a_mask_freezes_a_matrix_and_a_zero_gradient_does_not():
    optimizer, parameters, state = start(3, name="muon", **SETTINGS)
    took_part = jax.tree.map(lambda _: True, parameters)
    parameters, before, _ = optimizer.update(parameters, state, draw(1), took_part=took_part)
    took_part["tall"] = {"weight": False, "bias": False}
    zero = jax.tree.map(np.zeros_like, draw(1))
    moved, after, _ = optimizer.update(parameters, before, zero, took_part=took_part)

    np.testing.assert_array_equal(flat(moved["tall"]), flat(parameters["tall"]))
    assert np.all(flat(moved["twin"]) != flat(parameters["twin"]))
    old, new = before.buffers.matrices["7x5"], after.buffers.matrices["7x5"]
    assert new.count.tolist() == [1, 2]
    np.testing.assert_array_equal(new.mean[0], old.mean[0])
    np.testing.assert_allclose(new.mean[1], 0.8 * old.mean[1], rtol=1e-6)


@pytest.mark.parametrize("name", ["adan", "sgd", "muon", "kfac"])
def test_a_step_that_is_not_finite_changes_no_state(name):
    optimizer, parameters, state = start(3, name=name, **SETTINGS)
    parameters, state = run(optimizer, parameters, state, [1])
    curvature = draw_curvature(2) if name == "kfac" else None
    cases = [(draw(2), np.nan, curvature), (draw(2), 0.0, curvature), (draw(2), 0.0, curvature)]
    cases[1][0]["wide"]["weight"][2, 10] = np.nan
    cases[2][0]["table"][0, 0] = np.inf
    if name == "kfac":
        cases.append((draw(2), 0.0, draw_curvature(2)))
        cases[3][2]["head"]["weight"].outputs[1, 1] = np.nan
    for gradient, loss, curvature in cases:
        update = optimizer.update(parameters, state, gradient, loss=loss, curvature=curvature)
        assert not update.ok
        np.testing.assert_array_equal(flat(update[:2]), flat((parameters, state)))


def test_the_master_copy_keeps_steps_that_bfloat16_would_round_away():
    ones = jax.tree.map(lambda leaf: jnp.ones_like(leaf, jnp.bfloat16), draw(0))
    constant = {"schedule": "inverse", "decay_steps": 10**9, "warmup_steps": 0}
    optimizer, parameters, state = start(
        3, ones, name="sgd", learning_rate=2**-11, momentum=0, **constant
    )
    for _ in range(16):
        parameters, state, _ = optimizer.update(parameters, state, ones)
    assert parameters["table"].dtype == jnp.bfloat16
    np.testing.assert_array_equal(flat(parameters), 1 - 2**-7)
    assert [leaf.shape for leaf in jax.tree.leaves(state.buffers)] == [(159,)]
    assert_split_evenly(state, 3)


def test_the_cosine_rate_warms_up_and_rests_after_its_horizon():
    settings = OptimizerSettings(
        learning_rate=2, schedule="cosine", warmup_steps=4, decay_steps=100
    ).resolved()
    rates = [learning_rate(settings, jnp.int32(count)) for count in (0, 50, 100, 10**6)]
    np.testing.assert_allclose(rates, [0.5, 1.05, 0.1, 0.1], rtol=1e-5)


MATRIX, VECTOR = np.ones((2, 3), np.float32), np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("name", "parameters", "roles", "message"),
    [
        ("muon", [MATRIX], [Role.MATRIX], "no hidden matrix"),
        ("muon", [MATRIX, MATRIX], [Role.HIDDEN, Role.HIDDEN], "selected twice"),
        ("muon", [VECTOR], [Role.HIDDEN], "matrix's role"),
        ("adam", [MATRIX, VECTOR], [Role.HIDDEN], "do not mirror"),
        ("adam", [], [], "no parameters"),
        ("adam", [VECTOR * 1j], [Role.OTHER], "must be real"),
        ("kfac", [MATRIX], [Role.HIDDEN], "one bias of length 3"),
        ("kfac", [VECTOR], [Role.BIAS], "no weight beside"),
    ],
)
def test_a_bad_selection_is_refused(name, parameters, roles, message):
    with pytest.raises(HzlibError, match=message):
        Optimizer(OptimizerSettings(name=name), parameters, roles, device_mesh())


def test_bfloat16_is_refused_without_a_master_copy():
    with pytest.raises(pydantic.ValidationError, match="no float32 master copy"):
        OptimizerSettings(name="muon", parameter_type="bfloat16")
