"""The replica-exchange sampler on densities whose moments are known."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hzlib.network.amplitude import log_density
from hzlib.network.packed import pack
from hzlib.vmc import tempering
from hzlib.vmc.chunks import in_chunks
from hzlib.vmc.statistics import chain_stats
from tests.network import cases


def north(q):
    """|z_0|² of each site."""
    return q[..., 0] ** 2 + q[..., 1] ** 2


def sampler(density, steps, **options):
    """run(state, seed, rate) → the state adapted at that rate, its `Info`, and the samples."""

    @jax.jit
    def run(state, seed, rate):
        key = jax.random.key(seed)
        state, info, samples = tempering.trajectory(key, density, state, steps, **options)
        return tempering.adapt(state, info, rate=rate, mask=options.get("mask")), info, samples

    return run


def tuned(run, n_sites, rounds, **sizes):
    state = jax.jit(partial(tempering.init, n_sites=n_sites, **sizes))(jax.random.key(0))
    for seed in range(rounds):
        state, *_ = run(state, seed, 1 / (1 + seed / 10))
    return state


def test_each_replica_of_one_site_has_its_tempered_density():
    run = sampler(lambda q: jnp.log(north(q[:, 0])), 10)
    state = tuned(run, 1, 3, walkers=4000, replicas=4)
    state, info, _ = run(state, 99, 0.0)
    betas = np.asarray(state.tuning.betas)
    assert (betas[0], betas[-1], info.invalid) == (0, 1, 0)
    means = north(np.asarray(state.quaternions)).mean((1, 2))
    np.testing.assert_allclose(means, (betas + 1) / (betas + 2), atol=0.016)


@cache
def peaked():
    """Twelve sites of density |z_0|^16 among sixteen."""
    mask = np.arange(16) % 4 != 1
    run = sampler(lambda q: 8 * jnp.log(north(q)).sum(1), 4, mask=mask)
    state = tuned(run, 16, 60, walkers=48, replicas=8, mask=mask)
    return mask, run, state


@pytest.mark.slow
def test_all_three_adaptations_reach_their_targets():
    _, run, state = peaked()
    infos = [run(state, 100 + seed, 0.0)[1] for seed in range(8)]
    langevin, haar, swap, _ = (np.mean(values, 0) for values in zip(*infos, strict=True))
    betas, step_sizes, redrawn = map(np.asarray, state.tuning)
    # The hottest replicas accept everything, and the coldest cannot redraw less than one site.
    free = step_sizes < 1.49
    assert free.sum() >= 4
    np.testing.assert_allclose(langevin[free], 0.57, atol=0.05)
    free = (redrawn > 1.05) & (redrawn < 11.9)
    assert free.sum() >= 3
    np.testing.assert_allclose(haar[free], 0.23, atol=0.05)
    assert np.ptp(swap) < 0.12
    assert (np.diff(betas) > 0).all()
    assert betas[4] < 0.4


@pytest.mark.slow
def test_a_peaked_density_is_sampled_and_masked_sites_stay():
    mask, run, state = peaked()
    samples = []
    for seed in range(40):
        state, _, new = run(state, 200 + seed, 0.0)
        samples.append(np.asarray(new))
    samples = np.concatenate(samples)
    stats = chain_stats(north(samples)[..., mask].mean(2))
    assert abs(stats.mean - 9 / 10) < 4 * stats.error < 0.005
    assert (samples[:, :, ~mask] == [1, 0, 0, 0]).all()
    np.testing.assert_allclose(np.linalg.norm(samples, axis=3), 1, atol=1e-6)


@pytest.mark.slow
def test_swaps_carry_walkers_between_distant_modes():
    def density(q):
        ups, downs = jnp.log(north(q)).sum(1), jnp.log(north(q[..., 2:])).sum(1)
        return jnp.logaddexp(4 * ups + np.log(3), 4 * downs)

    run = sampler(density, 30)
    state = tuned(run, 6, 5, walkers=100, replicas=6)
    state = state._replace(quaternions=np.tile(np.float32([0, 0.1, 0.99499, 0]), (6, 100, 6, 1)))
    for seed in range(10):
        state, _, samples = run(state, 100 + seed, 0.0)
    assert np.mean(north(np.asarray(samples)).mean(2) > 0.5) == pytest.approx(0.75, abs=0.08)


def test_a_nan_density_rejects_the_move_and_is_counted():
    run = sampler(lambda q: jnp.where(north(q[:, 0]) < 0.5, jnp.nan, jnp.log(north(q[:, 0]))), 20)
    state, info, _ = run(tuned(run, 1, 1, walkers=1000, replicas=2), 9, 0.0)
    weights = north(np.asarray(state.quaternions))
    assert info.invalid > 1000
    assert (weights >= 0.5).all()
    assert weights[-1].mean() == pytest.approx(7 / 9, abs=0.02)


@pytest.mark.slow
def test_chunks_change_no_result():
    def function(walkers):
        assert len(walkers) <= 4
        return {"sum": walkers.sum(1), "all": 2 * walkers}

    walkers = np.arange(22.0).reshape(11, 2)
    found = in_chunks(function, walkers, 4)
    np.testing.assert_array_equal(found["sum"], walkers.sum(1))
    np.testing.assert_array_equal(found["all"], 2 * walkers)


@pytest.mark.slow
def test_two_errors_cover_a_tree_s_energy_in_90_to_99_percent_of_runs():
    """200 runs of 16 walkers each, side by side; walkers share nothing but the fixed tuning."""
    system, tree = cases.case(3, bond=2)
    run = sampler(partial(log_density, pack(tree)), 8, chunk=2500)
    state = tuned(run, 3, 3, walkers=200 * 16, replicas=3)
    energies = []
    for seed in range(4):
        state, _, samples = run(state, 100 + seed, 0.0)
        energies.append(cases.dense_local_energies(system, tree, samples.reshape(-1, 3, 4)).real)
    energies = np.reshape(energies, (32, 200, 16)) + system.offset
    exact, _ = cases.dense_moments(system, tree)
    runs = [chain_stats(energies[:, index]) for index in range(200)]
    assert 0.90 <= np.mean([abs(run.mean - exact) <= 2 * run.error for run in runs]) <= 0.99
    pooled = chain_stats(energies.reshape(32, -1))
    assert abs(pooled.mean - exact) < 4 * pooled.error
