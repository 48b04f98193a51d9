"""The network's part of a step: routes and their trees for a group of systems."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from hzlib.config.training import RouterSettings
from hzlib.model.compilation import compiled
from hzlib.model.conditioner import Levels
from hzlib.model.network import Network
from hzlib.model.parallel import spread
from hzlib.model.problem import Problem

Routes = Int[Array, "systems routes leaves"]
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


def emit(
    network: Network,
    problems: Problem,
    keys: PRNGKeyArray,
    router: RouterSettings,
    mesh: Mesh | None,
    routes: Routes | np.ndarray | None = None,
) -> tuple[Emitted, Routes]:
    """Run the trunk once a system, draw routes unless they are given, and emit their trees."""
    sites = jax.vmap(network.trunk)(problems.features)

    def search(features: Array, problem: Problem, key: PRNGKeyArray) -> Array:
        drawn, mode = jax.lax.stop_gradient(network.router).search(
            features,
            problem.features,
            samples=router.routes,
            beam=router.beam,
            temperature=router.temperature,
            key=key,
        )
        return jnp.concatenate([drawn, mode[None]])

    def tree(network: Network, system: tuple[Array, Problem], route: Array) -> Emitted:
        features, problem = system
        real = jnp.asarray(problem.features.real_leaves)
        return Emitted(
            network.conditioner(features[route], real, problem.terms_on(route)),
            network.router.log_probability(features, problem.features, route, router.temperature),
        )

    if routes is None:
        routes = jax.vmap(search)(jax.lax.stop_gradient(sites), problems, keys)
    return over_routes(tree, network, (sites, problems), routes, mesh), jnp.asarray(routes)


@compiled("router", "mesh")
def emit_with_pullback(
    network: Network,
    problems: Problem,
    keys: PRNGKeyArray,
    router: RouterSettings,
    mesh: Mesh | None,
    routes: Routes | np.ndarray | None = None,
) -> tuple[Emitted, Pullback, Routes]:
    """`emit`, and the map from a cotangent of its trees to one of the weights.

    The pullback is a pytree. Sampling can thus run between the forward and the backward pass in
    programs of its own, which burn-in, both estimators and KFAC's extra passes share.
    """
    return jax.vjp(
        lambda net: emit(net, problems, keys, router, mesh, routes), network, has_aux=True
    )


@compiled("router")
def drawn_routes(
    network: Network, problems: Problem, keys: PRNGKeyArray, router: RouterSettings
) -> Routes:
    """The routes of `emit` alone: the compiler drops the trees."""
    return emit(network, problems, keys, router, None)[1]


@compiled()
def pull_back(pullback: Pullback, cotangent: Emitted) -> Network:
    """The backward pass of `emit_with_pullback`."""
    return pullback(cotangent)[0]
