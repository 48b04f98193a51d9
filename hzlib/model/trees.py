"""The tree that the network emits on a route."""

from jaxtyping import Float

from hzlib.model.blocks import Levels, grown_tree, truncating_levels
from hzlib.model.bonds import rows_of
from hzlib.model.problem import Problem, Route, bonds_on, features_on
from hzlib.model.weights import Weights
from hzlib.tensors.backend import Array


def tree_on(
    network: Weights,
    route: Route,
    sites: Float[Array, "*systems sites width"],
    problem: Problem,
    bond_dimension: int,
) -> tuple[Levels, Float[Array, "*systems"]]:
    """The tree on a route and its energy, given the trunk's features."""
    bonds, terms = bonds_on(problem.bonds, route), None
    levels = truncating_levels(route.shape[-1], bond_dimension)
    if len(levels):
        features = features_on(problem, route)
        terms = network.conditioner(rows_of(sites, route), features, bonds, levels)
    return grown_tree(bonds, terms, bond_dimension)
