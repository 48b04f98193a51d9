"""Errors, τ and R-hat on autoregressive chains, for which they are known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from hzlib.vmc.statistics import chain_stats, unseen_error, weighted_stats


def chains(memory, steps, count, seed=0):
    """Stationary, with mean 0, variance 1 and τ = (1 + memory) / (1 − memory)."""
    noise = np.random.default_rng(seed).normal(size=(steps, count))
    noise[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], noise, axis=0)


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_tau_and_the_error_are_those_of_the_process(memory):
    stats, tau = chain_stats(chains(memory, 4000, 16)), (1 + memory) / (1 - memory)
    assert stats.tau == pytest.approx(tau, rel=0.1)
    assert stats.error == pytest.approx(np.sqrt(tau / 64000), rel=0.1)
    assert stats.variance == pytest.approx(1, rel=0.05)
    assert stats.r_hat == pytest.approx(1, abs=0.01)
    assert not stats.drifting


@pytest.mark.parametrize(("memory", "steps"), [(0.8, 200), (0.999, 20)])
def test_two_errors_cover_the_mean_even_if_the_chains_are_stuck(memory, steps):
    runs = [chain_stats(chains(memory, steps, 32, seed)) for seed in range(200)]
    assert 0.90 <= np.mean([abs(run.mean) <= 2 * run.error for run in runs]) <= 0.99


def test_drifting_and_disagreeing_chains_are_flagged():
    steady = chains(0.3, 100, 64)
    slow_drift = chain_stats(steady + np.linspace(0, 0.5, 100)[:, None])
    assert slow_drift.drifting
    assert slow_drift.r_hat < 1.1
    apart = chain_stats(steady + 2 * (np.arange(64) % 2))
    assert apart.drifting
    assert apart.r_hat > 1.3
    assert not chain_stats(steady).drifting


def test_constant_values_have_no_error_and_too_few_are_refused():
    assert chain_stats(np.full((8, 3), 2.5)) == (2.5, 0, 0, 0, 24, 24, 1, 1, False)
    with pytest.raises(ValueError, match="at least 4 steps"):
        chain_stats(np.ones((3, 8)))


def test_the_error_covers_the_mean_when_rare_strings_hold_the_variance():
    rng, misses = np.random.default_rng(0), []
    for _ in range(200):
        energies = 1e-3 * rng.normal(size=512) + (rng.random(512) < 1e-3)
        found = weighted_stats(np.ones(512), energies)
        errors = found.error, np.hypot(found.error, unseen_error(found))
        misses.append(abs(found.mean - 1e-3) > 3 * np.array(errors))
    plain, allowing = np.mean(misses, axis=0)
    assert plain > 0.4 and allowing < 0.02
    assert unseen_error(weighted_stats(np.ones(512), np.full(512, -2.0))) < 1e-12
