"""Tables of measurements, and fits to them."""

import dataclasses

import numpy as np
import pytest

import hzlib
from hzlib.experiments.data import read_data
from tests.experiments.oracles import thermal_curves

KELVINS = np.geomspace(2, 300, 30)


def chi_t(J, g):
    curves = thermal_curves(hzlib.hamiltonian("chain:4,periodic", J=J), KELVINS)
    return 0.375148 * g**2 * 4 * curves["susceptibility"] * KELVINS


def ring(J):
    return dataclasses.replace(
        hzlib.hamiltonian(n_sites=4, exchange=[[i, (i + 1) % 4, J] for i in range(4)]), units="K"
    )


@pytest.mark.parametrize("has_errors", [True, False])
def test_fits_to_noisy_data_recover_J_and_g_within_their_errors(has_errors):
    clean, pulls = chi_t(23.0, 2.15), []
    for seed in range(4):
        data = {"T": KELVINS, "chi_t": clean + np.random.default_rng(seed).normal(0, 0.01, 30)}
        data |= {"error": np.full(30, 0.01)} if has_errors else {}
        found = hzlib.thermal(ring(10.0), data=data, fit="J,g")
        pulls += [(found.fit_J - 23) / found.fit_J_error, (found.fit_g - 2.15) / found.fit_g_error]
    assert 0.4 < np.sqrt(np.mean(np.square(pulls))) < 1.6
    assert found.chi_t == pytest.approx(clean, abs=0.02)


def test_any_number_of_a_spec_can_be_fitted():
    temperatures = np.linspace(0.2, 2, 10)
    heat = thermal_curves(hzlib.hamiltonian("chain:5,J=1.3,J2=0.2"), temperatures)["specific_heat"]
    found = hzlib.thermal("chain:5,J2=0.3", data={"T": temperatures, "C": heat}, fit=["J", "J2"])
    assert (found.fit_J, found.fit_J2) == pytest.approx((1.3, 0.2), abs=1e-6)


def test_a_parameter_that_the_data_do_not_feel_has_no_error():
    heat = thermal_curves(ring(20.0), KELVINS)["specific_heat"]
    found = hzlib.thermal(ring(15.0), data={"T": KELVINS, "specific_heat": heat}, fit="J,g")
    assert found.fit_J == pytest.approx(20) and found.fit_g_error is None
    assert "do not determine" in found.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "T,chi_t,error\n2,0.5,0.1\n10,1.5,0.2\n",
        "\ufeffT (K);χT (cm³ K/mol);σ\r\n2;0,5;0,1\r\n10;1,5;0,2\r\n\r\n",
        "# sample 3\n# T [K]  chiT [emu K mol-1]  dchiT\n 2  0.5  0.1\n10  1.5  2e-1\n",
        'Temperature / K\t"note"\tXmT\tXmT err\n2\tcold\t0.5\t0.1\n10\t\t1.5\t0.2\n',
    ],
)
def test_a_table_reads_alike_however_it_was_saved(text, tmp_path):
    (path := tmp_path / "data.txt").write_text(text, encoding="utf-8", newline="")
    arrays = {name: own.tolist() for name, own in read_data(path).arrays().items()}
    assert arrays == {
        "data/temperatures": [2, 10],
        "data/chi_t": [0.5, 1.5],
        "data/chi_t_error": [0.1, 0.2],
    }


@pytest.mark.parametrize(
    "text, message",
    [
        ("2,0.5\n10,1.5\n", "a header"),
        ("T,counts\n2,5\n", "Name one T"),
        ("T,chi_t\n2,0.5\n10,oops\n", "line 3"),
        ("T,chi_t\nn/a,0.5\n10,1.5\n", "line 2"),
        ("T,chi_t\n0,0.5\n", "above 0"),
        ("T,chi (m3/mol)\n2,0.5\n", "unit is not known"),
        ("T (mK),chi_t\n2,0.5\n", "unit is not known"),
        ("T,chi\n2,0.5\n", "for a site or for a mole"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(text, message, tmp_path):
    (path := tmp_path / "data.csv").write_text(text)
    with pytest.raises(hzlib.HzlibError, match=message):
        hzlib.thermal(ring(1.0), data=path)
