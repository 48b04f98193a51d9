"""A random probe of the Fisher metric, whose backward pass gives KFAC its factors."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from hzlib.model.blocks import Levels
from hzlib.model.compilation import compiled
from hzlib.model.problem import Problem
from hzlib.network.amplitude import log_amplitude
from hzlib.network.packed import Packed
from hzlib.train.estimators import weighed
from hzlib.train.trees import Emitted, Routes, over_routes


@compiled("mesh")
def probe_cotangent(
    samples: Float[Array, "systems routes walkers sites 4"],
    levels: Levels,
    problems: Problem,
    routes: Routes,
    keys: PRNGKeyArray,
    shares: Float[np.ndarray, " systems"],
    mesh: Mesh | None,
) -> Emitted:
    """The derivative of a sum of ± log ψ and ± log π, by the trees and by log π.

    Pulled back to a gradient p by the weights, it has E[p pᵀ] = mean over systems and routes of
    (Re Cov(∂ log ψ) + ∂ log π ∂ log πᵀ) / N. Like the loss, that is per site.
    """

    def probe(_: None, problem: Problem, row: tuple) -> Emitted:
        walkers, tree, route, key = row
        signs = jax.random.rademacher(key, (1 + len(walkers), 2), jnp.float32)
        # Centred signs centre ∂ log ψ, at the price of one walker.
        weights = (signs[1:] - signs[1:].mean(axis=0)) / (len(walkers) - 1) ** 0.5

        def signed_sum(levels: Levels) -> Array:
            log_psi = log_amplitude(Packed(levels), walkers[:, route])
            return log_psi.real @ weights[:, 0] + log_psi.imag @ weights[:, 1]

        return Emitted(jax.grad(signed_sum)(tree), signs[0, 0])

    count = routes.shape[1] - 1
    route_keys = jax.vmap(lambda key: jax.random.split(key, count))(keys)
    rows = samples, *jax.tree.map(lambda x: x[:, :-1], (levels, routes)), route_keys
    factors = jnp.sqrt(shares / (count * jnp.sum(problems.bonds.real, axis=1)))
    return weighed(over_routes(probe, None, problems, rows, mesh), factors)
