"""Thermodynamics against dense matrices, closed forms and free fermions."""

import dataclasses

import jax
import numpy as np
import pytest

import hzlib
from hzlib.clock import Clock
from hzlib.config.experiments import ThermalSettings
from hzlib.ed.typicality import Typicality
from hzlib.experiments import common
from hzlib.experiments.thermal import thermal
from hzlib.systems import units
from tests.dense import SHARED, needs_shared, random_any_system
from tests.experiments.oracles import thermal_curves

TEMPERATURES = [0.25, 0.5, 1, 4]
MIXED = random_any_system([0.5, 1, 1.5, 0.5], np.random.default_rng(0))
SLANTED = np.array([0.6, 0.64, 0.48])


def assert_within(found, expected, errors, floor=1e-8):
    for name, curve in expected.items():
        assert (np.abs(found[name] - curve) <= errors * found[f"{name}_error"] + floor).all(), name


@pytest.mark.parametrize("axis", [(0, 0, 1), (1, 0, 0), SLANTED])
@pytest.mark.parametrize(
    "system",
    ["chain:6,periodic,h=0.3", "chain:5,xxz,delta=0.5", "chain:6,periodic,tfi,h=0.4", MIXED],
)
def test_all_the_levels_give_the_dense_curves_along_any_axis(system, axis):
    found = hzlib.thermal(system, TEMPERATURES, axis=axis)
    assert found.method == "exact" and not found.susceptibility_error.any()
    assert_within(found, thermal_curves(hzlib.hamiltonian(system), TEMPERATURES, axis), 0)


def dimer(**keys):
    return dataclasses.replace(hzlib.hamiltonian(n_sites=2, exchange=[[0, 1, 30.0]]), **keys)


def test_a_dimer_follows_bleaney_and_bowers():
    kelvins = np.array([5, 20, 50, 300])
    found = hzlib.thermal(dimer(units="cm-1", g=2.1), kelvins)
    expected = 0.7502965 * 2.1**2 / (3 + np.exp(30 * 1.4387769 / kelvins))
    assert found.chi_t == pytest.approx(expected, rel=1e-5)
    assert found.molar_susceptibility == pytest.approx(expected / kelvins, rel=1e-5)


def test_a_free_spin_has_curies_constant():
    spin = hzlib.Hamiltonian(1, [], [], np.zeros((1, 3)), units="meV", g=2.0)
    assert hzlib.thermal(spin, [2, 300]).chi_t == pytest.approx(0.37515, abs=1e-5)


@pytest.mark.parametrize("tesla", [0, 5])
def test_a_powder_is_the_mean_over_the_sphere(tesla):
    g, magneton = (
        np.array([np.diag([2, 2, 2.4]), np.diag([2.2, 2.2, 1.8])]),
        units.bohr_magneton("K"),
    )

    def grain(direction):
        field = tesla * magneton * direction @ g
        return dimer(units="K", g=g, spins=[1, 0.5], single_ion=9.0, field=field)

    found = hzlib.thermal(grain(np.array([0, 0, 1])), [4, 20], axis="powder")
    expected = {"chi_t": 0, "specific_heat": 0}
    for z, weight in zip(*np.polynomial.legendre.leggauss(12), strict=True):
        direction = np.array([np.sqrt(1 - z * z), 0, z])
        curves = thermal_curves(grain(direction), [4, 20], direction @ g)
        expected["chi_t"] += weight * 0.375148 * curves["susceptibility"] * [4, 20]
        expected["specific_heat"] += weight / 2 * curves["specific_heat"]
    assert_within(found, expected, 1, 1e-5)
    assert found.chi_t_error.max() < 1e-3


@pytest.mark.parametrize("system", ["chain:6,periodic,h=0.3", MIXED])
def test_random_vectors_agree_with_dense_matrices_within_their_errors(system):
    found = hzlib.thermal(system, TEMPERATURES, samples=256)
    assert (found.method, found.samples) == ("lanczos", 256)
    assert 0 < found.susceptibility_error.max() < 0.1 * found.susceptibility.max()
    assert_within(found, thermal_curves(hzlib.hamiltonian(system), TEMPERATURES), 4)


def estimates(width, devices, notes, seconds=1e4, betas=(1.0, 3.0)):
    vectors = Typicality(hzlib.hamiltonian("chain:6,periodic"), None, np.array(betas), 5)
    return vectors.estimates(width, None, jax.devices()[:devices], Clock.start(seconds), notes)


def test_neither_devices_nor_batches_nor_a_resume_change_the_random_vectors():
    notes = {}
    next(estimates(8, 1, notes))
    resumed = estimates(8, 1, notes)
    next(resumed)
    (count, whole, errors), (same, parts, _) = next(estimates(16, 4, {})), next(resumed)
    assert count == same == 16 and errors[1].min() > 1e-2
    assert parts == pytest.approx(whole, abs=1e-3)


def test_temperatures_that_the_steps_did_not_reach_are_withheld():
    ((_, values, _),) = estimates(8, 1, {}, seconds=0, betas=(0.01, 30))
    assert np.isfinite(values[:, 0]).all() and np.isnan(values[:, 1]).all()


@pytest.mark.slow
def test_two_errors_cover_the_exact_value_nineteen_times_in_twenty():
    system, covered = "square:4x3,j1j2,J2=0.5", []
    exact = hzlib.thermal(system, TEMPERATURES)
    for seed in range(100):
        found = hzlib.thermal(system, TEMPERATURES, samples=16, seed=seed)
        names = "thermal_energy", "specific_heat", "entropy", "susceptibility"
        covered.append([np.abs(found[n] - exact[n]) < 2 * found[f"{n}_error"] for n in names])
    shares = np.mean(covered, axis=(0, 2))
    assert (shares >= 0.9).all() and (shares <= 0.99).all(), shares


@pytest.mark.parametrize(
    "system, axis",
    [
        ("chain:5,J2=0.4", "z"),
        ("chain:4,h=0.3", "z"),
        pytest.param("chain:5,xxz,delta=0.5", "x", marks=pytest.mark.slow),
        pytest.param(
            random_any_system([0.5, 1, 0.5, 0.5], np.random.default_rng(1)),
            "x",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_purification_agrees_with_dense_matrices_within_its_errors(system, axis):
    found = hzlib.thermal(system, TEMPERATURES, axis=axis, method="purification")
    probe = np.eye(3)["xyz".index(axis)]
    assert found.converged and found.specific_heat_error.max() < 0.005
    assert_within(found, thermal_curves(hzlib.hamiltonian(system), TEMPERATURES, probe), 2)


def test_a_bond_that_is_too_small_withholds_low_temperatures():
    found = hzlib.thermal("chain:10", [0.1, 10], method="purification", max_bond=8)
    assert np.isnan(found.specific_heat[0]) and np.isfinite(found.specific_heat[1])
    assert not found.converged and any("T = 0.1 are withheld" in one for one in found.warnings)


@pytest.mark.parametrize("method", ["exact", "purification"])
def test_finished_work_is_not_done_again(method):
    system, notes = hzlib.hamiltonian("chain:4"), {}
    settings = ThermalSettings(temperatures=(1, 2), method=method)
    hurried = settings.model_copy(update={"seconds": 1e-9})
    assert np.isnan(thermal(system, hurried, notes=notes).arrays["entropy"]).all()
    first = thermal(system, settings, notes=notes).arrays["entropy"]
    assert thermal(system, hurried, notes=notes).arrays["entropy"] == pytest.approx(first)


@pytest.mark.parametrize("method, size", [("exact", 18), ("lanczos", 26), ("purification", 5000)])
def test_a_job_that_cannot_fit_says_so_before_it_starts(method, size, monkeypatch):
    monkeypatch.setattr(common, "available_memory", lambda: 2e8)
    with pytest.raises(hzlib.HzlibError, match=rf"{method} needs .* GB of memory"):
        hzlib.thermal(f"chain:{size}", [1], method=method)


@needs_shared
@pytest.mark.parametrize("row", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_the_reference_curves_are_met_within_half_a_percent_of_their_peaks(row):
    system = hzlib.hamiltonians(SHARED / "systems" / "thermal.jsonl")[row]
    found = hzlib.thermal(system, system.metadata["temperatures"])
    for name, key in ("specific_heat", "specific_heat"), ("susceptibility", "susceptibility_z"):
        assert found[name] == pytest.approx(system.metadata[key], abs=0.005 * max(found[name]))


@pytest.mark.slow
def test_the_heisenberg_chain_has_bonner_and_fishers_maximum():
    found = hzlib.thermal("chain:100", "0.5..0.8..0.01")
    assert found.susceptibility.max() == pytest.approx(0.1469, rel=0.02)
    assert found.temperatures[found.susceptibility.argmax()] == pytest.approx(0.64, abs=0.03)
