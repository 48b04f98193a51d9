import json
from pathlib import Path

import numpy as np
import pytest

import hzlib
from hzlib.levels import pure
from hzlib.network import structure
from hzlib.network.conversion import to_mps
from hzlib.network.operators import bond_densities
from hzlib.network.reduced import density_matrix, schmidt_values
from hzlib.network.state import random_tree
from tests.campaign.site import Site
from tests.dense import (
    dense_matrix,
    dense_vector,
    random_any_system,
    random_shape,
    random_system,
    terms_matrix,
)

approx = pytest.approx
ROWS = [[0.3, "chirality", [0, 2, 1]], [2, "dot_dot", [0, 1, 2, 3]], [1, "xzy", [3, 0, 1]]]


def contracted(order, tensors):
    state = np.ones(1)
    for tensor in tensors:
        state = np.tensordot(state, tensor, 1)
    return state[..., 0].transpose(np.argsort(order)).ravel()


def split(vector, dimensions, sites):
    state = np.moveaxis(vector.reshape(dimensions), sites, range(len(sites)))
    return state.reshape(np.prod(state.shape[: len(sites)]), -1)


@pytest.mark.parametrize("seed", range(6))
def test_a_tree_of_any_shape_gives_what_its_vector_does(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(random_shape(9, rng), 5, rng, real=seed < 2)
    vector, densities, sites = (
        dense_vector(tree),
        bond_densities(tree),
        rng.permutation(9)[: seed + 1],
    )
    matrix, sites = split(vector, [2] * 9, sites), sites.tolist()
    assert density_matrix(tree, densities, sites) == approx(matrix @ matrix.conj().T, abs=1e-12)
    values = np.linalg.svd(matrix, compute_uv=False)
    assert schmidt_values(tree, densities, sites) == approx(values[values > 1e-9], abs=1e-9)
    assert contracted(*to_mps(tree)) == approx(vector, abs=1e-12)


@pytest.mark.parametrize("method", ["tree", "vector", "sector"])
def test_a_state_is_measured_like_the_dense_ground_state(method, monkeypatch):
    rng = np.random.default_rng(1)
    monkeypatch.setattr(pure, "_DENSE_BITS", 0 if method == "sector" else 16)
    if method == "tree":
        system = random_system(6, rng)
        state = hzlib.solve(system, max_bond=3, max_sweeps=2)
        vector = dense_vector(state._refined.tree)
        vector /= np.linalg.norm(vector)
    else:
        system = random_any_system([1, 0.5, 1.5, 0.5], rng)
        state, vector = hzlib.exact(system), np.linalg.eigh(dense_matrix(system))[1][:, 0]
    dimensions = [site.dimension for site in system.sites]
    assert abs(np.vdot(state.to_vector(), vector)) == approx(1)
    assert abs(np.vdot(contracted(*state.to_mps()), vector)) == approx(1)
    for rows in ROWS, [[1, "+z", [1, 2]]]:
        assert state.expect(rows) == approx(
            np.vdot(vector, terms_matrix(system.spins, rows) @ vector)
        )
    assert type(state.expect(ROWS)) is float
    matrix = split(vector, dimensions, [2, 0])
    assert state.density_matrix([2, 0]) == approx(matrix @ matrix.conj().T, abs=1e-10)
    values = state.schmidt_values([2, 0])
    assert values == approx(np.linalg.svd(matrix, compute_uv=False)[: len(values)], abs=1e-8)


def test_each_level_is_a_state_and_survives_its_file(tmp_path):
    solved = hzlib.solve("chain:7,periodic,J2=0.2", states=6)
    solved.save(tmp_path / "ring.h5")
    state, matrix = hzlib.load(tmp_path / "ring.h5"), dense_matrix(solved.system)
    assert state.summary() == solved.summary() and state.summary()["degeneracy"] == 4
    assert state.energies == approx(np.linalg.eigvalsh(matrix)[:6])
    for level in state.levels:
        assert matrix @ level.to_vector() == approx(level.energy * level.to_vector(), abs=1e-10)
        assert level.spin()[:, 2].sum() == approx(level.labels["sz"])
    assert abs(state.levels[0].overlap(state.levels[1])) < 1e-10 and not state.spin().any()
    with pytest.raises(hzlib.HzlibError, match="degenerate"):
        state.schmidt_values([0, 1])


@pytest.mark.parametrize("command", ["solve", "exact"])
def test_a_folder_gives_back_its_states_and_json_all_its_arrays(run, command):
    import h5py

    Path("order.yaml").write_text("dimer:\n  - [1, dot, [0, 1]]\n  - [-1, dot, [1, 2]]\n")
    rows = run(f"{command} chain:6 chain:4 --observables --measure order.yaml --states 2 --out o")
    states = hzlib.load_all("o")
    assert [state.energy for state in states] == [row["energy"] for row in rows]
    bonds = states[1].observables()["bond_energies"]
    assert rows[1]["expectations"] == {"dimer": approx(bonds[0] - bonds[1])}
    assert bonds[0] == approx(-(1 + np.sqrt(3)) / 4)
    assert all(hzlib.load(path).energy < 0 for path in Path("o/states").glob("*.h5"))
    with h5py.File("o/report/results.h5") as file:
        group, names = file["systems/00001"], []
        group.visititems(lambda name, item: names.append(name) if hasattr(item, "shape") else None)
        assert len(names) > 12 and all(rows[1][name] == group[name][()].tolist() for name in names)
        assert json.loads(group.attrs["levels"]) == rows[1]["levels"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: hzlib.exact("chain:4").density_matrix([0, 0]), "list each once"),
        (lambda: hzlib.exact("chain:4").expect([[1, "zz", [0, 4]]]), "site 4 is out of range"),
        (lambda: hzlib.exact("chain:4", measure={"a": [[1, "z", [7]]]}), "names site 7"),
        (lambda: hzlib.exact("chain:4", measure=[[1, "z", [0]]]), "a name for each"),
        (lambda: hzlib.exact("chain:4", measure="absent.yaml"), "cannot be read"),
        (lambda: hzlib.exact("chain:4", total_spin="1/2"), "Choose from 0 to 2"),
        (lambda: hzlib.exact("chain:4,xxz,delta=2", total_spin=0), "does not conserve"),
        (lambda: hzlib.exact("chain:4", momentum=1), "no translation"),
        (lambda: hzlib.exact("chain:4,periodic", momentum=1, sz=2), "no state has"),
        (lambda: hzlib.exact("chain:4", total_spin=0, states=3), "only 2 such states"),
        (lambda: hzlib.load_all("absent"), "holds no states"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(call, words):
    with pytest.raises(hzlib.HzlibError, match=words):
        call()


def test_the_structure_factor_has_every_allowed_momentum():
    found = hzlib.exact("triangular:3x3,periodic").observables()
    system, wavevectors = (
        hzlib.hamiltonian("triangular:3x3,periodic"),
        found["structure_factor/wavevectors"],
    )
    peak = wavevectors[found["structure_factor/values"][:, 2].argmax()]
    assert np.linalg.norm(peak) == approx(4 * np.pi / 3, abs=1e-12)
    values = structure.from_distances(
        lambda pairs: found["correlations"][*pairs.T], system.positions, wavevectors
    )
    assert values == approx(found["structure_factor/values"], abs=1e-9)
    ring = np.vstack(structure.wavevectors(hzlib.hamiltonian("chain:14,periodic"), fine=True))
    assert np.abs(ring - 2 * np.pi * np.arange(14) / 14).min(axis=0).max() < 1e-12


@pytest.mark.slow
def test_a_campaign_gives_back_its_levels_and_its_expectations(tmp_path):
    measure = {"bond": [[1, "dot", [0, 1]]]}
    site = Site(tmp_path, train={"steps": 0}, finetune={"states": 2}, evaluate={"measure": measure})
    site.configure(batches=1, finetune={"max_bond": None})
    site.run()
    rows, states = site.table("report/summary.csv"), hzlib.load_all(site.outdir)
    assert [state.system.tag for state in states] == [row["tag"] for row in rows]
    for row, state in zip(rows, states, strict=True):
        assert [level["energy"] for level in json.loads(row["levels"])] == approx(state.energies)
        assert json.loads(row["expectations"]) == {"bond": approx(state.expect(measure["bond"]))}
    assert all(hzlib.load(path).converged for path in site.outdir.glob("finetune/states/*.h5"))


@pytest.mark.parametrize("name", ["levels-state-1.h5", "levels-state-2.h5"])
def test_the_samples_of_saved_levels_still_open(name):
    state = hzlib.load(Path(__file__).parents[1] / "samples" / name)
    matrix = dense_matrix(state.system)
    assert state.energies == approx([-2, -1, -1]) and state.summary()["gap"] == approx(1)
    for level in state.levels:
        assert matrix @ level.to_vector() == approx(level.energy * level.to_vector(), abs=1e-6)
    assert state.observables()["bond_energies"] == approx([-0.5] * 4)
