"""A system as padded arrays in its classical frames."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float

from hzlib.model.features import Features, features_of, padded_size
from hzlib.model.router import Route
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tree.terms import Terms, dense_terms


class Problem(NamedTuple):
    """Couplings are dense, so that one compiled program serves every route of a padded size."""

    features: Features
    exchange: Float[ArrayLike, "sites sites 3 3"]
    field: Float[ArrayLike, "sites 3"]

    def terms_on(self, route: Route) -> Terms:
        """The Hamiltonian with its sites in the route's order."""
        exchange, field = jnp.asarray(self.exchange), jnp.asarray(self.field)
        return dense_terms(exchange[route[:, None], route], field[route])


def problem_of(framed: Hamiltonian) -> Problem:
    """The arrays of a normalised system in its classical frames."""
    size = padded_size(framed.n_sites)
    exchange = np.zeros((size, size, 3, 3), np.float32)
    first, second = framed.pairs.T
    exchange[first, second] = framed.exchange
    exchange[second, first] = framed.exchange.transpose(0, 2, 1)
    return Problem(features_of(framed), exchange, padded_field(framed))


def padded_field(system: Hamiltonian) -> Float[np.ndarray, "sites 3"]:
    """The field, zero on inert sites."""
    inert = padded_size(system.n_sites) - system.n_sites
    return np.pad(system.field, ((0, inert), (0, 0))).astype(np.float32)
