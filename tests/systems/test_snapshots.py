"""Snapshots against Born's rule on dense vectors."""

import json
from functools import reduce

import numpy as np
import pytest
from scipy.stats import chisquare, unitary_group

import hzlib
from hzlib.errors import HzlibError
from hzlib.network.snapshots import tree_outcomes, vector_outcomes
from hzlib.network.state import Tree, isometric, written_out
from tests.dense import dense_matrix, random_shape, spin_matrices


def follows(outcomes, sizes, weights):
    counts = np.bincount(np.ravel_multi_index(outcomes.T, sizes), minlength=len(weights))
    expected, common = len(outcomes) * weights, len(outcomes) * weights > 1e-6
    return not counts[~common].any() and chisquare(counts[common], expected[common]).pvalue > 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_outcomes_of_any_tree_in_any_bases_follow_borns_rule(seed):
    rng, sizes = np.random.default_rng(seed), [2, 3, 2, 4, 2]
    children, bonds = random_shape(5, rng), [*sizes, 3, 3, 3, 1]
    shapes = [(bonds[a], bonds[b], bonds[5 + k], 2) for k, (a, b) in enumerate(children)]
    tensors = tuple(rng.normal(size=shape) @ [1, 1j] for shape in shapes)
    tree = isometric(Tree(children, tensors, np.ones(1)))
    bases = [unitary_group.rvs(size, random_state=rng) for size in sizes]
    vector = written_out(tree).ravel()
    weights = np.abs(reduce(np.kron, bases).conj().T @ vector) ** 2
    assert follows(tree_outcomes(tree, bases, 50_000, rng), sizes, weights)
    assert follows(vector_outcomes(vector, bases, 50_000, rng), sizes, weights)


@pytest.mark.parametrize("solver", [hzlib.exact, hzlib.solve])
@pytest.mark.parametrize("spec", ["chain:3,spin=1,Dx=0.5,hy=0.7,hx=0.2", "ring:3,spin=1/2"])
def test_snapshots_are_of_the_whole_ground_space_along_each_sites_axis(solver, spec):
    system = hzlib.hamiltonian(spec)
    energies, vectors = np.linalg.eigh(dense_matrix(system))
    ground, spin = vectors[:, energies < energies[0] + 1e-9], system.spins[0]
    bases = [np.linalg.eigh(matrix)[1][:, ::-1] for matrix in spin_matrices(spin)]
    weights = (np.abs(reduce(np.kron, bases).conj().T @ ground) ** 2).mean(axis=1)
    shots = solver(system).snapshots(20_000, "xyz")
    assert follows((spin - shots).astype(int), [len(bases[0])] * 3, weights)


def test_the_command_and_the_api_give_the_same_snapshots(run):
    spec = "chain:4,J=0,h=-1,direction=111"
    along = json.loads(run("exact", spec, "--snapshots", "5", "--basis", "1,1,1", "--json")[1])
    assert along["snapshots"] == [[0.5] * 4] * 5
    shots = json.loads(run("exact", spec, "--snapshots", "5", "--json")[1])["snapshots"]
    assert hzlib.exact(spec, snapshots=5).snapshots().tolist() == shots
    lines = run("exact", spec, "--snapshots", "5")[1].splitlines()
    assert [[float(word) for word in line.split()[1:]] for line in lines[:5]] == shots


@pytest.mark.parametrize("basis", ["xy", "w", [0, 0, 0]])
def test_a_basis_that_does_not_fit_is_refused(basis):
    with pytest.raises(HzlibError, match="basis"):
        hzlib.exact("chain:4", snapshots=1, basis=basis)
