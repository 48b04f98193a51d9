"""The kernels that compile nothing, against dense vectors and matrices."""

import itertools

import numpy as np
import pytest

from hzlib.network import operators, vectors
from hzlib.network.block_state import plain
from hzlib.network.couplings import compress_couplings
from hzlib.network.expectation import energy_of
from hzlib.network.measurement import bit_strings, direct_bras, heat_bath
from hzlib.network.state import balanced_shape, chain_shape, depth_first_nodes, isometric
from hzlib.systems.hamiltonian import Hamiltonian
from tests.dense import dense_energy, dense_vector
from tests.network import cases


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    ("n_sites", "bond", "shape"),
    [(1, 1, None), (2, 2, None), (3, 1, None), (7, 5, None), (9, 16, chain_shape)]
    + [(9, 16, balanced_shape)],
)
def test_amplitudes_and_energies_equal_dense_ones(n_sites, bond, shape, real, monkeypatch):
    monkeypatch.setattr(operators, "_PIECE", 600)
    monkeypatch.setattr(vectors, "_ROWS", 1500)
    system, tree = cases.case(n_sites, bond=bond, real=real, shape=shape)
    rng = np.random.default_rng(0)
    tree, quaternions = cases.out_of_gauge(tree, rng), cases.haar_quaternions(rng, 7, n_sites)
    bras = cases.bras_of(quaternions)
    amplitudes = cases.dense_bras(quaternions) @ dense_vector(tree)
    np.testing.assert_allclose(np.exp(vectors.log_amplitudes(tree, bras)), amplitudes, rtol=1e-10)
    couplings = compress_couplings(tree.children, system.pairs, system.exchange)
    local = vectors.local_energies(tree, couplings, system.field, bras)
    expected = cases.dense_local_energies(system, tree, quaternions)
    np.testing.assert_allclose(local, expected, rtol=0, atol=1e-10)
    energy = energy_of(system, plain(tree)) + system.offset
    assert energy == pytest.approx(dense_energy(system, tree), abs=1e-10)


def test_the_isometric_gauge_keeps_the_state():
    tree = cases.out_of_gauge(cases.case(7)[1], np.random.default_rng(0))
    vector, gauged = dense_vector(tree), isometric(tree)
    np.testing.assert_allclose(dense_vector(gauged), vector / np.linalg.norm(vector), atol=1e-12)
    for tensor in gauged.tensors:
        gram = np.einsum("abo,abp->op", tensor.conj(), tensor)
        np.testing.assert_allclose(gram, np.eye(len(gram)), atol=1e-12)


def test_channels_number_the_rank_of_each_cut():
    def largest_rank(system, children):
        maps = compress_couplings(children, system.pairs, system.exchange)
        return max(node.from_left.shape[1] for node in maps)

    assert largest_rank(cases.ring(64), balanced_shape(range(64))) == 6
    assert largest_rank(cases.ring(64, (0, 0, 1), closed=False), chain_shape(range(64))) == 1
    pairs = np.column_stack(np.triu_indices(20, 1))
    uniform = Hamiltonian(20, pairs, np.tile(np.eye(3), (len(pairs), 1, 1)), np.zeros((20, 3)))
    assert largest_rank(uniform, balanced_shape(range(20))) == 3


def test_few_vertices_wait_in_depth_first_order():
    children = balanced_shape(range(256))
    waiting, most = set(), 0
    for node in depth_first_nodes(children):
        below = {vertex for vertex in children[node].tolist() if vertex >= 256}
        assert below <= waiting
        waiting = waiting - below | {256 + node}
        most = max(most, len(waiting))
    assert waiting == {510}
    assert most <= 8


@pytest.mark.parametrize("real", [False, True])
def test_bit_strings_follow_the_squared_amplitudes(real):
    _, tree = cases.case(5, real=real)
    count, chances = 40000, np.abs(dense_vector(tree)) ** 2
    found = 2 ** np.arange(5)[::-1] @ bit_strings(tree, count, np.random.default_rng(0))
    counts = np.bincount(found, minlength=32)
    assert ((counts - count * chances) ** 2 / (count * chances)).sum() < 62  # χ² at 0.1%


@pytest.mark.parametrize("sampler", ["direct", "heat bath"])
def test_sampled_directions_have_the_state_s_spins_and_correlations(sampler):
    (_, tree), rng, count = cases.case(5, bond=3), np.random.default_rng(0), 40000
    if sampler == "direct":
        bras = direct_bras(tree, count, rng)
    else:
        cold = cases.bras_of(cases.haar_quaternions(rng, count, 5))
        bras = next(itertools.islice(heat_bath(tree, cold, rng), 8, None))
    cases.assert_sampled_from(tree, bras)
