"""Walkers for each sampled route. Outside this file, their sites are in the problem's order."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from hzlib.config.training import SamplerSettings
from hzlib.model.blocks import Levels
from hzlib.model.compilation import compiled
from hzlib.model.problem import Problem
from hzlib.network.amplitude import log_density
from hzlib.network.direct import direct_samples
from hzlib.network.packed import Packed
from hzlib.train.trees import Routes, over_routes
from hzlib.vmc import tempering
from hzlib.vmc.tempering import Info, Replicas


@compiled("sampler", "mesh", seldom=True)
def fresh_walkers(
    levels: Levels,
    problems: Problem,
    routes: Routes,
    keys: PRNGKeyArray,
    sampler: SamplerSettings,
    mesh: Mesh | None,
) -> Replicas:
    """Untuned walkers whose replicas all start from direct samples of their route's tree."""

    def start(_: None, problem: Problem, row: tuple[Levels, Array, PRNGKeyArray]) -> Replicas:
        tree, route, key = row
        real = problem.bonds.real[route]
        walkers = tempering.init(
            key, len(route), walkers=sampler.walkers, replicas=sampler.replicas, mask=real
        )
        samples = direct_samples(key, Packed(tree), sampler.replicas * sampler.walkers)
        samples = samples.reshape(walkers.quaternions.shape)
        quaternions = jnp.where(real[:, None], samples, walkers.quaternions)
        return walkers._replace(quaternions=quaternions[..., jnp.argsort(route), :])

    return over_routes(start, None, problems, _sampled_rows(levels, routes, keys), mesh)


@compiled("steps", "mesh")
def advanced_walkers(
    walkers: Replicas,
    levels: Levels,
    problems: Problem,
    routes: Routes,
    keys: PRNGKeyArray,
    rate: Float[Array, ""] | float,
    steps: int,
    mesh: Mesh | None,
) -> tuple[Replicas, Info]:
    """Take `steps` sampler steps on each route's tree, then adapt the moves at `rate`."""

    def advance(rate: Array, problem: Problem, row: tuple) -> tuple[Replicas, Info]:
        state, tree, route, key = row
        real = problem.bonds.real[route]
        state = state._replace(quaternions=state.quaternions[..., route, :])
        density = partial(log_density, Packed(tree))
        state, info = tempering.advance(key, density, state, steps, mask=real)
        state = tempering.adapt(state, info, rate=rate, mask=real)
        return state._replace(quaternions=state.quaternions[..., jnp.argsort(route), :]), info

    rows = walkers, *_sampled_rows(levels, routes, keys)
    return over_routes(advance, jnp.asarray(rate), problems, rows, mesh)


def _sampled_rows(
    levels: Levels, routes: Routes, keys: PRNGKeyArray
) -> tuple[Levels, Routes, PRNGKeyArray]:
    """Leave out the mode route, which has no walkers, and give each other one a key."""
    route_keys = jax.vmap(lambda key: jax.random.split(key, routes.shape[1] - 1))(keys)
    return tuple(level[:, :-1] for level in levels), routes[:, :-1], route_keys
