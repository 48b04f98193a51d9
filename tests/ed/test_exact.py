import dataclasses

import numpy as np
import pytest

from hzlib.ed import symmetry
from hzlib.ed.exact import exact_reference, lowest_energies
from hzlib.errors import HzlibError
from hzlib.systems.families import FAMILIES, draw_system
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems
from tests.dense import SHARED, dense_matrix, needs_shared, random_any_system, random_system


@needs_shared
@pytest.mark.parametrize(("name", "count"), [("edge_cases.jsonl", 9), ("panel.jsonl", 96)])
def test_reference_energies_are_reproduced(name, count):
    systems = load_systems([SHARED / "systems" / name])
    assert len(systems) == count
    for system in systems:
        assert lowest_energies(system)[0] == pytest.approx(system.reference.energy, rel=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_levels_and_their_multiplicities_are_those_of_the_dense_matrix(family):
    system = draw_system(family, 8, np.random.default_rng(1))
    expected = np.linalg.eigvalsh(dense_matrix(system))[:7]
    np.testing.assert_allclose(lowest_energies(system, 7), expected, atol=1e-9)


@pytest.mark.parametrize("n_sites", [1, 2, 5, 9])
def test_complex_systems_agree_with_the_dense_matrix_without_being_assembled(n_sites, monkeypatch):
    monkeypatch.setattr(symmetry, "_ASSEMBLED_ENTRIES", 0)
    system = random_system(n_sites, np.random.default_rng(n_sites))
    expected = np.linalg.eigvalsh(dense_matrix(system))[:2]
    np.testing.assert_allclose(lowest_energies(system, 2), expected, atol=1e-9)


def test_lanczos_finds_each_copy_of_a_degenerate_level():
    (ring,) = load_systems(["chain:14,periodic,j1j2,J2=0.5"])
    levels = lowest_energies(ring, 3)
    np.testing.assert_allclose(levels[:2], -3 / 8 * 14, atol=1e-9)  # Majumdar–Ghosh
    assert levels[2] > levels[1] + 0.1


@pytest.mark.parametrize("sz", [-3.5, -0.5, 1.5])
def test_a_sector_gives_the_lowest_level_of_its_block(sz):
    (system,) = load_systems(["chain:7,periodic,xxz,delta=0.3,Dz=0.4,h_disorder=1"])
    block = 3.5 - np.bitwise_count(np.arange(2**7)) == sz
    expected = np.linalg.eigvalsh(dense_matrix(system)[block][:, block])[0]
    assert lowest_energies(system.in_sector(sz))[0] == pytest.approx(expected, abs=1e-10)


def test_twenty_spins_with_no_visible_symmetry_give_the_free_fermion_energy():
    rng = np.random.default_rng(0)
    hops, fields = rng.uniform(0.5, 1.5, 19), 4 * (-1.0) ** np.arange(20)
    pairs = np.stack([np.arange(19), np.arange(1, 20)], axis=1)
    exchange = hops[:, None, None] * np.diag([1.0, 1, 0])
    chain = Hamiltonian(20, pairs, exchange, np.outer(fields, [0, 0, 1]))
    turn = np.array([[0.6, 0, 0.8], [0, 1, 0], [-0.8, 0, 0.6]])
    hidden = chain.rotated(np.tile(turn, (20, 1, 1))).relabelled(rng.permutation(20))
    modes = np.linalg.eigvalsh(np.diag(fields) + np.diag(hops / 2, -1))
    assert lowest_energies(hidden)[0] == pytest.approx(-np.abs(modes).sum() / 2, abs=1e-9)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_do_not_matter(unit):
    (ring,) = load_systems(["chain:12,periodic"])
    scaled = dataclasses.replace(ring, exchange=unit * ring.exchange)
    assert lowest_energies(scaled)[0] / unit == pytest.approx(-5.387390917445, abs=1e-10)


def test_too_large_a_system_is_refused_and_has_no_reference():
    (system,) = load_systems(["square:6x6"])
    assert exact_reference(system) is None
    with pytest.raises(HzlibError, match="36 spins are too many.*hzlib solve"):
        lowest_energies(system)


@needs_shared
def test_higher_spins_and_longer_terms_give_their_reference_energies():
    systems = load_systems([SHARED / "systems" / "any_spin.jsonl"])
    small = [one for one in systems if one.n_sites < 20 and one.tag != "mixed_anisotropic"]
    assert len(small) == 9
    for system in small:
        assert lowest_energies(system)[0] == pytest.approx(system.reference.energy, rel=1e-10)


@pytest.mark.parametrize("assembled", [0, 1e9])
@pytest.mark.parametrize("sz", [None, 0.5])
def test_mixed_spins_with_every_term_agree_with_the_dense_matrix(assembled, sz, monkeypatch):
    monkeypatch.setattr(symmetry, "_ASSEMBLED_ENTRIES", assembled)
    monkeypatch.setattr("hzlib.ed.blocks._MOST_DENSE", 0)
    monkeypatch.setattr("hzlib.ed.blocks._ALWAYS_DENSE", 0)
    system = random_any_system([1, 0.5, 1.5, 0.5, 2], np.random.default_rng(0))
    kept = np.ones(240, bool)
    if sz is not None:
        exchange = system.exchange[:, :1, :1] * np.eye(3)
        scalars = [term for term in system.terms if term.name in ("chirality", "dot_dot")]
        parts = {"exchange": exchange, "field": system.field * [0, 0, 1], "single_ion": 0.3}
        system = dataclasses.replace(system, **parts, terms=scalars, sz=sz)
        kept = 5.5 - np.indices([3, 2, 4, 2, 5]).sum(axis=0).ravel() == sz
    expected = np.linalg.eigvalsh(dense_matrix(system)[kept][:, kept])[:3]
    np.testing.assert_allclose(lowest_energies(system, 3), expected, atol=1e-11)


def test_parts_are_diagonalised_one_by_one():
    dimers = Hamiltonian(100, np.arange(100).reshape(-1, 2), [np.eye(3)] * 50, np.zeros((100, 3)))
    assert lowest_energies(dimers, 3) == pytest.approx([-37.5, -36.5, -36.5])
