"""The whole network."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from hzlib.config.training import ModelSettings
from hzlib.model.blocks import Levels, grown_tree, truncating_levels
from hzlib.model.bonds import rows_of
from hzlib.model.conditioner import Conditioner
from hzlib.model.problem import Problem, Route, bonds_on, features_on
from hzlib.model.router import Router
from hzlib.model.trunk import Trunk
from hzlib.network.backend import Array


class Network(NamedTuple):
    """Maps a Hamiltonian of any size to a route and a tree. Every array is a parameter.

    With NumPy's arrays it runs without JAX and compiles nothing. With JAX's it can be trained.
    """

    trunk: Trunk
    router: Router
    conditioner: Conditioner

    @classmethod
    def random(cls, settings: ModelSettings, seed: int) -> Self:
        rng, width = np.random.default_rng(seed), settings.width
        trunk = Trunk.random(width, settings.layers, rng)
        return cls(trunk, Router.random(width, rng), Conditioner.random(width, rng))

    @property
    def settings(self) -> ModelSettings:
        width = self.trunk.embed_site.weight.shape[1]
        return ModelSettings(width=width, layers=len(self.trunk.layers))

    def tree_on(
        self,
        route: Route,
        sites: Float[Array, "*systems sites width"],
        problem: Problem,
        bond_dimension: int,
    ) -> tuple[Levels, Float[Array, "*systems"]]:
        """The tree on a route and its energy, given the trunk's features."""
        bonds, weights = bonds_on(problem.bonds, route), None
        levels = truncating_levels(route.shape[-1], bond_dimension)
        if len(levels):
            features = features_on(problem, route)
            weights = self.conditioner(rows_of(sites, route), features, bonds, levels)
        return grown_tree(bonds, weights, bond_dimension)
