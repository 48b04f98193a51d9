"""The network's part of a step: routes and their trees for a group of systems."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, PyTree

from hzlib.config.training import RouterSettings
from hzlib.model.blocks import Levels
from hzlib.model.compilation import compiled
from hzlib.model.network import Network
from hzlib.model.problem import Problem, Route, bonds_on
from hzlib.model.search import Beam, search
from hzlib.network.terms import Terms, dense_terms
from hzlib.train.batch import Prepared
from hzlib.train.parallel import spread

Routes = Int[Array | np.ndarray, "systems routes leaves"]
"""Each system's sampled routes, then its mode route."""


class Emitted(NamedTuple):
    """All that depends smoothly on the weights. Leading axes are systems and routes."""

    levels: Levels
    log_probability: Float[Array, "systems routes"]


Pullback = Callable[[Emitted], tuple[Network]]


def over_routes(
    function: Callable[[PyTree, PyTree, PyTree], PyTree],
    shared: PyTree,
    systems: PyTree,
    routes: PyTree,
    mesh: Mesh | None,
) -> PyTree:
    """`function(shared, system, route)` for each system and route, spread over the devices."""
    counts = jax.tree.leaves(routes)[0].shape[:2]

    def rows(common: PyTree, flat: PyTree) -> PyTree:
        def row(owner: Array, route: PyTree) -> PyTree:
            # With one system, its arrays are shared by the rows and not copied to each.
            system = jax.tree.map(lambda x: x[0 if counts[0] == 1 else owner], common[1])
            return function(common[0], system, route)

        return jax.vmap(row)(*flat)

    owners = jnp.repeat(jnp.arange(counts[0]), counts[1])
    flat = jax.tree.map(lambda x: x.reshape(len(owners), *x.shape[2:]), routes)
    results = spread(rows, (shared, systems), (owners, flat), mesh)
    return jax.tree.map(lambda x: x.reshape(*counts, *x.shape[1:]), results)


def terms_on(problem: Problem, route: Route) -> Terms:
    """The Hamiltonian with its sites in the route's order."""
    bonds = bonds_on(problem.bonds, route)
    return dense_terms(bonds.exchange, bonds.field)


def drawn_routes(
    network: Network, system: Prepared, router: RouterSettings, rng: np.random.Generator
) -> Beam:
    """One system's sampled routes, then its mode route. The weights must be NumPy's.

    The search has no derivative and takes many small steps, so it runs on the host.
    """
    problems = jax.tree.map(lambda array: array[None], system.problem)
    find = partial(
        search, network, network.trunk(problems.features), problems, [system.automorphisms]
    )
    drawn, likeliest = find(router.routes, router.temperature, rng), find(router.beam)
    return jax.tree.map(lambda many, best: np.concatenate([many[0], best[0, :1]]), drawn, likeliest)


@compiled("bond_dimension", "temperature", "mesh")
def emit_with_pullback(
    network: Network,
    problems: Problem,
    beams: Beam,
    bond_dimension: int,
    temperature: float,
    mesh: Mesh | None,
) -> tuple[Emitted, Pullback]:
    """The trees on each system's routes, and the map from their cotangent to the weights'.

    The pullback is a pytree. Sampling can thus run between the forward and the backward pass in
    programs of its own, which burn-in, both estimators and KFAC's extra passes share.
    """

    def tree(network: Network, system: tuple[Array, Problem], row: tuple[Route, Array]) -> Emitted:
        route, guide = row
        return Emitted(
            network(route, *system, bond_dimension)[0],
            network.router(*system, guide, route, temperature),
        )

    def emit(network: Network) -> Emitted:
        systems = network.trunk(problems.features), problems
        return over_routes(tree, network, systems, (beams.routes, beams.guides), mesh)

    return jax.vjp(emit, network)


@compiled()
def pull_back(pullback: Pullback, cotangent: Emitted) -> Network:
    """The backward pass of `emit_with_pullback`."""
    return pullback(cotangent)[0]
