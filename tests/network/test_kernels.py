"""The JAX kernels against dense vectors and matrices."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hzlib.network.amplitude import log_amplitude, log_density
from hzlib.network.arithmetic import matmul, merge, merge_pairs
from hzlib.network.block_state import plain
from hzlib.network.contraction import contracted_energy
from hzlib.network.direct import direct_samples
from hzlib.network.expectation import energy_of
from hzlib.network.local_energy import local_energy
from hzlib.network.packed import Packed, pack, unpack
from hzlib.network.state import Tree, balanced_shape, chain_shape, perfect_shape, random_tree
from hzlib.network.terms import dense_terms, packed_terms
from tests.dense import dense_energy, dense_vector, random_system
from tests.network import cases

CASES = {
    "one site": lambda: cases.case(1),
    "two sites": lambda: cases.case(2),
    "odd, any shape": lambda: cases.case(7, bond=4),
    "real chain": lambda: cases.case(8, bond=6, real=True, shape=chain_shape),
    "balanced": lambda: cases.case(9, bond=16, shape=balanced_shape),
}


@pytest.fixture
def double():
    with jax.enable_x64():
        yield


@jax.jit
def everything(packed, terms, quaternions):
    local = local_energy(packed, terms, quaternions)
    return log_amplitude(packed, quaternions), local, contracted_energy(packed, terms)


def assert_dense(system, tree, packed, terms):
    quaternions = cases.haar_quaternions(np.random.default_rng(1), 3, system.n_sites)
    log_psi, local, contracted = everything(packed, terms, quaternions)
    amplitudes = cases.dense_bras(quaternions) @ dense_vector(tree)
    np.testing.assert_allclose(np.exp(log_psi), amplitudes, rtol=1e-10)
    parts = (
        dataclasses.replace(system, field=0 * system.field, offset=0),
        dataclasses.replace(system, exchange=0 * system.exchange, offset=0),
    )
    for part, at_walkers, exact in zip(parts, local, contracted, strict=True):
        expected = cases.dense_local_energies(part, tree, quaternions)
        np.testing.assert_allclose(at_walkers, expected, rtol=0, atol=1e-10)
        assert exact == pytest.approx(dense_energy(part, tree), abs=1e-10)


def perfect_case():
    rng = np.random.default_rng(2)
    system, tree = random_system(8, rng), random_tree(perfect_shape(8), 3, rng)
    tree = Tree(tree.children, (*tree.tensors[:-1], tree.tensors[-1] * tree.top), np.ones(1))
    levels = tuple(np.stack(tree.tensors[start:stop]) for start, stop in [(0, 4), (4, 6), (6, 7)])
    return system, tree, Packed(levels)


@pytest.mark.parametrize("name", CASES)
def test_amplitude_local_energy_and_contraction_equal_dense_ones(name, double):
    system, tree = CASES[name]()
    tree = cases.out_of_gauge(tree, np.random.default_rng(0))
    packed = pack(tree, np.float64)
    assert_dense(system, tree, packed, packed_terms(system, tree, packed))


def test_a_perfect_tree_needs_no_plan_and_takes_dense_couplings(double):
    system, tree, packed = perfect_case()
    exchange = np.zeros((8, 8, 3, 3))
    exchange[*system.pairs.T] = system.exchange
    assert_dense(system, tree, packed, dense_terms(exchange, system.field))


@pytest.mark.parametrize("real", [False, True])
def test_every_arrangement_of_the_products_equals_einsum(real, double):
    rng = np.random.default_rng(0)

    def draw(*shape):
        return rng.normal(size=(*shape, 2)) @ [1, 1j]

    @jax.jit
    def products(tensor, left, right):
        square = tensor.reshape(2, -1, tensor.shape[3])
        merged = merge(tensor, left, right[:, 0]), merge_pairs(tensor, left, right)
        return *merged, matmul(square, merged[1]), matmul(merged[1].mT, square.mT)

    for a, b, out, k in [
        (2, 2, 4, 1),
        (12, 2, 9, 3),
        (4, 12, 12, 3),
        (12, 10, 9, 1),
        (10, 12, 9, 9),
    ]:
        tensor, left, right = draw(2, a, b, out), draw(2, k, a, 5), draw(2, k, b, 5)
        tensor = tensor.real if real else tensor
        many, pairs, plain, transposed = products(tensor, left, right)
        np.testing.assert_allclose(
            many, np.einsum("nabo,nkaw,nbw->nkow", tensor, left, right[:, 0])
        )
        np.testing.assert_allclose(pairs, np.einsum("nabo,nkaw,nkbw->now", tensor, left, right))
        np.testing.assert_allclose(plain, tensor.reshape(2, -1, out) @ np.asarray(pairs))
        np.testing.assert_allclose(transposed, plain.mT)


@pytest.mark.parametrize("real", [False, True])
def test_the_backward_pass_of_a_thick_node_equals_einsum_s(real, double):
    rng = np.random.default_rng(0)
    shapes = (2, 9, 11, 10), (2, 1, 9, 5), (2, 11, 5), (2, 1, 10, 5)
    tensor, *vectors, cotangent = (rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in shapes)
    inputs = tensor.real if real else tensor, *vectors

    def pulled_back(function):
        return jax.jit(lambda *inputs: jax.vjp(function, *inputs)[1](cotangent))(*inputs)

    expected = pulled_back(lambda *inputs: jnp.einsum("nabo,nkaw,nbw->nkow", *inputs))
    jax.tree.map(np.testing.assert_allclose, pulled_back(merge), expected)


def test_gradients_equal_finite_differences_of_dense_answers(double):
    system, tree = cases.case(5, bond=3)
    rng, packed = np.random.default_rng(0), pack(tree, np.float64)
    tree, terms = unpack(packed, tree), packed_terms(system, tree, packed)
    quaternions, turn = cases.haar_quaternions(rng, 2, 5), rng.normal(size=(2, 5, 4))
    directions = [rng.normal(size=(*t.shape, 2)) @ [1, 1j] for t in tree.tensors]

    def dense(step):
        tensors = tuple(t + step * d for t, d in zip(tree.tensors, directions, strict=True))
        moved = Tree(tree.children, tensors, tree.top)
        amplitudes = cases.dense_bras(quaternions + step * turn) @ dense_vector(moved)
        return dense_energy(system, moved) + np.log(np.abs(amplitudes) ** 2).sum()

    def ours(tensors, quaternions):
        state = Packed(tensors, packed.plan)
        return contracted_energy(state, terms).total + log_density(state, quaternions).sum()

    by_tensors, by_walkers = jax.jit(jax.grad(ours, (0, 1)))(packed.tensors, quaternions)
    gradient = unpack(Packed(by_tensors, packed.plan), tree).tensors
    slope = sum((g * d).real.sum() for g, d in zip(gradient, directions, strict=True))
    slope += (by_walkers * turn).sum()
    assert slope == pytest.approx((dense(1e-6) - dense(-1e-6)) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("name", ["one site", "odd, any shape", "perfect"])
def test_direct_samples_give_the_energy_and_its_variance(name):
    if name == "perfect":
        system, tree, packed = perfect_case()
    else:
        system, tree = CASES[name]()
        packed = pack(tree)
    samples = jax.jit(direct_samples, static_argnums=2)(jax.random.key(0), packed, 10000)
    samples = np.asarray(samples)[:, : system.n_sites]
    cases.assert_sampled_from(tree, cases.bras_of(samples))
    local = cases.dense_local_energies(system, tree, samples) + system.offset
    energy, variance = cases.dense_moments(system, tree)
    assert abs(local.mean() - energy) < 4 * np.sqrt(variance / len(local))
    squares = np.abs(local - energy) ** 2
    assert abs(squares.mean() - variance) < 4 * squares.std() / np.sqrt(len(local))


def test_the_sampled_gradient_agrees_with_the_exact_one():
    system, tree = cases.case(5, bond=3)
    packed = pack(tree)
    terms, batches, count = packed_terms(system, tree, packed), 20, 2000

    @jax.jit
    def sampled(key):
        samples = direct_samples(key, packed, count)
        local = local_energy(packed, terms, samples).total

        def surrogate(tensors):
            log_psi = log_amplitude(Packed(tensors, packed.plan), samples)
            return 2 * jnp.mean(log_psi.conj() * (local - local.mean())).real

        return jax.grad(surrogate)(packed.tensors)

    def flat(tensors):
        return np.concatenate([np.ravel(tensor) for tensor in tensors])

    exact = jax.jit(jax.grad(lambda t: contracted_energy(Packed(t, packed.plan), terms).total))
    expected = flat(exact(packed.tensors))
    estimates = np.array([flat(sampled(jax.random.key(seed))) for seed in range(batches)])
    noise = np.linalg.norm(estimates.std(0, ddof=1)) / np.sqrt(batches)
    assert noise < 0.05 * np.linalg.norm(expected)
    assert np.linalg.norm(estimates.mean(0) - expected) < 2 * noise


def test_a_chain_thousands_deep_is_a_few_stages_and_does_not_underflow():
    n_sites = 2000
    system, tree = cases.ring(n_sites), cases.singlets(n_sites)
    packed = pack(tree)
    assert len(packed.tensors) <= 3
    samples = jax.jit(direct_samples, static_argnums=2)(jax.random.key(0), packed, 16)
    log_psi, local, contracted = everything(packed, packed_terms(system, tree, packed), samples)
    up, down = cases.bras_of(samples).swapaxes(0, 1)
    pairs = (up[::2] * down[1::2] - down[::2] * up[1::2]) / 2**0.5
    np.testing.assert_allclose(log_psi.real, np.log(np.abs(pairs)).sum(0), rtol=1e-5)
    assert contracted.total == pytest.approx(-3 / 8 * n_sites, rel=1e-4)
    # Each bond between two singlets adds 3/16 to the variance.
    assert abs(local.total.mean() + 3 / 8 * n_sites) < 4 * np.sqrt(3 / 32 * n_sites / 16)


@pytest.mark.parametrize("seed", range(3))
def test_scans_over_ragged_trees_keep_the_amplitude(seed, double):
    _, tree = cases.case(12, seed, bond=4)
    quaternions = cases.haar_quaternions(np.random.default_rng(seed), 2, 12)
    expected = cases.dense_bras(quaternions) @ dense_vector(tree)
    for padding in 0, 1e9:
        log_psi = jax.jit(log_amplitude)(pack(tree, np.float64, padding=padding), quaternions)
        np.testing.assert_allclose(np.exp(log_psi), expected, rtol=1e-10)


def test_wide_batches_worked_in_steps_give_the_dense_answers(double, monkeypatch):
    monkeypatch.setattr("hzlib.network.plan._STEP_BYTES", 200)
    _, tree = cases.case(11, bond=4, shape=balanced_shape)
    quaternions = cases.haar_quaternions(np.random.default_rng(0), 5, 11)
    packed = pack(tree, np.float64, padding=0)
    assert packed.plan.stages[0].register is None
    assert len(packed.tensors[0]) * 2 * 5 * 16 >= 2 * 200  # bytes of the first stage's messages
    expected = cases.dense_bras(quaternions) @ dense_vector(tree)
    np.testing.assert_allclose(np.exp(jax.jit(log_amplitude)(packed, quaternions)), expected)


def test_relabelling_rotating_and_rescaling_change_nothing(double):
    system, tree = CASES["odd, any shape"]()
    rng = np.random.default_rng(3)
    quaternions = cases.haar_quaternions(rng, 3, 7)
    expected = dense_energy(system, tree) - system.offset
    variants = [(*cases.relabelled(system, tree, rng), 1), (*cases.rotated(system, tree, rng), 1)]
    for factor in 1e-24, 1e20:
        scaled = {"exchange": factor * system.exchange, "field": factor * system.field}
        variants.append((dataclasses.replace(system, **scaled), tree, factor))
    for other, state, factor in variants:
        packed = pack(state, np.float64)
        *_, contracted = everything(packed, packed_terms(other, state, packed), quaternions)
        assert contracted.total / factor == pytest.approx(expected, abs=1e-10)
        assert energy_of(other, plain(state)) / factor == pytest.approx(expected, abs=1e-10)
