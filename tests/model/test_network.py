import dataclasses

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hzlib.errors import HzlibError
from hzlib.model import emit
from hzlib.model.bonds import dense_bonds, listed_bonds
from hzlib.model.derivatives import lowest_states
from hzlib.model.emit import model_states
from hzlib.model.features import features_of
from hzlib.model.problem import Problem
from hzlib.model.router import guide_logits
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems
from tests.dense import dense_energy, dense_matrix, dense_vector, random_system
from tests.train.tiny import tiny_network


@pytest.fixture(scope="module")
def network():
    """Random weights, large enough that every output of the conditioner matters."""
    network = tiny_network()
    network.conditioner.head.weight[:] *= 10
    return network


def state_of(network, system, bond=3):
    return model_states(network, [system], bond)[0]


def test_relabelling_sites_permutes_the_trunks_features(network):
    rng = np.random.default_rng(0)
    system, order = random_system(7, rng), rng.permutation(7)
    plain, relabelled = network.trunk(features_of(dense_bonds([system, system.relabelled(order)])))
    np.testing.assert_allclose(relabelled[:7], plain[order], atol=1e-5)
    assert np.ptp(plain[:7], axis=0).max() > 0.1


def test_the_trunk_with_its_sites_on_all_devices_equals_numpys(network):
    problem = Problem.of(listed_bonds(random_system(29, np.random.default_rng(1), density=0.1)))
    expected = network.trunk(problem.features, problem.bonds.partners)
    np.testing.assert_allclose(emit.sharded_trunk(network, problem), expected, atol=1e-4)


def test_jax_and_numpy_give_the_same_energy_on_a_route(network):
    problems = Problem.of(dense_bonds([random_system(7, np.random.default_rng(2), density=0.6)]))

    def energy(network, problems):
        sites = network.trunk(problems.features)
        return network(problems.guides[:, 0], sites, problems, 3)[1]

    with jax.default_matmul_precision("highest"):
        compiled = jax.jit(energy)(network, problems)
    np.testing.assert_allclose(compiled, energy(network, problems), atol=1e-3)


def test_the_kept_space_has_its_derivative_even_where_it_holds_a_multiplet():
    rng = np.random.default_rng(3)
    noise = rng.normal(size=(2, 6, 6, 2)) @ [1, 1j]
    basis, change = np.linalg.qr(noise[0])[0], noise[1] + noise[1].conj().T
    matrix = basis * [0, 1, 1, 4, 5, 5] @ basis.conj().T

    def projector(states):
        return states @ states.conj().T

    above, below = (projector(np.linalg.eigh(matrix + s * change)[1][:, :3]) for s in (1e-5, -1e-5))
    with jax.default_matmul_precision("highest"):
        _, found = jax.jvp(lambda m: projector(lowest_states(m, 3)), (matrix,), (change,))
    np.testing.assert_allclose(found, (above - below) / 2e-5, atol=1e-3)


@pytest.mark.parametrize("n_sites", [1, 2, 3, 4, 5, 7, 9])
@pytest.mark.parametrize("bond", [1, 3, 16])
def test_the_reported_energy_is_that_of_a_normalised_state_in_the_lower_spectrum(
    network, n_sites, bond
):
    system = random_system(n_sites, np.random.default_rng(n_sites))
    tree, energy = state_of(network, system, bond)
    levels = np.linalg.eigvalsh(dense_matrix(system))
    assert tree.bond_dimension <= bond
    assert np.linalg.norm(dense_vector(tree)) == pytest.approx(1, abs=1e-10)
    assert energy == pytest.approx(dense_energy(system, tree), abs=1e-9)
    share = 1e-8 if bond == 16 and n_sites <= 8 else 0.4
    assert -1e-10 <= energy - levels[0] <= share * (levels.mean() - levels[0])


def test_units_and_local_rotations_do_not_change_the_energy(network):
    rng = np.random.default_rng(3)
    system = dataclasses.replace(random_system(7, rng), offset=0)
    scaled = dataclasses.replace(system, exchange=1e9 * system.exchange, field=1e9 * system.field)
    rotated = system.rotated(Rotation.from_quat(rng.normal(size=(7, 4))).as_matrix())
    energy = state_of(network, system).energy
    assert state_of(network, scaled).energy == pytest.approx(1e9 * energy, rel=1e-6)
    assert state_of(network, rotated).energy == pytest.approx(energy, rel=1e-3)


@pytest.mark.parametrize(("n_sites", "density"), [(7, 0.4), (5, 1.0), (13, 0.2)])
def test_listed_bonds_give_the_same_tree_as_dense_ones(network, n_sites, density):
    system = random_system(n_sites, np.random.default_rng(4), density)
    dense, listed = Problem.of(dense_bonds([system])), Problem.of(listed_bonds(system))
    sites = network.trunk(dense.features), network.trunk(listed.features, listed.bonds.partners)
    route = dense.guides[0, 0]
    expected = network(route[None], sites[0], dense, 3)[1][0]
    assert network(route, sites[1], listed, 3)[1] == pytest.approx(expected, abs=1e-3)
    logits = guide_logits(network.router, sites[1], listed._replace(guides=dense.guides[0]))
    np.testing.assert_allclose(logits, guide_logits(network.router, sites[0], dense)[0], atol=1e-3)


def test_a_system_gets_the_same_state_alone_as_in_a_batch(network):
    rng = np.random.default_rng(5)
    systems = [random_system(n, rng) for n in (6, 3, 8, 11, 5, 4)]
    assert list(emit.batches(systems)) == [[0, 2, 4], [1, 5], [3]]
    together = [state.energy for state in model_states(network, systems, 3)]
    assert together == pytest.approx([state_of(network, one).energy for one in systems], rel=1e-4)


def test_the_contest_is_won_by_the_route_with_the_lowest_energy(network, monkeypatch):
    systems = [random_system(10, np.random.default_rng(seed), density=0.3) for seed in range(8)]
    winners = np.array([state.energy for state in model_states(network, systems, 2)])
    monkeypatch.setattr(emit, "_CONTESTANTS", 1)
    favourites = np.array([state.energy for state in model_states(network, systems, 2)])
    assert (winners < favourites + 1e-4).all() and (winners < favourites - 1e-2).any()


@pytest.mark.parametrize("n_sites", [3, 40, 70])
def test_free_spins_follow_their_fields(network, n_sites):
    field = np.random.default_rng(6).normal(size=(n_sites, 3)) * (np.arange(n_sites) % 2)[:, None]
    for one in field, 0 * field:
        system = Hamiltonian(n_sites, np.zeros((0, 2), int), np.zeros((0, 3, 3)), one)
        expected = -np.linalg.norm(one, axis=1).sum() / 2
        assert state_of(network, system).energy == pytest.approx(expected, abs=1e-6)


def test_a_system_beyond_the_model_is_refused_with_the_remedy(network):
    with pytest.raises(HzlibError, match="at most 16384 sites.*Allow sweeps"):
        model_states(network, load_systems(["chain:20000"]))
