"""Spectra against dense matrices and free fermions."""

import numpy as np
import pytest

import hzlib
from tests.dense import SHARED, needs_shared, random_any_system
from tests.experiments.oracles import on_a_line, structure_factor

Q = [0.3, 1]
MIXED = on_a_line(random_any_system([0.5, 1, 0.5, 0.5], np.random.default_rng(0)))


@pytest.mark.parametrize("system", ["chain:5,periodic,xxz,delta=0.5", MIXED])
def test_state_vectors_give_the_dense_spectrum_and_average_the_ground_states(system):
    found = hzlib.dynamics(system, Q, broadening=0.2)
    expected = structure_factor(hzlib.hamiltonian(system), Q, found.omega, 0.2)
    assert found.structure_factor == pytest.approx(expected, abs=1e-8)
    assert found.sum_rule == pytest.approx(1, abs=2e-3) and not found.structure_factor_error.any()


def test_the_sum_rule_shows_what_the_window_misses():
    found = hzlib.dynamics("chain:2", 1, "0..1..0.5", broadening=0.01)
    assert found.static_structure_factor == pytest.approx(0.5) and found.sum_rule == pytest.approx(
        0.5
    )


def test_a_path_runs_through_its_corners():
    from hzlib.config.experiments import DynamicsSettings

    assert DynamicsSettings(q=["0,0..1,0..1,1", "1/2,1/2"]).q[::4] == (
        (0, 0),
        (0.5, 0),
        (1, 0),
        (1, 0.5),
        (1, 1),
    )
    assert DynamicsSettings(q="0..1..0.5").q == ((0,), (0.5,), (1,))
    with pytest.raises(hzlib.HzlibError, match="2 components and the positions have 1"):
        hzlib.dynamics("chain:4", "1,1")


@pytest.mark.parametrize(
    "system, q",
    [
        ("chain:5", 1),
        pytest.param("chain:6,xxz,delta=0.5,h=0.7", 0.3, marks=pytest.mark.slow),
        pytest.param("chain:5,Dx=0.4", 0.3, marks=pytest.mark.slow),
        pytest.param("chain:6,tfi,h=0.7", 1, marks=pytest.mark.slow),
        pytest.param(MIXED, 0.3, marks=pytest.mark.slow),
    ],
)
def test_time_evolution_gives_the_dense_spectrum_under_every_group(system, q):
    found = hzlib.dynamics(system, q, broadening=0.4, method="tdvp")
    expected = structure_factor(hzlib.hamiltonian(system), [q], found.omega, 0.4)
    assert found.method == "tdvp" and found.converged
    assert found.structure_factor == pytest.approx(expected, abs=0.005 * expected.max())


@needs_shared
@pytest.mark.slow
def test_the_random_xx_chain_has_the_spectrum_of_free_fermions():
    system = hzlib.hamiltonians(SHARED / "systems" / "dynamics.jsonl")[0]
    known = system.metadata
    found = hzlib.dynamics(system, known["q"], known["omega"], broadening=known["broadening"])
    assert found.structure_factor[..., 2] == pytest.approx(np.array(known["zz"]), abs=5e-4)


@pytest.mark.slow
def test_the_spectrum_of_a_spin_1_ring_starts_at_its_haldane_gap():
    ring = hzlib.hamiltonian("chain:10,periodic,spin=1")
    gap = hzlib.exact(ring, total_spin=1).energy - -14.0941299549
    found = hzlib.dynamics(ring, 1, "0..1..0.005", broadening=0.05)
    spectrum = found.structure_factor[0, :, 2]
    assert found.omega[spectrum.argmax()] == pytest.approx(gap, abs=0.005)
    assert spectrum[found.omega < gap - 0.25].max() < 1e-4 * spectrum.max()
