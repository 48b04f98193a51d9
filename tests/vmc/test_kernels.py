import dataclasses

import h5py
import numpy as np
import pytest

from hzlib.network.state import random_tree
from hzlib.store.projections import read_projection, write_projection
from hzlib.vmc import descent, products
from hzlib.vmc.blocks import densities, orthonormal, tabulated, widened
from hzlib.vmc.chains import chain_energies
from hzlib.vmc.observables import binned
from hzlib.vmc.statistics import chain_stats, ratio, weighted_stats
from tests.dense import HALF_PAULI, dense_vector, random_shape
from tests.vmc.cases import (
    all_strings,
    case,
    expectation,
    factor_of,
    images_of,
    matrix_of,
    projected_vector,
    spin_operator,
    vector_of,
)

NAMES = (
    "torus",
    "generic ring, with a factor",
    "torus, with a factor",
    "generic ring",
    "odd Ising ring",
)


def overlap(first, second):
    return abs(np.vdot(first, second)) / np.linalg.norm(first) / np.linalg.norm(second)


def test_tables_and_wider_bonds_keep_the_state():
    rng = np.random.default_rng(0)
    tree = random_tree(random_shape(9, rng), 3, rng)
    blocks, children, tensors = tabulated(tree, 3)
    skewed = [tensor * rng.uniform(1, 2, tensor.shape) for tensor in tensors]
    for before, after in (
        (dense_vector(tree), tensors),
        (dense_vector(tree), widened(children, tensors, 5, 0, rng)),
        (vector_of(blocks, children, skewed), orthonormal(children, skewed)),
    ):
        assert overlap(before, vector_of(blocks, children, after)) == pytest.approx(1)
        assert np.allclose([np.trace(density) for density in densities(children, after)], 1)


@pytest.mark.parametrize("name", NAMES)
def test_amplitude_energy_and_gradient_match_dense_vectors(name):
    _, system, sampler, state = case(name)
    sector, rng = state.sector, np.random.default_rng(0)
    assert not np.allclose(sector.characters, 1)
    sampler, matrix = dataclasses.replace(sampler, double=True), matrix_of(system)
    inside = all_strings(system.n_sites).sum(axis=1) % sector.modulus == sector.downs
    strings, dense = all_strings(system.n_sites)[inside], projected_vector(state)
    logarithms = sampler.log_amplitudes(state.tensors, sector, strings)
    assert np.allclose(np.exp(logarithms), dense[inside], 0, 1e-12)

    bases = [rng.normal(size=[tensor.shape[-1]] * 2) for tensor in state.tensors]
    found = sampler.values(state.tensors, sector, strings, bases)
    images = images_of(vector_of(state.blocks, state.children, state.tensors), sector)
    norms = (np.linalg.norm(images, axis=0) * np.minimum(np.abs(factor_of(sector)), 1))[inside]
    amplitude, applied, rows = ((np.asarray(part).T * norms).T for part in found)
    assert np.allclose(amplitude, dense[inside], 0, 1e-12)
    assert np.allclose(applied, (matrix @ dense)[inside], 0, 1e-12)

    energy = expectation(matrix, dense)
    gradient = 2 * (applied - energy * amplitude).conj() @ rows / np.vdot(dense, dense)
    changes = [rng.normal(size=tensor.shape) * (1 + 1j) for tensor in state.tensors]

    def energy_at(step):
        parts = zip(state.tensors, changes, bases, strict=True)
        return expectation(
            matrix, projected_vector(state, [t + step * x @ b.T for t, x, b in parts])
        )

    slope = (gradient @ np.concatenate([change.ravel() for change in changes])).real
    # A sector that holds one state has no slope, and would compare rounding errors.
    assert abs(slope) > 0.01
    assert slope == pytest.approx((energy_at(1e-6) - energy_at(-1e-6)) / 2e-6, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[:2])
def test_markov_chains_and_weighted_direct_samples_agree_with_the_dense_energy(name):
    _, system, sampler, state = case(name)
    rng, matrix, dense = np.random.default_rng(0), matrix_of(system), projected_vector(state)
    energy = expectation(matrix, dense)
    batches = []
    for _ in range(32):
        strings = sampler.draw(state.tensors, state.sector, 256, rng)
        batches.append(sampler.terms(state.tensors, state.sector, strings))
    direct = weighted_stats(*np.concatenate(batches, axis=1) @ state.sector.characters.conj())
    chains = chain_stats(chain_energies(sampler, state, 4096, rng).real)
    assert abs(direct.mean - energy) < 4 * direct.error < 0.15
    assert abs(chains.mean - energy) < 4 * chains.error < 0.4
    assert abs(chains.mean - direct.mean) < 4 * np.hypot(chains.error, direct.error)
    variance = expectation(matrix @ matrix, dense) - energy**2
    assert abs(direct.variance - variance) < 4 * direct.variance_error
    assert 0.1 * direct.samples < direct.effective_samples < direct.samples


def test_a_state_with_a_factor_is_stored_written_out_and_measured(tmp_path):
    _, _, sampler, state = case("generic ring, with a factor")
    with h5py.File(tmp_path / "state.h5", "w") as file:
        write_projection(file, dataclasses.replace(state, rotation=np.eye(3)))
        stored = read_projection(file)
    dense = projected_vector(state)
    assert overlap(products.projected_vector(stored), dense) == pytest.approx(1, abs=1e-12)
    operator = [(1, {0: HALF_PAULI[0], 5: HALF_PAULI[0]})]
    (mean,), (error,) = products.sampled_means(
        sampler, stored, [operator], 4096, np.random.default_rng(0)
    )
    exact = expectation(spin_operator(12, 0, 0) @ spin_operator(12, 5, 0), dense)
    assert abs(mean - exact) < 4 * error < 0.05


def test_the_error_of_a_weighted_mean_is_the_scatter_of_repeated_ones():
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=(400, 300))
    means, errors = np.array([ratio(w * (w + rng.normal(size=300)), w) for w in weights]).T
    assert errors.mean() == pytest.approx(means.std(), rel=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_sampled_spins_and_correlations_match_dense_ones(name):
    _, system, sampler, state = case(name)
    weights, spins, correlations = binned(sampler, state, 2048, np.random.default_rng(0))
    n, dense = system.n_sites, projected_vector(state)
    dense /= np.linalg.norm(dense)
    own = np.array([[spin_operator(n, i, a) @ dense for a in range(3)] for i in range(n)])
    turned = np.einsum("ab,iax->ibx", state.rotation, own)
    expected = (turned @ dense.conj()).real, np.einsum("iax,jbx->ijab", turned.conj(), turned).real
    for sums, exact in zip((spins, correlations), expected, strict=True):
        mean, error = ratio(sums, weights)
        assert (np.abs(mean - exact) <= 5 * error + 1e-6).all() and error.max() < 0.015


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[:2])
def test_steps_lower_the_dense_energy(name):
    _, system, sampler, state = case(name)
    step, rng = descent.Descent(state.tensors, state.velocity, 0, 0), np.random.default_rng(0)
    for _ in range(25):
        step = descent.step(sampler, state.sector, *step[:2], 0.05, 256, rng)
    before, after = (
        expectation(matrix_of(system), projected_vector(state, tensors))
        for tensors in (state.tensors, step.tensors)
    )
    assert after < before - 0.5 and abs(step.energy - after) < 0.3


@pytest.mark.slow
def test_several_devices_take_the_step_that_one_takes(monkeypatch):
    """They also solve for it where they are, as GPUs do, while one device leaves that to NumPy."""
    monkeypatch.setattr(descent, "on_cpu", lambda mesh: mesh.size == 1)
    steps = []
    for devices in 1, 4:
        *_, sampler, state = case("torus", devices)
        arguments = state.sector, state.tensors, state.velocity, 0.05, 256
        steps.append(descent.step(sampler, *arguments, np.random.default_rng(0)))
    assert np.allclose(
        steps[0].velocity, steps[1].velocity, atol=1e-3 * abs(steps[0].velocity).max()
    )


def test_a_step_that_is_not_finite_changes_nothing():
    *_, sampler, state = case("torus")
    arguments = state.sector, state.tensors, state.velocity + np.nan, 0.05, 256
    step = descent.step(sampler, *arguments, np.random.default_rng(0))
    assert step.tensors is state.tensors and not step.velocity.any()
