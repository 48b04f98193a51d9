"""Correlations, entropies and overlaps against dense vectors and closed forms."""

import dataclasses
import itertools

import numpy as np
import pytest

from hzlib.errors import HzlibError
from hzlib.levels import observables
from hzlib.levels.ground import GroundSpace
from hzlib.levels.pure import Measured
from hzlib.network import entanglement, operators
from hzlib.network.block_state import plain
from hzlib.network.correlations import Correlations
from hzlib.network.entanglement import contracted_renyi2, swap_renyi2
from hzlib.network.operators import bond_densities
from hzlib.network.overlap import overlap
from hzlib.network.state import Tree, balanced_shape, chain_shape, isometric, random_tree
from hzlib.systems.hamiltonian import Hamiltonian
from tests.dense import dense_energy, dense_vector
from tests.network import cases


def observed(system, tree):
    tree = isometric(tree)
    numbers, arrays = observables.observables(GroundSpace(system, Measured(system, tree)))
    return numbers | arrays


def dense_renyi2(tree, sites):
    return -np.log((cases.schmidt_weights(tree, sites) ** 2).sum())


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("n_sites", [1, 2, 7, 9])
def test_every_observable_equals_the_dense_one(n_sites, real, large, monkeypatch):
    if large:
        monkeypatch.setattr(observables, "MOST_SITES_FOR_ALL_PAIRS", 0)
        monkeypatch.setattr(operators, "_PIECE", 600)
    system, tree = cases.case(n_sites, real=real)
    positions = np.random.default_rng(0).normal(size=(n_sites, 2))
    found = observed(dataclasses.replace(system, positions=positions), tree)
    spin, correlations = cases.dense_spins(tree)
    bonds = correlations[*system.pairs.T]
    fields_only = dataclasses.replace(system, exchange=0 * system.exchange, offset=0)
    expected = {
        "spin": spin,
        "bond_correlations": bonds,
        "bond_energies": np.einsum("nab,nab->n", system.exchange, bonds),
        "exchange_energy": dense_energy(
            dataclasses.replace(system, field=0 * spin, offset=0), tree
        ),
        "field_energy": dense_energy(fields_only, tree),
        "total_sz": spin[:, 2].sum(),
        "total_s2": np.einsum("ijaa->", correlations),
    }
    if not large:
        expected["correlations"] = correlations
    if n_sites > 1:
        waves = np.exp(1j * found["structure_factor/wavevectors"] @ positions.T)
        factor = np.einsum("qi,qj,ijaa->qa", waves, waves.conj(), correlations)
        expected["structure_factor/values"] = factor.real / n_sites
    under = [[site] for site in range(n_sites)]
    for left, right in tree.children:
        under.append(under[left] + under[right])
    weights = [cases.schmidt_weights(tree, sites) + 1e-300 for sites in under]
    expected["entropy/von_neumann"] = [-w @ np.log(w) for w in weights]
    expected["entropy/renyi2"] = [-np.log(w @ w) for w in weights]
    expected["entropy/sites"] = [len(sites) for sites in under]
    assert (
        found.keys() - {"structure_factor/wavevectors", "tree/children", "tree/bonds"}
        == expected.keys()
    )
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=0, atol=1e-10, err_msg=name)


def test_chosen_pairs_come_in_any_order_and_direction():
    _, tree = cases.case(9, shape=chain_shape)
    pairs = np.array([[8, 0], [3, 3], [0, 8], [5, 2], [8, 0], [1, 7]])
    found = Correlations(plain(tree)).pairs(pairs)
    np.testing.assert_allclose(found, cases.dense_spins(tree)[1][*pairs.T], atol=1e-12)


@pytest.mark.parametrize("route", [(0, 1), (1, 0)])
def test_a_dzyaloshinskii_moriya_bond_has_its_sign_on_either_route(route):
    exchange = [[[0, 1, 0], [-1, 0, 0], [0, 0, 0]]]
    system = Hamiltonian(2, [[0, 1]], exchange, np.zeros((2, 3)))
    found = observed(system, cases.tree_of(cases.ground_vector(system), chain_shape(route)))
    assert found["correlations"][0, 1, 0, 1] == pytest.approx(-0.25)
    assert found["correlations"][1, 0, 0, 1] == pytest.approx(0.25)


def test_a_heisenberg_ring_is_a_singlet_of_mixed_sites_that_peaks_at_pi():
    system = cases.ring(8, positions=2.5 * np.arange(8)[:, None] * [1, 0])
    tree = isometric(cases.tree_of(cases.ground_vector(system), balanced_shape(range(8))))
    found = observed(system, tree)
    assert found["total_s2"] == pytest.approx(0, abs=1e-10)
    np.testing.assert_allclose(np.exp(-found["entropy/renyi2"][:8]), 0.5)
    for site in range(8):
        assert contracted_renyi2(tree, bond_densities(tree), [site]).value == pytest.approx(
            np.log(2)
        )
    peak = found["structure_factor/wavevectors"][found["structure_factor/values"].sum(1).argmax()]
    np.testing.assert_allclose(np.abs(peak), [np.pi / 2.5, 0])


def test_a_long_chain_of_singlets_has_its_closed_forms():
    n_sites = 1200
    found = observed(cases.ring(n_sites), cases.singlets(n_sites))
    assert "correlations" not in found
    inside = cases.ring(n_sites).pairs.sum(1) % 4 == 1
    np.testing.assert_allclose(found["bond_energies"], -0.75 * inside, atol=1e-10)
    assert found["total_s2"] == pytest.approx(0, abs=1e-8)
    odd = found["entropy/sites"] % 2
    np.testing.assert_allclose(found["entropy/von_neumann"], np.log(2) * odd, atol=1e-10)


@pytest.mark.parametrize("unaffordable", ["_factored_cost", "_replicated_cost"])
@pytest.mark.parametrize("shape", [None, chain_shape, balanced_shape])
def test_both_contractions_give_renyi2_of_every_set(shape, unaffordable, monkeypatch):
    monkeypatch.setattr(entanglement, unaffordable, lambda *_: np.inf)
    _, tree = cases.case(7, bond=3, shape=shape)
    densities = bond_densities(tree)
    for size in range(1, 8):
        for sites in itertools.combinations(range(7), size):
            entropy = contracted_renyi2(tree, densities, sites)
            assert entropy[:2] == pytest.approx((dense_renyi2(tree, sites), 0), abs=1e-10)


def test_a_purity_below_the_smallest_float_still_has_its_logarithm():
    tree = cases.singlets(2400)
    entropy = contracted_renyi2(tree, bond_densities(tree), range(0, 2400, 2))
    assert entropy.value == pytest.approx(1200 * np.log(2))


def test_at_a_large_bond_dimension_two_distant_sites_are_contracted_but_not_half_of_all():
    tree = random_tree(balanced_shape(range(64)), 32, np.random.default_rng(0), real=True)
    densities = bond_densities(tree)
    assert contracted_renyi2(tree, densities, range(0, 64, 2)) is None
    pair = Correlations(plain(tree)).pairs(np.array([[0, 63]]))
    purity = 1 / 4 + (Correlations(plain(tree)).spins()[[0, 63]] ** 2).sum() + 4 * (pair**2).sum()
    assert contracted_renyi2(tree, densities, [0, 63]).value == pytest.approx(-np.log(purity))


@pytest.mark.parametrize("state", ["random", "with zero amplitudes"])
def test_the_swap_estimate_has_an_honest_error_bar(state, monkeypatch):
    monkeypatch.setattr(entanglement, "_HELD", 24 * 1500)
    tree = cases.case(6, bond=2)[1] if state == "random" else cases.singlets(6)
    sites = [0, 3]
    runs = [swap_renyi2(tree, sites, 2000, np.random.default_rng(seed)) for seed in range(40)]
    pulls = np.array([(run.value - dense_renyi2(tree, sites)) / run.error for run in runs])
    assert abs(pulls.mean()) < 0.5
    assert 0.3 < pulls.std() < 1.25


def test_an_unresolved_swap_estimate_is_withheld():
    entropy = swap_renyi2(cases.singlets(40), range(0, 40, 2), 1000, np.random.default_rng(0))
    assert entropy.value is None
    assert "not resolved" in entropy.reason


def test_overlaps_equal_dense_ones_on_one_shape_and_across_shapes():
    _, bra = cases.case(7)
    same = random_tree(bra.children, 3, np.random.default_rng(1), real=True)
    mirrored = Tree(same.children[:, ::-1], tuple(t.swapaxes(0, 1) for t in same.tensors), same.top)
    for ket in same, mirrored, cases.case(7, 5)[1]:
        expected = np.vdot(dense_vector(bra), dense_vector(ket))
        assert overlap(bra, ket) == pytest.approx(expected, abs=1e-12)


def test_overlaps_that_cannot_be_contracted_are_refused():
    rng = np.random.default_rng(0)
    bra, ket = (random_tree(shape(range(30)), 2, rng) for shape in (chain_shape, balanced_shape))
    with pytest.raises(HzlibError, match="group their sites differently"):
        overlap(bra, ket)
    with pytest.raises(HzlibError, match="30 and 7 sites"):
        overlap(bra, cases.case(7)[1])
