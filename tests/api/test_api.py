import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import h5py
import networkx as nx
import numpy as np
import pytest

import hzlib
from hzlib.store.states import save_state
from tests.dense import HALF_PAULI, dense_matrix, operator, random_system

SAMPLES = Path(__file__).parents[1] / "samples"
TRIANGLE = {"n_sites": 3, "exchange": [[0, 1, 1], [1, 2, 1], [0, 2, 1]]}


@pytest.fixture(scope="module")
def solved():
    """Seven spins with random 3×3 couplings and shuffled labels, and their dense ground state."""
    rng = np.random.default_rng(7)
    system = random_system(7, rng).relabelled(rng.permutation(7))
    energies, vectors = np.linalg.eigh(dense_matrix(system))
    return hzlib.solve(system, states=2), energies, vectors[:, 0]


def test_arrays_graphs_lattices_and_files_give_one_hamiltonian(tmp_path):
    graph = nx.cycle_graph(4)
    (tmp_path / "ring.csv").write_text("i,j,J\n0,1,2\n1,2,2\n2,3,2\n3,0,2\n")
    ways = [
        hzlib.hamiltonian(n_sites=4, exchange=[[i, (i + 1) % 4, 2] for i in range(4)]),
        hzlib.hamiltonian(J=2 * nx.to_numpy_array(graph)),
        hzlib.hamiltonian(J=nx.to_numpy_array(graph) / 2, convention="pauli"),
        hzlib.hamiltonian(graph, default_weight=2),
        hzlib.hamiltonian("chain:4,periodic", J=np.float64(2)),
        hzlib.hamiltonian(lattice="chain", size=4, periodic=True, J=2),
        hzlib.hamiltonian({"lattice": "chain", "size": 4, "J": 1}, periodic=True, J=2),
        hzlib.hamiltonian(tmp_path / "ring.csv"),
    ]
    assert len({system.fingerprint for system in ways}) == 1
    assert np.linalg.eigvalsh(dense_matrix(ways[0]))[0] == pytest.approx(-4)


def test_a_solved_state_has_the_dense_ground_state_s_observables(solved):
    state, energies, vector = solved
    turned = np.array([[operator(7, {i: s}) @ vector for s in HALF_PAULI] for i in range(7)])
    correlations = np.einsum("iax,jbx->ijab", turned.conj(), turned).real
    halves = vector.reshape([2] * 7).transpose(1, 4, 6, 0, 2, 3, 5).reshape(8, -1)
    purity = (np.linalg.svd(halves)[1] ** 4).sum()
    found = state.observables()
    for value, expected in [
        (state.energies, energies[:2]),
        (state.summary()["gap"], energies[1] - energies[0]),
        (state.spin(), (turned @ vector.conj()).real),
        (state.correlations(), correlations),
        (state.correlations(np.array([[5, 2], [0, 6]])), correlations[[5, 0], [2, 6]]),
        (found["total_s2"], np.einsum("ijaa->", correlations)),
        (found["exchange_energy"] + found["field_energy"], energies[0] - state.system.offset),
        (state.summary(renyi2=np.array([1, 4, 6]))["renyi2"], -np.log(purity)),
        (abs(state.overlap(hzlib.solve(state.system, seed=1))), 1),
    ]:
        np.testing.assert_allclose(value, expected, rtol=0, atol=1e-6)
    assert state.converged and state.warnings == []


def test_the_triangle_is_reported_as_fourfold_degenerate():
    state = hzlib.solve(TRIANGLE, states=2)
    assert state.summary()["degeneracy"] == 4
    assert any("degenerate: 4 levels" in text for text in state.warnings)


@pytest.mark.slow
def test_a_heisenberg_chain_of_128_spins_has_central_charge_one():
    """S(l) = (c/6) ln d + a + b (−1)^l / √d, with the chord d = sin(π l / N)."""
    found = hzlib.solve("chain:128", sz=0, max_bond=48, max_sweeps=6, seconds=600).observables()
    blocks = [{site} for site in range(128)]
    for left, right in found["tree/children"]:
        blocks.append(blocks[left] | blocks[right])
    ends = [set(range(size)) for size in range(8, 121)]
    cuts = [k for k, block in enumerate(blocks) if block in ends or blocks[-1] - block in ends]
    lengths = found["entropy/sites"][cuts]
    chord = np.sin(np.pi * lengths / 128)
    terms = np.column_stack([np.log(chord) / 6, chord**0, (-1.0) ** lengths / np.sqrt(chord)])
    assert len(cuts) > 50
    assert np.linalg.lstsq(terms, found["entropy/von_neumann"][cuts])[0][0] == pytest.approx(
        1, abs=0.15
    )


@pytest.mark.parametrize("n_sites", [1, 5])
def test_local_estimators_are_ratios_of_dense_amplitudes(n_sites):
    system = random_system(n_sites, np.random.default_rng(2))
    # A state that is no eigenstate, so that its local energies differ.
    other = random_system(n_sites, np.random.default_rng(3))
    vector = np.linalg.eigh(dense_matrix(other))[1][:, 0]
    state = hzlib.State(system, dataclasses.replace(hzlib.solve(other)._refined, converged=False))
    walkers = hzlib.step(hzlib.burn_in(state, 3))
    found = walkers.quaternions, hzlib.local_energy(walkers), hzlib.local_spin(walkers)
    for q, energy, spin in zip(*found, strict=True):
        bra = np.ones(1)
        for spinor in q[:, ::2] + 1j * q[:, 1::2]:
            bra = np.kron(bra, spinor.conj())
        bra /= bra @ vector
        assert energy == pytest.approx(bra @ dense_matrix(system) @ vector, rel=1e-5)
        spins = [
            [bra @ operator(n_sites, {i: s}) @ vector for s in HALF_PAULI] for i in range(n_sites)
        ]
        np.testing.assert_allclose(spin, spins, atol=1e-5)


def test_walkers_keep_to_the_state_s_distribution_and_repeat_with_their_seed(solved):
    state = solved[0]
    first = hzlib.burn_in(state, 4000, seed=5)
    second = hzlib.step(first)
    third = hzlib.step(second)
    np.testing.assert_array_equal(hzlib.step(first).quaternions, second.quaternions)
    assert (second.quaternions != third.quaternions).mean() > 0.9
    for walkers in first, third:
        spins = hzlib.local_spin(walkers).real
        assert (abs(spins.mean(0) - state.spin()) < 4.5 * spins.std(0) / 4000**0.5).all()


def test_a_saved_state_comes_back_whole(solved, tmp_path):
    state = solved[0]
    state.save(str(tmp_path / "new" / "state.h5"))
    loaded = hzlib.load(tmp_path / "new" / "state.h5")
    assert loaded.summary() == state.summary()
    assert loaded.system.fingerprint == state.system.fingerprint
    assert loaded.overlap(state) == pytest.approx(1)


def test_the_sample_of_a_saved_state_still_opens():
    state = hzlib.load(SAMPLES / "saved-state-1.h5")
    assert state.system.parameters == {"J": 2} and state.energy == pytest.approx(-1.5)
    assert state.summary()["fidelity"] == pytest.approx(1)
    np.testing.assert_allclose(state.correlations()[0, 1], -np.eye(3) / 4, atol=1e-9)


def test_files_that_are_no_saved_state_are_refused(solved, tmp_path):
    (tmp_path / "text").write_text(json.dumps(TRIANGLE))
    h5py.File(tmp_path / "empty", "w").close()
    save_state(tmp_path / "bare", hzlib.solve(TRIANGLE)._refined)
    for name, message in [
        ("absent", "no such file"),
        ("text", "hzlib.hamiltonian"),
        ("empty", "not"),
        ("bare", "holds no Hamiltonian"),
    ]:
        with pytest.raises(hzlib.HzlibError, match=f"{name}.*{message}"):
            hzlib.load(tmp_path / name)
    for path in tmp_path, tmp_path / "text" / "state.h5":
        with pytest.raises(hzlib.HzlibError, match="cannot write there"):
            solved[0].save(path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: hzlib.hamiltonian(), "Give a file"),
        (lambda _: hzlib.hamiltonian("chain:4,6"), "there are 2.*hzlib.hamiltonians"),
        (lambda _: hzlib.hamiltonian("a.csv", duplicate="sum"), "Did you mean 'duplicates'"),
        (lambda _: hzlib.hamiltonian("a.csv", duplicates="all"), "duplicates: .*'once'"),
        (lambda _: hzlib.hamiltonian(np.eye(2)), "is not a system"),
        (lambda _: hzlib.solve(TRIANGLE, max_bond=0), "max_bond: .*not 0"),
        (lambda _: hzlib.solve(TRIANGLE, seed=-1), "seed: "),
        (lambda _: hzlib.solve(TRIANGLE, start=3), "start: give what hzlib.solve returns"),
        (lambda state: hzlib.solve(TRIANGLE, start=state), "start has 7 sites"),
        (lambda _: hzlib.prepare(TRIANGLE, 3), "model: give a path"),
        (lambda _: hzlib.sweep("chain:4,J=1,2", "j"), "Did you mean 'J'"),
        (lambda _: hzlib.sweep("chain:4,6", "size"), "of one size"),
        (lambda _: hzlib.sweep("chain:4", "h"), "List its values"),
        (lambda _: hzlib.sweep("chain:4,J=1,2", None), "along"),
        (lambda state: state.correlations([(0, 7)]), "site 7"),
        (lambda state: state.correlations([(0, -1)]), "pairs: "),
        (lambda state: state.summary(renyi2=[9]), "site 9"),
        (lambda state: hzlib.burn_in(state, 0), "walkers: "),
        (lambda state: hzlib.local_energy(state), "hzlib.burn_in"),
    ],
)
def test_a_bad_call_is_refused_with_a_remedy(solved, call, message):
    with pytest.raises(hzlib.HzlibError, match=message):
        call(solved[0])


def test_imports_are_lazy_and_nothing_changes_jax_s_settings_or_the_environment():
    script = f"""
import os, sys, hzlib
assert "numpy" not in sys.modules
from hzlib import *
exact = solve("chain:4").energy
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values), dict(os.environ)
state = prepare("chain:4", {str(SAMPLES / "model-1.eqx")!r})
assert exact < state.energy == state.summary()["model_energy"] < 0
assert before == (dict(jax.config.values), dict(os.environ))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
