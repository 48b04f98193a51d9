"""Whatever is given about a drawn system agrees with its dense matrix."""

import numpy as np
import pytest
from scipy import sparse

import hzlib
from tests.dense import sparse_matrix
from tests.ed.cases import Oracle, drawn_system


def check(system, oracle, state, count):
    row, tolerance = state.summary(), 1e-13 * oracle.norm + 1e-15
    if count > 1:
        energies = np.array(row["energies"]) - system.offset
        np.testing.assert_allclose(energies, oracle.energies[:count], rtol=0, atol=tolerance)
        gap = oracle.energies[1] - oracle.energies[0]
        assert gap < tolerance if row["gap"] is None else abs(row["gap"] - gap) < tolerance
        for level in state.levels:
            oracle.check_labels(level.to_vector(), level.labels)
    if (ground := oracle.ground_space()) is None:
        return False
    vectors, uncertainty = ground
    notes = " ".join(row["warnings"])
    if row["degeneracy"] == 1 < vectors.shape[1]:  # a theorem sees a gap that the oracle cannot
        return False
    assert row["degeneracy"] in (vectors.shape[1], None) and state.converged
    if "one ground configuration" in notes:
        vectors = state.to_vector()[:, None]
        assert abs(np.vdot(vectors, oracle.matrix @ vectors) - oracle.energies[0]) < tolerance
    if "Observables are withheld" in notes:
        return False
    spin, correlations = oracle.means(vectors)
    np.testing.assert_allclose(state.spin(), spin, rtol=0, atol=uncertainty)
    np.testing.assert_allclose(state.correlations(), correlations, rtol=0, atol=uncertainty)
    return True


def check_seeds(seeds, sizes):
    """The systems' labels are shuffled, and the solver's seed varies."""
    compared = []
    for seed in seeds:
        system = drawn_system(seed, sizes[seed % len(sizes)])
        oracle = Oracle(system)
        solve, count = [(hzlib.exact, 4), (hzlib.solve, 4), (hzlib.solve, 1)][seed // 9 % 3]
        options = {"seed": seed, "seconds": 600} if solve is hzlib.solve else {}
        state = solve(system, states=count, observables=True, **options)
        try:
            compared.append(check(system, oracle, state, count))
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
    assert np.mean(compared) > 0.7


def test_small_systems_agree_with_the_dense_matrix():
    check_seeds(range(27), [3, 4, 5, 6])


@pytest.mark.slow
def test_hundreds_of_systems_agree_with_the_dense_matrix():
    check_seeds(range(27, 243), [3, 4, 5, 5, 6, 7, 8])


@pytest.mark.slow
def test_nine_to_fourteen_spins_agree_with_the_dense_matrix():
    """Above 11 spins only the kinds that conserve S_z, and Ising's, have blocks of a fit size."""
    check_seeds(range(243, 270), [9, 10, 9, 11])
    check_seeds(
        [seed for seed in range(270, 297) if seed % 9 in (0, 2, 3, 7)], [12, 13, 12, 12, 14]
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_fourteen_spins_with_very_unequal_couplings_have_the_levels_of_their_blocks(seed):
    """The oracle is dense within one S_z."""
    rng, n_sites = np.random.default_rng(seed), 12 + seed % 3
    pairs = [(i, (i + step) % n_sites) for i in range(n_sites) for step in (1, 3)[: 1 + seed % 2]]
    bonds = [
        [i, j, size * np.array([1, 1, 1 + seed % 2])]
        for (i, j), size in zip(pairs, 10 ** rng.uniform(-8, 0, len(pairs)), strict=True)
    ]
    system = hzlib.hamiltonian(n_sites=n_sites, exchange=bonds)
    downs = 5 if n_sites < 14 else 4
    block = np.flatnonzero(np.bitwise_count(np.arange(2**n_sites)) == downs)
    expected = np.linalg.eigvalsh(sparse_matrix(system)[block][:, block].real.toarray())[:3]
    state = hzlib.solve(system, sz=n_sites / 2 - downs, states=3)
    np.testing.assert_allclose(state.energies, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    "n_sites", [8, *(pytest.param(size, marks=pytest.mark.slow) for size in (9, 10, 11, 12))]
)
def test_every_momentum_of_a_ring_has_its_lowest_level(n_sites):
    keys = ["J2=0.3", "xxz,J=-1,delta=2", "J=-1,h=0.3", "tfi,h=0.4", "xxz,delta=-0.5,Dz=0.3"]
    system = hzlib.hamiltonian(f"chain:{n_sites},periodic,{keys[n_sites % 5]}")
    matrix, states = sparse_matrix(system), np.arange(2**n_sites)
    # Site 0 is the highest bit, so a shift to the right moves each spin from x to x + 1.
    images = np.array([(states >> k | states << n_sites - k) % 2**n_sites for k in range(n_sites)])
    images = images[:, images.min(axis=0) == states]
    columns = np.broadcast_to(np.arange(images.shape[1]), images.shape)
    for step in range(n_sites):
        phases = np.exp(2j * np.pi * step * np.arange(n_sites) / n_sites)[:, None] + 0 * images
        waves = sparse.csc_array((phases.ravel(), (images.ravel(), columns.ravel())))
        norms = sparse.linalg.norm(waves, axis=0)
        waves = waves[:, norms > 1e-6] / norms[norms > 1e-6]
        lowest = np.linalg.eigvalsh((waves.conj().T @ matrix @ waves).toarray())[0]
        state = hzlib.solve(system, symmetry=True, momentum=2 * step / n_sites)
        assert state.energy == pytest.approx(lowest, abs=1e-11)
