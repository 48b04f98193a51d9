"""Lattices and models beyond pairs of neighbours, against their formulas."""

import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

import hzlib
from hzlib.ed.exact import lowest_energies
from hzlib.errors import HzlibError
from hzlib.systems.load import rebuilt
from tests.dense import dense_matrix, sparse_matrix, terms_matrix

built = hzlib.hamiltonian


def graph(system):
    return nx.Graph(system.pairs[system.exchange.any(axis=(1, 2))].tolist())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tetrahedron", nx.tetrahedral_graph()),
        ("octahedron", nx.octahedral_graph()),
        ("cube", nx.cubical_graph()),
        ("icosahedron", nx.icosahedral_graph()),
        ("dodecahedron", nx.dodecahedral_graph()),
        ("cuboctahedron", nx.line_graph(nx.cubical_graph())),
        ("icosidodecahedron", nx.line_graph(nx.dodecahedral_graph())),
        ("truncated_tetrahedron", nx.truncated_tetrahedron_graph()),
    ],
)
def test_a_polyhedron_has_its_graph(name, expected):
    assert nx.is_isomorphic(graph(built(name)), expected)


@pytest.mark.parametrize(
    ("spec", "degree", "loops"),
    [
        ("truncated_octahedron", 3, {4: 6}),
        ("truncated_icosahedron", 3, {5: 12}),
        ("shuriken:3,periodic", 4, {3: 36, 4: 9}),
        ("checkerboard:4,periodic", 6, {3: 64}),
    ],
)
def test_a_lattice_has_its_short_loops(spec, degree, loops):
    bonds = graph(built(spec))
    assert {own for _, own in bonds.degree} == {degree}
    assert Counter(map(len, nx.chordless_cycles(bonds, max(loops)))) == loops


@pytest.mark.parametrize("lattice", ["chain:9", "square:5", "honeycomb:4", "kagome:3", "cubic:3"])
@pytest.mark.parametrize("rank", [3, 4])
def test_a_shell_joins_the_sites_at_its_distance(lattice, rank):
    system = built(f"{lattice},J=0,J{rank}=1")
    lengths = pdist(system.positions).round(8)
    pairs = np.stack(np.triu_indices(system.n_sites, 1), axis=1)[
        lengths == np.unique(lengths)[rank - 1]
    ]
    np.testing.assert_array_equal(system.pairs[system.exchange[:, 0, 0] == 1], pairs)


def test_kitaevs_gammas_are_their_matrix():
    system = built("honeycomb:2,kitaev,J=1,K=2,Gamma=3,Gamma'=4")
    matrices = {str(matrix) for matrix in system.exchange.astype(int).tolist()}
    assert matrices == {
        "[[3, 4, 4], [4, 1, 3], [4, 3, 1]]",
        "[[1, 4, 3], [4, 3, 4], [3, 4, 1]]",
        "[[1, 3, 4], [3, 1, 4], [4, 4, 3]]",
    }


def test_the_periodic_jq_model_has_its_energy():
    system = built("square:4x4,periodic,jq,J=1,Q=1")
    assert lowest_energies(system)[0] == pytest.approx(-32.7585218510, abs=1e-9)


def permutation(n_sites, cycle):
    order = list(range(n_sites))
    for site, image in zip(cycle, np.roll(cycle, 1), strict=True):
        order[site] = image
    return np.eye(2**n_sites)[np.arange(2**n_sites).reshape([2] * n_sites).transpose(order).ravel()]


def test_ring_exchange_and_singlet_projectors_on_an_open_lattice():
    loops = [(0, 1, 3, 2), (2, 3, 5, 4)]
    rings = sum(permutation(6, loop) + permutation(6, loop[::-1]) for loop in loops)
    np.testing.assert_allclose(dense_matrix(built("ladder:3,J=0,J_ring=1")), rings, atol=1e-12)

    def singlet(*pair):
        return (np.eye(64) - permutation(6, pair)) / 2

    bonds = sum(singlet(*pair) for pair in built("square:3x2").pairs)
    sides = sum(
        singlet(a, b) @ singlet(c, d) + singlet(a, d) @ singlet(b, c) for a, b, c, d in loops
    )
    system = built("square:3x2,jq,J=0.5,Q=2")
    np.testing.assert_allclose(dense_matrix(system), -0.5 * bonds - 2 * sides, atol=1e-12)


def test_higher_spin_keys_are_their_formula():
    system = built("ring:4,J=0,biquadratic=0.3,chirality=0.2,single_ion=0.5,E=0.1", spin=[[1, 1.5]])
    rows = [[0.3, "biquadratic", [k, (k + 1) % 4]] for k in range(4)]
    rows += [[0.2, "chirality", [k, (k + 1) % 4, (k + 2) % 4]] for k in range(4)]
    rows += [
        [c, name, [k, k]] for k in range(4) for c, name in [(0.5, "zz"), (0.1, "xx"), (-0.1, "yy")]
    ]
    expected = terms_matrix([1, 1.5] * 2, rows).toarray()
    np.testing.assert_allclose(dense_matrix(system), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("spec", "count"), [("triangular:3", 8), ("kagome:2", 5), ("square:3", 16)]
)
def test_chiral_triangles_all_turn_anticlockwise(spec, count):
    system = built(spec, chirality=1)
    corners = system.positions[[term.sites for term in system.terms]]
    assert len(corners) == count and (np.linalg.det(corners[:, 1:] - corners[:, :1]) > 0).all()


def test_power_laws_and_dipoles_follow_the_distance():
    ring = built("chain:6,periodic,xxz,delta=2,J=3,alpha=1.5")
    for (i, j), matrix in zip(ring.pairs, ring.exchange, strict=True):
        np.testing.assert_allclose(matrix, 3 * np.diag([1, 1, 2]) / min(j - i, 6 - j + i) ** 1.5)
    assert (len(ring.pairs), len(built("chain:6,alpha=1,cutoff=2").pairs)) == (15, 9)
    (matrix,) = built(positions=[[0, 0, 0], [0, 3, 4]], dipolar=125).exchange
    np.testing.assert_allclose(matrix, np.eye(3) - 3 * np.outer([0, 0.6, 0.8], [0, 0.6, 0.8]))
    skew = built("square:cluster=4,0,12,4,dipolar=1")
    np.testing.assert_allclose(
        skew.exchange.sum(0), built("square:4,periodic,dipolar=1").exchange.sum(0), atol=1e-12
    )


def test_twelve_rydberg_atoms_match_the_matrix_in_occupations():
    places = (
        np.random.default_rng(0).normal(0, 0.3, (12, 2)) + 4 * np.indices((3, 4)).reshape(2, -1).T
    )
    system = built(positions=places, model="rydberg", Omega=1.3, Delta=0.8, C6=9000)
    excited = 1 - (np.arange(4096)[:, None] >> np.arange(12)[::-1] & 1)  # |r⟩ is index 0
    energies = -0.8 * excited.sum(axis=1)
    for i, j in itertools.combinations(range(12), 2):
        energies += (
            9000 * excited[:, i] * excited[:, j] / np.linalg.norm(places[i] - places[j]) ** 6
        )
    difference = sparse_matrix(system) - sparse.diags(energies)
    for site in range(12):
        flips = np.arange(4096), np.arange(4096) ^ 1 << site
        difference -= sparse.coo_array((np.full(4096, 1.3 / 2), flips))
    assert abs(difference).max() < 1e-11


def test_any_number_can_be_swept_and_a_point_rebuilt():
    systems = hzlib.hamiltonians(
        "honeycomb:cluster=1,1,-1,2,kitaev,K=1,Gamma=0,1,h=1,2,direction=111"
    )
    assert [tuple(system.parameters.values()) for system in systems] == [
        (0, 1),
        (0, 2),
        (1, 1),
        (1, 2),
    ]
    np.testing.assert_allclose(systems[1].field, 2 / 3**0.5)
    assert rebuilt(systems[0], {"Gamma": 1, "h": 2}).fingerprint == systems[3].fingerprint
    for spec in "chain:4,spin=1,3/2", "ladder:2,periodic", "kagome:2,YC4", "square:3,periodic=y":
        for system in [*hzlib.hamiltonians(spec), built("chain:4", spin=[[1, 0.5]])]:
            assert rebuilt(system, {}).fingerprint == system.fingerprint


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("chain:4,spin=1,D=1", "Dz .* or single_ion"),
        ("chain:4,B=1", "energies with a unit"),
        ("kagome:2,J_ring=1", "loops of four"),
        ("square:2,jq,Q=1,spin=1", "spins ½"),
        ("chain:4,rydberg,C6=1,J=1", "has no J"),
        ("chain:4,alpha=3,J2=1", "no place"),
        ("chain:5000,alpha=3", "bonds are more than the limit"),
        ("kagome:4,XC6", "multiples of 4"),
        ("cube:2", "do not repeat"),
        ("tetrahedron:J2=1", "no J2"),
    ],
)
def test_a_spec_that_is_ambiguous_or_has_no_effect_is_refused(spec, message):
    with pytest.raises(HzlibError, match=message):
        built(spec)
