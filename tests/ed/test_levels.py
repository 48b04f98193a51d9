import numpy as np
import pytest

from hzlib.ed import blocks, symmetry
from hzlib.ed.blocks import _rayleigh_ritz
from hzlib.ed.levels import Search
from hzlib.ed.symmetry import Symmetry
from hzlib.systems.load import load_systems
from tests.ed.cases import Oracle, drawn_system


def check_levels(system, count):
    oracle, spectrum = Oracle(system), Search(system).spectrum(count)
    levels = spectrum.levels[:count]
    energies = np.array([level.energy for level in levels]) - system.offset
    tolerance = 1e-13 * oracle.norm + 1e-15
    np.testing.assert_allclose(energies, oracle.energies[:count], rtol=0, atol=tolerance)
    vectors = np.array([level.state().to_vector() for level in levels]).T
    np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(count), atol=1e-3)
    assert np.abs(oracle.matrix @ vectors - energies * vectors).max() < 100 * tolerance
    for level, vector in zip(levels, vectors.T, strict=True):
        oracle.check_labels(vector, level.labels)
    state, pairs = levels[-1].state(), np.argwhere(np.ones((system.n_sites,) * 2))
    spin, correlations = oracle.means(vectors[:, -1:])
    np.testing.assert_allclose(state.spin(), spin, atol=1e-10)
    np.testing.assert_allclose(state.correlations(pairs), correlations[*pairs.T], atol=1e-10)
    if ground := oracle.ground_space():
        assert spectrum.degeneracy == ground[0].shape[1] or spectrum.gap is None


@pytest.mark.parametrize("seed", range(45))
def test_levels_labels_and_states_are_the_dense_ones(seed, monkeypatch):
    monkeypatch.setattr(symmetry, "_WORTH_A_SEARCH", 0)
    if seed % 2:
        monkeypatch.setattr(blocks, "_ALWAYS_DENSE", 8)
        monkeypatch.setattr(blocks, "_MOST_DENSE", 8)
    check_levels(drawn_system(seed, 3 + seed % 5), 7)


@pytest.mark.parametrize("spec", ["square:3x3,periodic,Dz=0.3", "triangular:3x3,periodic,tfi,h=1"])
def test_the_blocks_hold_the_whole_spectrum(spec, monkeypatch):
    monkeypatch.setattr(symmetry, "_WORTH_A_SEARCH", 0)
    (system,) = load_systems([spec])
    found = Symmetry(system)
    levels = [
        np.tile(np.linalg.eigvalsh(block.matrix().toarray()), len(block.images))
        for block in found.blocks()
    ]
    assert len(found.permutations) == 9
    np.testing.assert_allclose(
        found.scale * np.sort(np.concatenate(levels)), Oracle(system).energies, atol=1e-12
    )


@pytest.mark.parametrize("keys", ["", ",J=-1", ",J=-1,h=0.3"])
def test_each_total_spin_has_its_lowest_levels(keys):
    (system,) = load_systems([f"chain:8,periodic,J2=0.2{keys}"])
    oracle = Oracle(system)
    values, states = np.linalg.eigh(sum(one @ one for one in oracle.total).toarray())
    for spin in range(5):
        basis = states[:, np.abs(values - spin * (spin + 1)) < 1e-6]
        expected = np.linalg.eigvalsh(basis.conj().T @ oracle.matrix @ basis)[:8]
        levels = Search(system, total_spin=spin).spectrum(8).levels[:8]
        assert [level.energy for level in levels] == pytest.approx(expected, abs=1e-11)
        oracle.check_labels(levels[-1].state().to_vector(), levels[-1].labels)


def test_the_rounding_of_a_long_vectors_norm_does_not_split_a_level():
    size, level = 10**6, -4.7642983587
    vector = np.full((1, size), (1 + 1e-13) / size**0.5)
    assert _rayleigh_ritz(vector, level * vector)[0] == pytest.approx([level], abs=2e-15, rel=0)
