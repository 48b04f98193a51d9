"""All that the network is given of a system: its bonds in the classical frames, and more."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from hzlib.model.bonds import Bonds, rows_of
from hzlib.model.features import Features, features_of
from hzlib.model.guides import guide_count, guide_routes
from hzlib.tensors.backend import Array, namespace

Route = Int[Array, "*systems leaves"]
"""The site at each leaf, inert sites included."""


class Problem(NamedTuple):
    """In single precision. With dense bonds, every shape depends only on the padded size."""

    bonds: Bonds
    features: Features
    guides: Int[Array, "*systems guides leaves"]

    @classmethod
    def of(cls, framed: Bonds, guides: int | None = None) -> Self:
        bonds = framed.astype(np.float32)
        features = features_of(bonds)
        count = guides or guide_count(bonds.real.shape[-1])
        return cls(bonds, features, guide_routes(bonds, features, count))

    def rows(self, chosen: Int[np.ndarray, " rows"]) -> Self:
        """Some of the systems on the leading axis."""
        bonds = Bonds(*(array[chosen] for array in self.bonds[:3]))
        features = Features(*(array[chosen] for array in self.features))
        return type(self)(bonds, features, self.guides[chosen])


def bonds_on(bonds: Bonds, route: Route) -> Bonds:
    """The bonds with their sites in the route's order."""
    partners = None if bonds.partners is None else np.argsort(route)[bonds.partners[route]]
    exchange = _of_pairs(bonds.exchange, route, bonds)
    return Bonds(exchange, rows_of(bonds.field, route), rows_of(bonds.real, route), partners)


def features_on(problem: Problem, route: Route) -> Features:
    """The features with their sites in the route's order."""
    sites, edges, affinities, units = problem.features
    edges, affinities = (_of_pairs(x, route, problem.bonds) for x in (edges, affinities.mT))
    return Features(rows_of(sites, route), edges, affinities.mT, rows_of(units, route))


def _of_pairs(values: Array, route: Route, bonds: Bonds) -> Array:
    if bonds.partners is not None:
        return values[route]
    systems = [namespace(route).arange(len(route))[:, None, None]] if route.ndim > 1 else []
    return values[*systems, route[..., :, None], route[..., None, :]]
