import json

import networkx as nx
import numpy as np
import pytest

from hzlib.errors import HzlibError
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems
from tests.systems.examples import FILES

EDGES = [(10, 2), (0, 10), (2, 1)]
SITES = [(3, 2), (0, 3), (2, 1)]


def exports(graph):
    for key in "edges", "links":
        yield json.dumps(nx.node_link_data(graph, edges=key))
    yield "\n".join(nx.generate_graphml(graph))


def test_a_directed_graph_keeps_each_matrix_as_written(read):
    rng = np.random.default_rng(0)
    exchange, field = rng.normal(size=(3, 3, 3)), rng.normal(size=(4, 3))
    expected = Hamiltonian(4, SITES, exchange, field, offset=0.5)
    whole, by_parts = nx.DiGraph(offset=0.5), nx.DiGraph(offset=0.5)
    for edge, matrix in zip(EDGES, exchange, strict=True):
        whole.add_edge(*edge, J=matrix)
        names = [f"J{a}{b}" for a in "xyz" for b in "xyz"]
        by_parts.add_edge(*edge, **dict(zip(names, matrix.ravel().tolist(), strict=True)))
    for node, (x, y, z) in zip([0, 1, 2, 10], field.tolist(), strict=True):
        whole.add_node(node, h=(x, y, z))
        by_parts.add_node(node, hx=x, hy=y, hz=z)
    for system in [*load_systems([whole, by_parts]), *map(read, exports(by_parts))]:
        assert system.fingerprint == expected.fingerprint
        assert (system.nodes, system.warnings) == ((0, 1, 2, 10), ())


def test_weights_are_heisenberg_couplings_and_lone_nodes_are_sites(read):
    graph = nx.Graph([("b", "a", {"weight": 2}), ("a", "c", {"weight": 0.5})])
    graph.add_node("lone")
    for system in [*load_systems(graph), *map(read, exports(graph))]:
        assert system.nodes == ("b", "a", "c", "lone")
        np.testing.assert_array_equal(system.exchange, [2 * np.eye(3), np.eye(3) / 2])


@pytest.mark.parametrize("spelling", [str, float])
def test_whole_numbers_sort_as_numbers_however_they_are_stored(spelling):
    graph = nx.Graph([(spelling(i), spelling(j), {"J": 1}) for i, j in EDGES])
    assert load_systems(graph)[0].nodes == tuple(map(spelling, (0, 1, 2, 10)))


def test_a_missing_weight_is_reported_unless_a_default_is_given(read, refusal):
    graph = nx.Graph([(0, 1, {"weight": 2}), (1, 2)])
    for text in exports(graph):
        assert "(from 1 to 2): this bond has no J or weight (1 of 2" in refusal(text)
        assert read(text, default_weight=3).exchange[:, 0, 0].tolist() == [2, 3]
    with pytest.raises(HzlibError, match="--default-weight"):
        load_systems([nx.grid_2d_graph(2, 2)])


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.MultiGraph])
def test_parallel_and_opposite_edges_are_duplicates(read, refusal, kind):
    for text in exports(kind([(0, 1, {"J": 1.5}), (1, 0, {"J": 1.5})])):
        assert "--duplicates" in refusal(text)
        assert read(text, duplicates="sum").exchange[0, 0, 0] == 3


def test_numbers_that_are_not_read_and_an_unsure_direction_get_warnings():
    (system,) = load_systems([nx.Graph([(0, 1, {"J": 1, "weight": 5, "Dz": 1, "kind": "nn"})])])
    assert system.exchange[0, 0].tolist() == [1, 1, 0]
    assert len(system.warnings) == 2
    assert "'weight'" in system.warnings[0]
    assert "undirected" in system.warnings[1]


def test_graphml_defaults_apply_and_every_graph_is_read(read_all):
    text = FILES["graph.graphml"]
    graph = text[text.index("<graph ") : text.index("</graphml>")]
    systems = read_all(text.replace(graph, 2 * graph))
    assert [system.exchange[:, 0, 0].tolist() for system in systems] == [[-1.5, 0.001]] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<edge source="2"', '<edge source="5"', "line 8: 5 is not among the nodes"),
        ('<edge source="2"', '<edge source="1"', "line 8 (from 1 to 1): site 1 is coupled to"),
        ('<edge source="2"', '<hyperedge source="2"', "line 8: a hyperedge"),
        ("-1.5", "NaN", "line 7 (from 0 to 1): 'NaN' is not a number"),
        ("</graphml>", "", "not valid XML"),
        ("<graphml ", '<!DOCTYPE g [<!ENTITY a "b">]><graphml ', "line 2: XML entities"),
    ],
)
def test_bad_graphml_is_named_with_its_place(refusal, old, new, message):
    assert message in refusal(FILES["graph.graphml"].replace(old, new))
