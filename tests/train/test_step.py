import dataclasses

import jax
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from hzlib.config.optimizer import OptimizerSettings
from hzlib.model.emit import model_states
from hzlib.optim.optimizer import Optimizer
from hzlib.optim.sharding import device_mesh, placed, replicated
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.train.batch import prepared
from hzlib.train.estimators import advantages, clipped
from hzlib.train.loop import training_steps
from hzlib.train.roles import parameter_roles
from hzlib.train.state import TrainState
from hzlib.train.step import Stepper
from hzlib.train.trees import drawn_routes
from hzlib.train.walkers import fetched, parked
from tests.dense import (
    HALF_PAULI,
    dense_energy,
    dense_matrix,
    operator,
    random_system,
)
from tests.train.tiny import BOND, ROUTER, SAMPLER, draw_of, tiny_network

SYSTEM = random_system(4, np.random.default_rng(0), density=1)


def stepper(estimator, **changes):
    settings = {"router": ROUTER, "sampler": SAMPLER, "estimator": estimator, "seed": 0}
    settings["bond_dimension"] = BOND
    return Stepper(**settings | changes)


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def test_the_exact_gradient_is_the_slope_of_the_logged_energy():
    network, step = (
        tiny_network(),
        stepper("exact", router=ROUTER.model_copy(update={"loss_weight": 0})),
    )
    draws = [draw_of(random_system(3, np.random.default_rng(1), density=1)), draw_of(SYSTEM)]
    gradient = step(network, draws, [None, None], 0).gradient
    weights, rebuilt = ravel_pytree(network)
    direction = flat(gradient) / np.linalg.norm(flat(gradient))

    def loss(distance):
        rows = step(rebuilt(weights + distance * direction), draws, [None, None], 0).rows
        return np.mean(
            [
                row["energy"] / (draw.system.scale * draw.system.n_sites)
                for row, draw in zip(rows, draws, strict=True)
            ]
        )

    slope = (loss(0.003) - loss(-0.003)) / 0.006
    assert slope == pytest.approx(np.linalg.norm(flat(gradient)), rel=0.02)


@pytest.mark.slow
def test_sampled_energies_and_gradients_average_to_the_exact_ones():
    network, draw, walkers = tiny_network(), draw_of(SYSTEM), None
    gaps, gradients = [], {"vmc": [], "exact": []}
    for step in range(150):
        sampled = stepper("vmc")(network, [draw], [walkers], step)
        exact = stepper("exact")(network, [draw], [None], step)
        walkers = sampled.walkers[0]
        gaps.append(sampled.rows[0]["energy"] - exact.rows[0]["energy"])
        gradients["vmc"].append(flat(sampled.gradient.conditioner))
        gradients["exact"].append(flat(exact.gradient.conditioner))
    assert abs(np.mean(gaps)) < 4 * np.std(gaps) / np.sqrt(len(gaps))
    sampled, exact = (np.mean(gradients[name], axis=0) for name in ("vmc", "exact"))
    assert np.linalg.norm(sampled - exact) < 0.2 * np.linalg.norm(exact)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["exact", "vmc"])
def test_training_moves_the_router_to_the_better_kind_of_route(estimator):
    # Two singlets are the ground state, and at χ = 2 only a tree that pairs their sites holds it.
    # The stronger bonds between them lure the untrained router into the other pairings.
    pairs = [(0, 1), (2, 3), (0, 2), (0, 3), (1, 2), (1, 3)]
    exchange = np.multiply.outer([1, 1, -1.4, -1.4, -1.4, -1.4], np.eye(3))
    draw = draw_of(Hamiltonian(4, pairs, exchange, np.zeros((4, 3))))

    def chance_of_pairing_the_singlets(network):
        draws = (drawn_routes(network, prepared(draw), router, rng) for _ in range(60))
        return np.mean([beam.routes[0, 0] // 2 == beam.routes[0, 1] // 2 for beam in draws])

    # The guides have those pairings too, and a warm router leaves them sooner.
    rng, router = np.random.default_rng(0), ROUTER.model_copy(update={"temperature": 3.0})
    optimizer, network, walkers = optax.adam(0.02), tiny_network(), [None]

    @jax.jit
    def updated(network, gradient, state):
        change, state = optimizer.update(gradient, state)
        return optax.apply_updates(network, change), state

    assert chance_of_pairing_the_singlets(network) < 1 / 3
    state = optimizer.init(network)
    for step in range(80):
        outcome = stepper(estimator, router=router)(network, [draw], walkers, step)
        (network, state), walkers = updated(network, outcome.gradient, state), outcome.walkers
    network = jax.device_get(network)
    assert chance_of_pairing_the_singlets(network) > 0.9
    likeliest = drawn_routes(network, prepared(draw), router, rng).routes[-1]
    assert likeliest[0] // 2 == likeliest[1] // 2
    assert dense_energy(draw.system, model_states(network, [draw.system], BOND)[0].tree) < -1.4


@pytest.mark.slow
def test_the_gradient_does_not_depend_on_the_number_of_devices():
    rng = np.random.default_rng(2)
    draws = [draw_of(random_system(n, rng), rng) for n in (3, 4, 4)]
    alone = stepper("vmc")(tiny_network(), draws, [None] * 3, 5)
    # Eight devices take two systems at once, with ten trees: both need padding.
    mesh = device_mesh(jax.devices()[:8])
    shared = stepper("vmc", mesh=mesh)(
        placed(tiny_network(), replicated(mesh)), draws, [None] * 3, 5
    )
    np.testing.assert_allclose(flat(shared.gradient), flat(alone.gradient), atol=2e-5)
    np.testing.assert_allclose(flat(shared.walkers), flat(alone.walkers), atol=1e-3)
    assert [row["energy"] for row in shared.rows] == pytest.approx(
        [row["energy"] for row in alone.rows], abs=1e-3
    )


@pytest.mark.slow
def test_a_step_waits_for_the_devices_a_fixed_number_of_times(monkeypatch):
    """For the router's weights, the walkers, the metrics, and whether the update was finite."""
    mesh, rng = device_mesh(jax.devices()[:8]), np.random.default_rng(2)
    network = placed(tiny_network(), replicated(mesh))
    optimizer = Optimizer(OptimizerSettings(name="sgd"), network, parameter_roles(network), mesh)
    step = stepper("vmc", mesh=mesh)
    draws = [draw_of(random_system(4, rng), rng) for _ in range(2)]
    walkers = step(network, draws, [None] * 2, 0).walkers
    state = TrainState(0, network, optimizer.init(network))
    reports = training_steps(state, step, optimizer, lambda _: (draws, walkers))
    next(reports)

    # An array on several devices reaches the host only through `_value`, even on a CPU.
    kind, fetch, waits = type(state.optimizer.count), jax.device_get, []
    value = kind._value

    def together(tree):
        before = len(waits)
        fetched = fetch(tree)
        waits[before:] = ["together"]
        return fetched

    monkeypatch.setattr(kind, "_value", property(lambda x: waits.append("one") or value.fget(x)))
    monkeypatch.setattr(jax, "device_get", together)
    next(reports)
    assert waits == ["together"] * 3 + ["one"]


@pytest.mark.slow
def test_nothing_compiles_once_a_padded_size_has_been_seen(caplog):
    rng, network, step = np.random.default_rng(3), tiny_network(), stepper("vmc")
    step(network, [draw_of(SYSTEM)], [None], 0)
    with jax.log_compiles():
        for number, n_sites in enumerate([2, 3, 4]):
            draw = draw_of(random_system(n_sites, rng), rng)
            step(network, [draw], step(network, [draw], [None], number).walkers, number + 1)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
    assert "Compiling" in caplog.text


@pytest.mark.slow
def test_parked_walkers_sample_the_state_in_the_pools_own_labels_and_frame():
    rng, network = np.random.default_rng(4), tiny_network()
    system = dataclasses.replace(random_system(3, rng), field=4 * rng.normal(size=(3, 3)))
    ground = np.linalg.eigh(dense_matrix(system))[1][:, 0]
    spins = [
        [np.vdot(ground, operator(3, {site: spin}) @ ground).real for spin in HALF_PAULI]
        for site in range(3)
    ]
    walkers, measured = None, []
    for step in range(20):
        (walkers,) = stepper("vmc")(network, [draw_of(system, rng)], [walkers], step).walkers
        spinors = walkers["quaternions"][:, -1].reshape(-1, 3, 4).view(np.complex64)
        # Under |⟨z|Ψ⟩|², the mean of ⟨z|S|z⟩ is ⟨S⟩ / 3.
        measured.append(3 * np.einsum("wis,ast,wit->wia", spinors.conj(), HALF_PAULI, spinors).real)
    np.testing.assert_allclose(np.mean(measured, axis=(0, 1)), spins, atol=0.1)

    later = prepared(draw_of(system, rng))
    np.testing.assert_allclose(
        flat(parked(fetched(walkers, later), later)), flat(walkers), atol=1e-6
    )


def test_clipping_and_advantages_follow_their_formulas():
    values = np.array([0.0] * 9 + [100.0], np.float32)
    assert clipped(values).tolist() == [0.0] * 9 + [50.0]
    costs = np.array([[1.0, 2.0, 6.0]])
    np.testing.assert_allclose(advantages(costs, 0 * costs), [[-3, -1.5, 4.5]], rtol=1e-5)
    # With chances of ½, ¼ and ¼, the expected cost is 2.5.
    found = advantages(costs, np.log([[0.2, 0.1, 0.1]]))
    np.testing.assert_allclose(found, 4.5 * np.array([[-0.75, -0.125, 0.875]]), rtol=1e-5)
