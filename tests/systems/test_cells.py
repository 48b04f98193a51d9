"""Unit cells, clusters, cylinders and twists."""

import itertools

import networkx as nx
import numpy as np
import pytest

import hzlib
from hzlib.errors import HzlibError
from hzlib.systems.supercell import Supercell
from tests.dense import SHARED, dense_matrix, needs_shared, terms_matrix

TRIANGULAR = {
    "vectors": [[1, 0], [0.5, 0.8660254]],
    "sites": [{"position": [0, 0], "spin": 1}],
    "bonds": [[0, 0, [1, 0], 1.0], [0, 0, [0, 1], 1.0], [0, 0, [-1, 1], 1.0]],
}


def spectrum(system):
    return np.linalg.eigvalsh(dense_matrix(system))


def graph(system):
    """Each edge carries its matrix."""
    edges = zip(system.pairs.tolist(), system.exchange.tolist(), strict=True)
    return nx.Graph([(i, j, {"J": matrix}) for (i, j), matrix in edges if np.any(matrix)])


def same_up_to_labels(first, second):
    return nx.is_isomorphic(graph(first), graph(second), edge_match=dict.__eq__)


def test_a_cell_tiles_as_the_built_in_lattice_does():
    ours = hzlib.hamiltonian("triangular:4x3,periodic,spin=1")
    for keys in {"size": "4x3", "periodic": True}, {"cluster": [[4, 0], [0, 3]]}:
        system = hzlib.hamiltonian(cell=TRIANGULAR, **keys)
        assert system.fingerprint == ours.fingerprint
        np.testing.assert_allclose(system.positions, ours.positions, atol=1e-6)
        np.testing.assert_allclose(system.torus, [[4, 0], [1.5, 2.598076]], atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_a_supercell_holds_each_cell_once_and_wraps_by_its_vectors(seed):
    rng = np.random.default_rng(seed)
    axes = 1 + seed % 3
    while not round(np.linalg.det(matrix := rng.integers(-4, 5, (axes, axes)))):
        pass
    supercell = Supercell(tuple(map(tuple, matrix.tolist())), (True,) * axes)
    fractions = supercell.cells @ np.linalg.inv(matrix)
    assert len(np.unique(supercell.cells, axis=0)) == abs(round(np.linalg.det(matrix)))
    assert fractions.min() > -1e-9 and fractions.max() < 1 - 1e-9
    shift = rng.integers(-6, 7, axes)
    start, end = supercell.cells[supercell.copies(np.array([[0 * shift, shift]])).cells.T]
    turns = (start + shift - end) @ np.linalg.inv(matrix)
    np.testing.assert_allclose(turns, turns.round(), atol=1e-9)


@pytest.mark.parametrize("extent", [{}, {"periodic": True}, {"periodic": True, "twist_x": 0.7}])
def test_a_cell_and_its_doubled_cell_give_one_spectrum(extent):
    rng = np.random.default_rng(0)
    shifts = [1, 0], [0, 1], [1, -1], [2, 0], [4, 0]
    bonds = [[0, 0, shift, rng.normal(size=(3, 3))] for shift in shifts]
    if "twist_x" in extent:
        bonds = [
            [0, 0, shift, [[a, d, 0], [-d, a, 0], [0, 0, b]]]
            for *_, shift, ((a, b, d), _, _) in bonds
        ]
    corners = [[0, 0], [1, 0], [0, 1]]
    single = {"vectors": [[1, 0], [0, 1]], "sites": [{"field": [0.1, 0.2, 0.3]}], "bonds": bonds}
    single["terms"] = [[0.8, "chirality", [0, 0, 0], corners]]
    doubled = {"vectors": [[2, 0], [0, 1]], "sites": single["sites"] * 2, "bonds": [], "terms": []}
    for site in 0, 1:
        for _, _, (x, y), matrix in bonds:
            doubled["bonds"].append([site, (site + x) % 2, [(site + x) // 2, y], matrix])
        cells = [[(site + x) // 2, y] for x, y in corners]
        doubled["terms"].append([0.8, "chirality", [(site + x) % 2 for x, _ in corners], cells])
    first = hzlib.hamiltonian(cell=single, size="4x2", **extent)
    second = hzlib.hamiltonian(cell=doubled, size="2x2", **extent)
    np.testing.assert_allclose(spectrum(first), spectrum(second), atol=1e-10)


def test_bonds_that_wrap_onto_each_other_or_their_own_site_add_up_and_are_reported():
    matrix = np.array([[1, 0.5, 0], [-0.1, 2, 0], [0, 0, 3]])
    cell = {"vectors": [[1]], "sites": [{"spin": 1}], "bonds": [[0, 0, [1], matrix]]}
    two = hzlib.hamiltonian(cell=cell, size=2, periodic=True)
    np.testing.assert_allclose(two.exchange, [matrix + matrix.T])
    one = hzlib.hamiltonian(cell=cell, size=1, periodic=True)
    np.testing.assert_allclose(one.single_ion, [(matrix + matrix.T) / 2])
    assert "joined twice" in two.warnings[0] and "its own neighbour" in one.warnings[0]
    assert hzlib.hamiltonian("square:1x4,periodic").offset == 3


@pytest.mark.parametrize("angle", [0.6, np.pi])
def test_a_twist_shifts_the_momenta_of_free_fermions(angle):
    system = hzlib.hamiltonian("chain:7,periodic,xxz,delta=0", twist=angle)
    lowest = []
    for count in range(8):
        momenta = (2 * np.pi * (np.arange(7) + (1 - count % 2) / 2) + angle) / 7
        lowest.append(np.sort(np.cos(momenta))[:count].sum())
    assert spectrum(system)[0] == pytest.approx(min(lowest))


def test_a_twist_turns_terms_as_it_turns_bonds():
    cell = {"vectors": [[1]], "sites": [{"spin": 1}]}
    as_bond = hzlib.hamiltonian(cell=cell | {"bonds": [[0, 0, 1, 1]]}, cluster=3, twist=0.9)
    as_term = {"terms": [[1, "dot", [0, 0], [0, 1]]]}
    np.testing.assert_allclose(
        hzlib.hamiltonian(cell=cell | as_term, cluster=3, twist=0.9).exchange, as_bond.exchange
    )


@pytest.mark.parametrize(
    ("spec", "n_sites", "circumference", "has_bonds_around"),
    [
        ("triangular:5,YC6", 30, 6, True),
        ("triangular:5,XC6", 30, 3 * 3**0.5, False),
        ("kagome:4,YC8", 48, 8, True),
        ("kagome:4,XC8", 48, 4 * 3**0.5, False),
        ("kagome:4,YC8-2", 48, 52**0.5, False),
        ("honeycomb:4,XC8", 32, 4 * 3**0.5, False),
        ("honeycomb:4,YC4", 32, 6, True),
    ],
)
def test_a_cylinder_has_its_circumference(spec, n_sites, circumference, has_bonds_around):
    system = hzlib.hamiltonian(spec)
    (around,) = system.torus
    assert (system.n_sites, np.linalg.norm(around)) == (n_sites, pytest.approx(circumference))
    steps = np.diff(system.positions[system.pairs], axis=1)[:, 0]
    steps -= np.round(steps @ around / circumference**2)[:, None] * around
    np.testing.assert_allclose(np.linalg.norm(steps, axis=1), 1)
    assert np.isclose(np.abs(steps @ around), circumference).any() == has_bonds_around


@needs_shared
@pytest.mark.parametrize(
    ("name", "coupling", "spec"),
    [
        ("kitaev.24", "J=0,KX=1,KY=2,KZ=3", "honeycomb:kitaev,Kx=1,Ky=2,Kz=3"),
        ("kagome.36.J1J2J3.pbc", "J1=1,J2=0,J3=0", "kagome:J=1"),
        ("kagome.36.J1J2J3.pbc", "J1=1,J2=2,J3=3", "kagome:J2=2,Jd=3"),
    ],
)
def test_our_clusters_are_those_of_xdiags_files(name, coupling, spec):
    theirs = hzlib.hamiltonian(SHARED / f"formats/xdiag/{name}.toml", coupling=coupling)
    assert same_up_to_labels(hzlib.hamiltonian(f"{spec},cluster=[[2,2],[-2,4]]"), theirs)


def test_a_table_with_offsets_is_a_cell(read, refusal):
    rows = "Cu1 Cu2 0 0 1 0.2\nCu2 Cu1 1 0 2 0\nCu1 Cu1 0 1 3 0\n"
    cell = {"vectors": np.eye(2), "sites": [{"name": "Cu1"}, {"name": "Cu2"}]}
    dm = [[1, 0.2, 0], [-0.2, 1, 0], [0, 0, 1]]
    cell["bonds"] = [["Cu1", "Cu2", [0, 0], dm], [1, 0, [1, 0], 2], [0, 0, [0, 1], 3]]
    expected = hzlib.hamiltonian(cell=cell, cluster=[[2, 1], [-1, 2]])
    for names in "da db", "R1 R2", "n_a n_b":
        system = read(f"i j {names} J Dz\n{rows}", cluster="2,1,-1,2")
        assert (system.fingerprint, system.nodes) == (expected.fingerprint, expected.nodes)
    both_ways = f"i j da db J Dz\n{rows}Cu2 Cu1 0 0 1 -0.2\nCu1 Cu1 0 -1 3 0\n"
    assert "line 5: 'Cu2' and 'Cu1' in the cell [0, 0] are already" in refusal(both_ways, size=2)
    assert (
        read(both_ways, cluster="2,1,-1,2", duplicates="once").fingerprint == expected.fingerprint
    )


def test_sizes_and_named_couplings_of_a_file_can_be_swept(read_all):
    text = "cell: {vectors: [[1]], sites: [0], bonds: [[0, 0, 1, J1], [0, 0, 2, 0.5*J2]]}\n"
    systems = read_all(text + "size: [4, 6]\ncoupling: {J1: 1, J2: 9}", coupling="J2=0.5..1..0.5")
    points = list(itertools.product([4, 6], [0.5, 1]))
    assert sorted(tuple(system.parameters.values()) for system in systems) == points
    assert (systems[3].tag, systems[3].sweep) == ("input_size=6_J2=1", "input")
    assert systems[3].fingerprint == hzlib.hamiltonian("chain:6,J2=0.5").fingerprint


def test_terms_of_a_cell_are_their_formula():
    cell = {"vectors": [[1]], "sites": [0], "terms": [[2, "zxz", [0, 0, 0], [-1, 0, 1]]]}
    rows = [[2, "zxz", [k, k + 1, k + 2]] for k in range(3)]
    expected = terms_matrix([0.5] * 5, rows).toarray()
    np.testing.assert_allclose(dense_matrix(hzlib.hamiltonian(cell=cell, size=5)), expected)


@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        ({}, {}, "--size 2x2"),
        ({}, {"size": 2, "cluster": [[2, 0], [0, 2]]}, "takes the place of"),
        ({}, {"cluster": [[1, 2], [2, 4]]}, "not independent"),
        ({}, {"size": 1001}, "1,002,001 sites are more than the limit"),
        ({}, {"cluster": [[10**12, 1], [10**12 - 1, 1]]}, "more than the limit"),
        ({}, {"size": 2, "twist": 1}, "needs a periodic side"),
        ({"bonds": [[0, 0, [1, 0], [1, 2, 3]]]}, {"cluster": [3, 0, 0, 1], "twist": 1}, "leaves"),
        (
            {"terms": [[1, "xx", [0, 0], [[0, 0], [1, 0]]]]},
            {"size": 3, "periodic": "x", "twist": 1},
            "leaves",
        ),
        ({}, {"size": 2, "exchange": []}, "no place beside it"),
        ({"bonds": [[0, 0, [k, 1], 1] for k in range(20)]}, {"size": 1000}, "bonds are more than"),
        ({"bonds": [[0, 0, [0, 0], 1]]}, {"size": 2}, "coupled to itself"),
        ({"bonds": [[0, 1, [0, 0], 1]]}, {"size": 2}, r"bonds\[0\].*numbered from 0 to 0"),
        ({"bonds": [[0, 0, [1], 1]]}, {"size": 2}, "2 whole numbers"),
        ({"sites": [{"moment": 2}]}, {"size": 2}, r"sites\[0\]: the key 'moment'"),
    ],
)
def test_a_cell_that_cannot_be_tiled_is_refused(changes, keys, message):
    with pytest.raises(HzlibError, match=message):
        hzlib.hamiltonian(cell=TRIANGULAR | changes, **keys)
