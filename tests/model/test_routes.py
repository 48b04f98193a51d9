"""The router's search, against an enumeration of all routes."""

import itertools
from collections import Counter

import jax
import networkx as nx
import numpy as np
import pytest

from hzlib.model.bonds import dense_bonds
from hzlib.model.problem import Problem
from hzlib.model.search import automorphisms, search
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems
from tests.dense import random_system
from tests.train.tiny import tiny_network

NETWORK = tiny_network()


def heisenberg(graph):
    exchange = np.tile(np.eye(3), (len(graph.edges), 1, 1))
    return Hamiltonian(len(graph), list(graph.edges), exchange, np.zeros((len(graph), 3)))


def beam_of(system, width, copies=1, **options):
    problems = Problem.of(dense_bonds([system])).rows(np.zeros(copies, int))
    sites, groups = NETWORK.trunk(problems.features), [automorphisms(system)] * copies
    return search(NETWORK, sites, problems, groups, width, **options)


def shape_of(route, n_sites):
    """Nested sorted tuples: blind to swapped subtrees, and to which inert site is which."""
    blocks = [min(site, n_sites) for site in route]
    while len(blocks) > 1:
        blocks = [tuple(sorted(pair)) for pair in zip(blocks[::2], blocks[1::2], strict=True)]
    return blocks[0]


def classes_of(graph, routes):
    """Each route's least shape under the automorphisms that NetworkX finds."""
    maps = list(nx.isomorphism.GraphMatcher(graph, graph).isomorphisms_iter())
    return [
        min(shape_of([one.get(site, site) for site in route], len(graph)) for one in maps)
        for route in np.asarray(routes).tolist()
    ]


def test_routes_are_drawn_with_their_probabilities_and_the_beam_finds_the_likeliest():
    system = random_system(3, np.random.default_rng(2), density=1)
    problem = jax.tree.map(lambda x: x[0], Problem.of(dense_bonds([system])))
    sites, chances, best = NETWORK.trunk(problem.features), Counter(), (0, None)
    for guide, route in itertools.product(range(8), itertools.permutations(range(4))):
        chance = np.exp(NETWORK.router(sites, problem, guide, np.array(route), 9.0))
        chances[shape_of(route, 3)] += chance
        best = max(best, (chance, shape_of(route, 3)))
    assert sum(chances.values()) == pytest.approx(1, abs=1e-5)

    beam = beam_of(system, 3, 4000, temperature=9.0, rng=np.random.default_rng(0))
    drawn = Counter(shape_of(route, 3) for route in beam.routes[:, 0].tolist())
    assert {shape: count / 4000 for shape, count in drawn.items()} == pytest.approx(
        chances, abs=0.03
    )
    assert shape_of(beam_of(system, 24, temperature=9.0).routes[0, 0], 3) == best[1]


@pytest.mark.parametrize("drawn", [False, True])
@pytest.mark.parametrize(
    "graph",
    [nx.cycle_graph(8), nx.cubical_graph(), nx.petersen_graph(), nx.frucht_graph()],
    ids=["ring", "cube", "petersen", "frucht"],
)
def test_no_two_routes_of_a_beam_are_the_same_up_to_swaps_and_automorphisms(graph, drawn):
    beam = beam_of(heisenberg(graph), 16, rng=np.random.default_rng(0) if drawn else None)
    routes = beam.routes[beam.distinct]
    assert (np.sort(routes) == np.arange(routes.shape[1])).all()
    assert len(set(classes_of(graph, routes))) == len(routes) > 1


@pytest.mark.parametrize(
    "graph",
    [nx.complete_graph(4), nx.cycle_graph(4), nx.path_graph(4), nx.cycle_graph(5)],
    ids=["complete", "square", "path", "pentagon"],
)
def test_a_wide_beam_finds_every_class_of_routes(graph):
    size = 4 if len(graph) == 4 else 8
    places = itertools.permutations(range(size), len(graph))
    routes = {}
    for leaves in places:
        route = [leaves.index(leaf) if leaf in leaves else size for leaf in range(size)]
        routes[shape_of(route, len(graph))] = route
    beam = beam_of(heisenberg(graph), 400, temperature=5.0)
    found = classes_of(graph, beam.routes[beam.distinct])
    assert sorted(found) == sorted(set(classes_of(graph, list(routes.values()))))


def test_sites_that_only_colour_refinement_confuses_are_not_merged():
    # Frucht's graph is regular, so all its sites get one colour, but it has no automorphism.
    assert len(automorphisms(heisenberg(nx.frucht_graph()))) == 1


@pytest.mark.parametrize(("spec", "cut"), [("square:4x4", 4), ("ladder:16", 2), ("square:8x8", 8)])
def test_the_first_guide_cuts_a_shuffled_lattice_straight(spec, cut):
    (system,) = load_systems([spec])
    system = system.relabelled(np.random.default_rng(0).permutation(system.n_sites))
    leaves = np.argsort(Problem.of(dense_bonds([system])).guides[0, 0])
    sides = leaves[system.pairs] < len(leaves) // 2
    assert np.count_nonzero(sides[:, 0] != sides[:, 1]) == cut
