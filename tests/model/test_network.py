import dataclasses
import itertools
from collections import Counter

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

from hzlib.model import emit, trunk
from hzlib.model.emit import emit_tree
from hzlib.model.features import features_of
from hzlib.systems.hamiltonian import Hamiltonian
from tests.dense import dense_energy, dense_matrix, dense_vector, random_system
from tests.train.tiny import tiny_network


@pytest.fixture(scope="module")
def network():
    return tiny_network()


def test_relabelling_sites_permutes_the_trunks_features(network):
    rng = np.random.default_rng(0)
    system, order = random_system(7, rng).normalised(), rng.permutation(7)
    run = jax.jit(lambda features: network.trunk(features))
    plain, relabelled = run(features_of(system)), run(features_of(system.relabelled(order)))
    np.testing.assert_allclose(relabelled[:7], np.asarray(plain)[order], atol=1e-5)
    assert np.ptp(np.asarray(plain)[:7], axis=0).max() > 0.1


def test_attention_in_chunks_on_three_devices_equals_attention_at_once(network, monkeypatch):
    features = features_of(random_system(29, np.random.default_rng(1), density=0.1).normalised())
    whole = jax.jit(lambda: network.trunk(features))()
    monkeypatch.setattr(trunk, "_CHUNK", 4)
    mesh = Mesh(np.array(jax.devices()[:3]), ("sites",))
    np.testing.assert_allclose(jax.jit(lambda: network.trunk(features, mesh))(), whole, atol=1e-5)


def test_routes_are_drawn_with_their_probabilities_and_the_beam_finds_the_likeliest(network):
    features = features_of(random_system(3, np.random.default_rng(2), density=1).normalised())
    routes = np.array([(*order, 3) for order in itertools.permutations(range(3))], np.int32)

    @jax.jit
    def run():
        sites, router = network.trunk(features), network.router
        logs = jax.vmap(lambda route: router.log_probability(sites, features, route, 4.0))(routes)
        key = jax.random.key(0)
        return logs, *router.search(sites, features, samples=4000, beam=6, temperature=4.0, key=key)

    logs, drawn, mode = jax.device_get(run())
    counts = Counter(map(tuple, drawn))
    assert np.exp(logs).sum() == pytest.approx(1, abs=1e-5)
    assert [counts[tuple(route)] / 4000 for route in routes] == pytest.approx(
        np.exp(logs), abs=0.03
    )
    assert mode.tolist() == routes[np.argmax(logs)].tolist()


@pytest.mark.parametrize("n_sites", [1, 2, 3, 4, 5, 7])
def test_the_untrained_tree_is_a_normalised_state_in_the_lower_spectrum(network, n_sites):
    system = random_system(n_sites, np.random.default_rng(n_sites))
    tree = emit_tree(network, system)
    levels = np.linalg.eigvalsh(dense_matrix(system))
    assert np.linalg.norm(dense_vector(tree)) == pytest.approx(1)
    assert -1e-12 <= dense_energy(system, tree) - levels[0] <= 0.25 * (levels.mean() - levels[0])


def test_rescaling_the_hamiltonian_leaves_the_tree_as_it_is(network):
    system = random_system(7, np.random.default_rng(3))
    scaled = dataclasses.replace(system, exchange=1e9 * system.exchange, field=1e9 * system.field)
    vectors = [dense_vector(emit_tree(network, one)) for one in (system, scaled)]
    assert abs(np.vdot(*vectors)) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("n_sites", "density"), [(7, 0.4), (5, 1.0)])
def test_compressed_couplings_give_the_same_tree_as_dense_ones(
    network, monkeypatch, n_sites, density
):
    system = random_system(n_sites, np.random.default_rng(4), density)
    dense = dense_vector(emit_tree(network, system))
    monkeypatch.setattr(emit, "_DENSE_UP_TO", 0)
    compressed = dense_vector(emit_tree(network, system))
    assert abs(np.vdot(dense, compressed)) == pytest.approx(1, abs=1e-6)


def test_a_hamiltonian_with_no_terms_gets_a_finite_tree(network):
    empty = Hamiltonian(3, np.zeros((0, 2), int), np.zeros((0, 3, 3)), np.zeros((3, 3)))
    assert np.linalg.norm(dense_vector(emit_tree(network, empty))) == pytest.approx(1)
