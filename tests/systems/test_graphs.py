import json

import networkx as nx
import numpy as np
import pytest

from hzlib.config.systems import ReadOptions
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


def test_numbers_that_are_not_read_and_an_unsure_direction_are_refused():
    edges = [(0, 1, {"J": 1, "weight": 5, "Dz": 1, "kind": "nn"})]
    with pytest.raises(HzlibError, match="'weight' is not read.*--ignore weight"):
        load_systems([nx.DiGraph(edges)])
    with pytest.raises(HzlibError, match="undirected"):
        load_systems([nx.Graph(edges)], ReadOptions(ignore="weight"))
    (system,) = load_systems([nx.DiGraph(edges)], ReadOptions(ignore="weight"))
    assert system.exchange[0, 0].tolist() == [1, 1, 0]


def test_networkx_keeps_graphml_defaults_aside_and_they_apply(read):
    text = FILES["graph.graphml"].replace('"double"/>', '"double"><default>2</default></key>')
    (system,) = load_systems([nx.parse_graphml(text)])
    assert system.field[:, 0].tolist() == [0.25, 2, 2]
    assert system.fingerprint == read(text).fingerprint


def test_nodes_and_graphs_give_spins_units_and_tesla(read):
    graph = nx.Graph([("a", "b", {"J": 1})], units="meV", g=2, B=1, spin=1)
    graph.add_node("b", spin="3/2", single_ion=0.5, B=2)
    for system in [*load_systems(graph), *map(read, exports(graph))]:
        assert system.spins.tolist() == [1, 1.5]
        assert system.single_ion[:, 2, 2].tolist() == [0, 0.5]
        assert system.field[:, 2] == pytest.approx([0.1157676, 0.3473029])


def test_rustworkx_json_is_read_as_it_writes_it(read):
    rustworkx = pytest.importorskip("rustworkx")
    graph = rustworkx.PyGraph(attrs={})
    graph.add_nodes_from([0.0, 0.0, 0.5, 0.25])
    graph.add_edges_from([(0, 2, 2.0), (3, 2, -3.0)])
    graph.remove_node(1)
    text = rustworkx.node_link_json(
        graph,
        graph_attrs=lambda _: {"offset": "1.5"},
        node_attrs=lambda field: {"h": str(field)},
        edge_attrs=lambda weight: {"weight": str(weight)},
    )
    expected = {"n_sites": 3, "exchange": [[0, 1, 2], [1, 2, -3]], "offset": 1.5}
    expected["field"] = [[0, 0, h] for h in (0, 0.5, 0.25)]
    assert read(text).fingerprint == load_systems(expected)[0].fingerprint


@pytest.mark.parametrize(
    ("key", "ends"),
    [
        ("name", [0, 1, 2]),
        ("name", "abc"),
        ("name", [0.0, "1", 2]),
        ("id", "abc"),
        ("name", [{"index": k} for k in range(3)]),
    ],
)
def test_d3_links_name_their_nodes_or_count_them(read, key, ends):
    nodes = [{key: name, "group": 1} for name in "abc"]
    links = [{"source": ends[k], "target": ends[2], "value": k + 1} for k in range(2)]
    system = read(json.dumps({"nodes": nodes, "links": links}))
    assert (system.nodes, system.pairs.tolist()) == (("a", "b", "c"), [[0, 2], [1, 2]])
    assert system.exchange[:, 0, 0].tolist() == [1, 2]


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
