import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import eigsh

import hzlib
from hzlib.dmrg.starts import product_tree
from hzlib.network.block_state import plain
from hzlib.network.fidelity import fidelity, fidelity_columns
from hzlib.network.state import balanced_shape, chain_shape, random_tree
from hzlib.systems.lines import lines, solving_order
from hzlib.workers import in_workers
from tests.campaign.site import Site
from tests.dense import HALF_PAULI, dense_vector, operator, random_shape, random_system

CHI = "fidelity_susceptibility"


def dense_ising(n_sites, field):
    """The ring's ground state, found among the states that flipping every spin leaves alike."""
    states = np.arange(2**n_sites)
    spins = 0.5 - (states[:, None] >> np.arange(n_sites) & 1)
    matrix = sparse.diags_array((spins * np.roll(spins, 1, 1)).sum(1))
    for site in range(n_sites):
        matrix += sparse.coo_array(([field / 2] * len(states), (states, states ^ 1 << site)))
    vector = eigsh(matrix, 1, which="SA", v0=(-1.0) ** np.bitwise_count(states))[1][:, 0]
    vector += vector[::-1]
    return vector / np.linalg.norm(vector)


def free_fermions(n_sites, low, high):
    """χ_F from the Bogoliubov angles of the Ising ring."""
    waves = np.pi * np.arange(1, n_sites, 2) / n_sites
    first, second = (np.arctan2(np.sin(waves), 2 * h - np.cos(waves)) / 2 for h in (low, high))
    return -2 * np.log(np.cos(first - second)).sum() / (high - low) ** 2


def test_the_ising_ring_of_12_spins_matches_dense_vectors():
    fields = np.arange(1, 9) / 10
    states = hzlib.sweep(hzlib.hamiltonians("chain:12,periodic,tfi", h=fields), "h")
    vectors = np.array([dense_ising(12, field) for field in fields])
    expected = -2 * np.log(abs(np.vecdot(vectors[1:], vectors[:-1]))) / 0.1**2
    first, *rows = (state.summary() for state in states)
    assert CHI not in first
    np.testing.assert_allclose([row[CHI] for row in rows], expected, rtol=1e-5)
    np.testing.assert_allclose([row["fidelity_midpoint"] for row in rows], fields[1:] - 0.05)


@pytest.mark.slow
def test_the_ising_ring_of_64_spins_peaks_at_the_critical_field():
    """The sweep begins where the tree breaks the symmetry, and ends where it does not."""
    spec = "chain:64,periodic,tfi,h=0.32..0.68..0.04"
    states = hzlib.sweep(spec, "h", max_bond=16, max_sweeps=4, seconds=600)
    at, found = np.array(
        [(row["fidelity_midpoint"], row[CHI]) for row in map(hzlib.State.summary, states[1:])]
    ).T
    assert at[found.argmax()] == pytest.approx(0.5, rel=0.1)
    expected = [free_fermions(64, h - 0.02, h + 0.02) for h in at]
    np.testing.assert_allclose(found, expected, rtol=0.05)


@pytest.mark.parametrize(
    ("spec", "axes"),
    [
        ("chain:4,xyz,Jx=0.3", [0, 2]),
        ("chain:5,xyz,Jx=0.3", [2]),
        ("chain:5,hy=1", [1]),
        ("chain:1,hx=1", [0]),
        ("chain:4,hx=1,hz=1", []),
    ],
)
def test_fidelity_is_that_of_dense_vectors_in_their_common_sector(spec, axes):
    system, rng = hzlib.hamiltonian(spec), np.random.default_rng(1)
    n = system.n_sites
    shape = random_shape(n, rng)
    trees = [random_tree(shape, 3, rng) for _ in range(2)]
    projected = [np.array([dense_vector(tree) for tree in trees]).T]
    for axis in axes:
        turn = operator(n, dict.fromkeys(range(n), 2 * HALF_PAULI[axis]))
        projected = [pair + sign * turn @ pair for pair in projected for sign in (1, -1)]
    pair = max(projected, key=lambda pair: abs(np.vdot(*pair.T)))
    expected = abs(np.vdot(*pair.T)) / np.linalg.norm(pair, axis=0).prod()
    assert fidelity((system, system), *map(plain, trees)) == pytest.approx(expected)


def test_a_flip_between_two_symmetry_broken_states_is_no_transition():
    system = hzlib.hamiltonian("chain:30,tfi,J=-1,h=0.01")
    up, down = (
        plain(product_tree(chain_shape(range(30)), np.tile([0, 0, z], (30, 1)))) for z in (1, -1)
    )
    assert fidelity((system, system), up, down) == pytest.approx(1)
    biased = hzlib.hamiltonian("chain:30,tfi,J=-1,h=0.01,hz=0.01")
    assert fidelity((biased, biased), up, down) == pytest.approx(0)


def test_at_a_level_crossing_the_true_ground_state_is_found_and_the_number_withheld():
    states = hzlib.sweep("chain:2,h=0.5,0.8,1.2,1.5", "h")
    assert [state.energy for state in states] == pytest.approx([-0.75, -0.75, -0.95, -1.25])
    _, below, crossing, above = (state.summary() for state in states)
    assert [below[CHI], above[CHI]] == pytest.approx([0, 0], abs=1e-9)
    assert CHI not in crossing and "between h = 0.8 and 1.2" in crossing["warnings"][0]


def test_a_coarse_step_and_unlike_trees_get_warnings():
    assert "only 0.32" in hzlib.sweep("chain:1,hx=1,hz=-3,3", "hz")[1].warnings[0]
    rng = np.random.default_rng(0)
    systems = hzlib.hamiltonians("chain:30,h=1,2")
    trees = [
        plain(random_tree(shape(range(30)), 2, rng)) for shape in (chain_shape, balanced_shape)
    ]
    (warning,) = fidelity_columns("h", *zip(systems, trees, strict=True))["warnings"]
    assert "withheld" in warning


def test_lines_join_only_systems_that_differ_in_the_parameter_alone():
    spec = "chain:4,6,tfi,h=0.5,0,0.2"
    lone = dataclasses.replace(random_system(4, np.random.default_rng(0)), parameters={"h": "x"})
    systems = hzlib.hamiltonians([spec, lone, spec, "chain:4,h=3,1,2"])
    found = lines(systems, "h")
    assert found == [[1, 2, 0], [4, 5, 3], [6], [8, 9, 7], [11, 12, 10], [14, 15, 13]]
    # From the end with more terms, or else from the one listed first.
    assert solving_order(systems, found[0]) == [0, 2, 1]
    assert solving_order(systems, [14, 15]) == [14, 15]
    assert solving_order(systems, found[-1]) == [13, 15, 14]


def test_the_command_follows_each_size_and_prints_rows_in_the_input_s_order(tmp_path):
    arguments = ["solve", "chain:4,6,periodic,tfi,h=0.5,0,0.25", "--along", "h", "--json"]
    command = [sys.executable, "-c", "from hzlib.cli.app import main; main()", *arguments]
    output = subprocess.check_output([*command, "--out", tmp_path], text=True)
    expected = [
        value
        for n in (4, 6)
        for value in (free_fermions(n, 0.25, 0.5), None, free_fermions(n, 0, 0.25))
    ]
    assert [json.loads(line).get(CHI) for line in output.splitlines()] == pytest.approx(expected)
    assert '"parameters":["size","h"]' in (tmp_path / "report" / "index.html").read_text("utf-8")


def test_an_item_waits_for_the_one_that_it_follows():
    options = {"cores": 2, "prepare": bool, "after": {0: 2, 2: 1, 3: 0}}
    assert list(in_workers(abs, [-5, -6, -7, -8], **options)) == [(1, 6), (2, 7), (0, 5), (3, 8)]


@pytest.mark.slow
def test_a_campaign_follows_a_sweep_and_refines_only_the_points_that_are_added(tmp_path):
    spec = {"tag": "ring", "lattice": "chain", "size": 4, "periodic": True, "model": "tfi"}
    settings = {"train": {"steps": 0}, "evaluate": {"samples": 0}, "finetune": {"along": "hh"}}
    site = Site(
        tmp_path, systems=[spec | {"h": [0.2, 0.4, 0.6]}, "systems.json"], batches=1, **settings
    )
    assert "Did you mean 'h'" in site.run(fails=True)
    site.configure(finetune={"along": "h"})
    site.run()
    site.configure(systems=[spec | {"h": [0.2, 0.4, 0.6, 0.8]}, "systems.json"])
    site.run()
    assert "1 systems to do, 5 done before" in site.log("finetune-0")
    rows = site.table("report/summary.csv")
    expected = [free_fermions(4, h, h + 0.2) for h in (0.2, 0.4, 0.6)]
    assert [float(row[CHI]) for row in rows[1:4]] == pytest.approx(expected, rel=1e-5)
    assert [row["shape"] == "start" for row in rows] == [False, True, True, True, False, False]
