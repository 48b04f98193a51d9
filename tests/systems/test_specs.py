from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from hzlib.ed.exact import lowest_energies
from hzlib.errors import HzlibError
from hzlib.systems.load import load_systems
from tests.dense import HALF_PAULI, SHARED, dense_matrix, needs_shared, operator

X, Y, Z = HALF_PAULI


def built(spec):
    (system,) = load_systems([spec])
    return system


def energy(spec):
    return lowest_energies(built(spec))[0]


def graph(system):
    return nx.Graph(system.pairs.tolist())


@pytest.mark.parametrize(
    ("lattice", "n_sites", "neighbours", "triangles", "second"),
    [
        ("chain:8", 8, 2, 0, 2),
        ("ladder:8", 16, 3, 0, 2),
        ("square:5x6", 30, 4, 0, 4),
        ("triangular:6x6", 36, 6, 6, 6),
        ("honeycomb:4x4", 32, 3, 0, 6),
        ("kagome:4x4", 48, 4, 2, 4),
        ("shastry-sutherland:3x3", 36, 5, 3, 3),
        ("cubic:4x4x5", 80, 6, 0, 12),
        ("pyrochlore:4x4x4", 256, 6, 6, 12),
    ],
)
def test_each_site_has_the_known_neighbours(lattice, n_sites, neighbours, triangles, second):
    nearest = graph(built(f"{lattice},periodic"))
    assert len(nearest) == n_sites
    assert nx.is_connected(nearest)
    assert {degree for _, degree in nearest.degree} == {neighbours}
    assert set(nx.triangles(nearest).values()) == {triangles}
    both = graph(built(f"{lattice},periodic,J2=0.5"))
    assert {degree for _, degree in both.degree} == {neighbours + second}


@pytest.mark.parametrize(
    "lattice", ["ladder", "square", "triangular", "honeycomb", "kagome", "cubic", "pyrochlore"]
)
def test_an_open_lattice_joins_exactly_the_sites_at_distance_one(lattice):
    system = built(f"{lattice}:3")
    pairs = np.stack(np.triu_indices(system.n_sites, 1), axis=1)
    np.testing.assert_array_equal(system.pairs, pairs[np.isclose(pdist(system.positions), 1)])


def test_each_axis_has_its_own_boundary():
    cylinder = nx.grid_2d_graph(5, 3, periodic=(True, False))
    for spec in "square:5x3,periodic=x", "square:5x3,periodic,open":
        assert nx.is_isomorphic(graph(built(spec)), cylinder)


def test_a_periodic_side_of_two_keeps_both_bonds_and_warns():
    system = built({"lattice": "square", "size": [2, 3], "periodic": True})
    assert lowest_energies(system)[0] == pytest.approx(-5)
    assert "joined twice" in system.warnings[0]
    assert not built("square:3x3,periodic").warnings


@pytest.mark.parametrize(
    ("model", "bond", "site"),
    [
        ("J=2", [(2, X, X), (2, Y, Y), (2, Z, Z)], 0 * Z),
        ("xxz,delta=3,h=0.5", [(1, X, X), (1, Y, Y), (3, Z, Z)], Z / 2),
        ("xyz,Jx=1,Jy=2,Jz=3,hy=1", [(1, X, X), (2, Y, Y), (3, Z, Z)], Y),
        ("tfi,J=-1,h=0.5", [(-1, Z, Z)], X / 2),
        ("tfi,J=-1,h=0.5,convention=pauli", [(-1, 2 * Z, 2 * Z)], X),
        ("dm,J=0,D=2", [(2, X, Y), (-2, Y, X)], 0 * Z),
        ("dm,J=0,Dx=2", [(2, Y, Z), (-2, Z, Y)], 0 * Z),
    ],
)
def test_a_model_is_its_formula(model, bond, site):
    ring = [(0, 1), (1, 2), (2, 0)]
    expected = sum(c * operator(3, {i: a, j: b}) for i, j in ring for c, a, b in bond)
    expected = expected + sum(operator(3, {i: site}) for i in range(3))
    np.testing.assert_allclose(dense_matrix(built(f"chain:3,periodic,{model}")), expected)


def test_shastry_sutherland_dimers_are_the_ground_state_when_strong():
    assert energy("shastry_sutherland:2x2,periodic,J=0.5,J_dimer=1") == pytest.approx(-3 / 8 * 16)


def test_each_kitaev_site_has_one_bond_of_each_kind():
    system = built("honeycomb:3x3,periodic,kitaev,Kx=1,Ky=2,Kz=3")
    assert (np.count_nonzero(system.exchange, axis=(1, 2)) == 1).all()
    for site in range(18):
        around = system.exchange[(system.pairs == site).any(axis=1)]
        np.testing.assert_array_equal(around.sum(axis=0), np.diag([1, 2, 3]))


def test_the_shipped_systems_have_their_published_energies():
    systems = load_systems([Path(__file__).parents[2] / "config/systems/varbench.yaml"])
    assert len(systems) == 6
    for system in systems:
        assert lowest_energies(system)[0] == pytest.approx(system.reference.energy, rel=1e-8)


@needs_shared
def test_lattices_are_those_of_other_peoples_files():
    theirs = load_systems([SHARED / "systems/large/j1j2_45x45_obc.json"])[0]
    assert built("square:45x45,j1j2,J2=0.5").fingerprint == theirs.fingerprint


def test_disorder_is_seeded_and_has_its_width():
    first, second = load_systems(["chain:500,J_disorder=0.25,h_disorder=2,seed=1,2"])
    assert first.fingerprint == built("chain:500,J_disorder=0.25,h_disorder=2,seed=1").fingerprint
    assert first.fingerprint != second.fingerprint
    assert first.ensemble == second.ensemble != ""
    assert 0.24 < np.abs(first.exchange[:, 0, 0] - 1).max() <= 0.25
    assert 1.9 < np.abs(first.field[:, 2]).max() <= 2


def test_lists_make_a_sweep_whose_values_are_kept(read_all):
    systems = read_all("lattice: square\nsize: [2x2, 2x3]\nJ: 2\nJ2: [0, 1e-3]\n")
    points = [{"size": size, "J2": j2} for size in ("2x2", "2x3") for j2 in (0, 0.001)]
    assert [system.parameters for system in systems] == points
    assert len({system.tag for system in systems}) == 4
    assert systems[3].fingerprint == built("square:2x3,J=2,J2=0.001").fingerprint
    (rounded,) = load_systems({"lattice": "chain", "size": 2, "h": [0.1 + 0.2]})
    assert rounded.tag == "chain_2_h=0.3"
    ranged = load_systems(["chain:4,h=0..0.3..0.1"])
    assert [system.parameters["h"] for system in ranged] == [0, 0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lattice: kagom\nsize: 2", "Did you mean 'kagome'"),
        ("latice: chain\nsize: 2", "Did you mean 'lattice'"),
        ("lattice: chain\nsize: 4\nperiodc: true", "Did you mean 'periodic'"),
        ("lattice: chain\nsize: 4\nJ:", "J: the value is missing"),
        ("lattice: chain", "'size' is missing"),
        ("size: 4\nJ: 1", "'lattice' is missing"),
        ("lattice: chain\nsize: 4\ndelta: 2", "Set model to xxz"),
        ("lattice: chain\nsize: 4\nmodel: tfi", "needs a value for h"),
        ("lattice: chain\nsize: 4\nseed: 2", "no effect"),
        ("lattice: square\nsize: 2x2x2", "2 axes"),
    ],
)
def test_a_spec_that_cannot_mean_what_it_says_is_refused(refusal, text, message):
    assert message in refusal(text)


def test_a_misspelt_word_in_one_line_is_refused():
    with pytest.raises(HzlibError, match="Did you mean 'periodic'"):
        built("chain:8,periodc")
