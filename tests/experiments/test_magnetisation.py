"""Magnetisation curves against dense matrices."""

import dataclasses

import numpy as np
import pytest

import hzlib
from hzlib.experiments import ground_states
from tests.dense import random_any_system
from tests.experiments.oracles import ground_magnetisation

FERRIMAGNET = dataclasses.replace(
    hzlib.hamiltonian("chain:4"), spins=[0.5, 1, 0.5, 1.5], single_ion=0.2
)
DISORDERED = hzlib.hamiltonian("chain:6,h_disorder=1,seed=2")


@pytest.mark.parametrize(
    "system", ["chain:8,periodic", "chain:5,xxz,delta=2", FERRIMAGNET, DISORDERED]
)
def test_the_ground_state_changes_at_each_step_and_nowhere_else(system):
    found, system = hzlib.magnetisation(system), hzlib.hamiltonian(system)
    assert found.stepped and not found.fields_error.any()
    assert found.magnetisation[-1] == pytest.approx(system.spins.mean())
    above, below = (
        ground_magnetisation(system, found.fields + h, (0, 0, 1)) for h in (1e-7, -1e-7)
    )
    assert found.magnetisation == pytest.approx(above)
    assert found.magnetisation[:-1] == pytest.approx(below[1:])
    assert found.fields[0] == 0 or below[0] == pytest.approx(0)


def test_the_kagome_torus_has_its_plateau_at_a_third_and_its_jump_to_saturation():
    found = hzlib.magnetisation("kagome:2x2,periodic")
    assert found.magnetisation[np.nanargmax(found.plateau_widths)] == pytest.approx(0.5 / 3)
    assert found.fields[-1] == pytest.approx(3)


def test_a_component_that_is_not_conserved_is_swept():
    system, axis = (
        random_any_system([0.5, 1, 0.5, 0.5], np.random.default_rng(0)),
        np.array([2, 1, 2]) / 3,
    )
    found = hzlib.magnetisation(system, axis="2,1,2", fields="0..3..1")
    assert found.magnetisation == pytest.approx(
        ground_magnetisation(system, range(4), axis), abs=1e-7
    )


def test_the_swept_field_replaces_the_systems_own_and_is_taken_from_above():
    found = hzlib.magnetisation("chain:3,h=0.7", fields=[0, 1, 1.5, 2])
    assert found.magnetisation == pytest.approx(np.array([1, 1, 3, 3]) / 6)
    assert "takes the place" in found.warnings[0]


def test_tesla_act_through_each_sites_g():
    g = np.array([np.diag([2, 2, 2.6]), np.diag([2, 2, 1.7])])
    dimer = dataclasses.replace(hzlib.hamiltonian("chain:2"), units="meV", g=g)
    found, probe = hzlib.magnetisation(dimer, tesla=[3, 20]), g[:, 2]
    assert found.moment == pytest.approx(
        ground_magnetisation(dimer, 0.0578838 * found.tesla, probe), 1e-5
    )
    alike = hzlib.magnetisation(dataclasses.replace(dimer, g=2.0))
    assert (alike.tesla, alike.moment) == pytest.approx((1 / 0.1157676, 1), 1e-6)


@pytest.mark.parametrize(
    "options", [{}, pytest.param({"axis": "x", "fields": [0.5, 2]}, marks=pytest.mark.slow)]
)
def test_sweeps_give_the_curve_where_diagonalisation_cannot(options, monkeypatch):
    exact = hzlib.magnetisation("chain:6,xxz,delta=0.5", **options)
    monkeypatch.setattr(ground_states, "search_of", lambda *_, **__: None)
    swept = hzlib.magnetisation("chain:6,xxz,delta=0.5", **options)
    assert swept.method == "dmrg" and swept.converged
    assert swept.fields == pytest.approx(exact.fields, abs=1e-6)
    assert swept.magnetisation == pytest.approx(exact.magnetisation, abs=1e-4)
