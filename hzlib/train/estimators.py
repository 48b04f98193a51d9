"""Energies of the sampled routes, and the loss's derivative by their trees and by log π.

A system's loss is mean_k (E_k + loss_weight × A_k log π_k) / N, in units of its own scale.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Complex, Float

from hzlib.model.blocks import Levels
from hzlib.model.compilation import compiled
from hzlib.model.problem import Problem
from hzlib.network.amplitude import log_amplitude, log_density
from hzlib.network.contraction import contracted_energy
from hzlib.network.local_energy import local_energy
from hzlib.network.packed import Packed
from hzlib.train.trees import Emitted, Routes, over_routes, terms_on

_CLIP_WIDTH = 5.0
# Weights have collapsed when fewer than this share of the walkers count.
_LEAST_EFFECTIVE_SHARE = 0.25


class Estimate(NamedTuple):
    """Of each system and sampled route."""

    energy: Float[Array, "systems routes"]
    variance: Float[Array, "systems routes"]  # of the local energy; 0 when contracted
    cotangent: Emitted


@compiled("loss_weight", "mesh")
def exact_estimate(
    emitted: Emitted,
    problems: Problem,
    routes: Routes,
    shares: Float[np.ndarray | Array, " systems"],
    loss_weight: float,
    mesh: Mesh | None,
) -> Estimate:
    """By contraction. `shares` weighs each system in the batch's loss."""

    def contract(_: None, problem: Problem, row: tuple[Levels, Array]) -> tuple[Array, Levels]:
        terms = terms_on(problem, row[1])
        return jax.value_and_grad(lambda tree: contracted_energy(Packed(tree), terms).total)(row[0])

    rows = jax.tree.map(lambda x: x[:, :-1], (emitted.levels, routes))
    energy, gradient = over_routes(contract, None, problems, rows, mesh)
    advantage = advantages(energy, emitted.log_probability[:, :-1])
    cotangent = _cotangent(gradient, loss_weight * advantage, problems, shares)
    return Estimate(energy, jnp.zeros_like(energy), cotangent)


@compiled("loss_weight", "mesh")
def sampled_estimate(
    samples: Float[Array, "systems routes walkers sites 4"],
    emitted: Emitted,
    problems: Problem,
    routes: Routes,
    shares: Float[np.ndarray | Array, " systems"],
    loss_weight: float,
    mesh: Mesh | None,
) -> Estimate:
    """From each route's walkers, which also give the mode route's energy as a baseline."""

    def measure(_: None, system: tuple[Problem, Levels, Array], row: tuple) -> tuple:
        (problem, mode_tree, mode), (walkers, tree, route) = system, row
        own, others = walkers[:, route], walkers[:, mode]
        energies = local_energy(Packed(tree), terms_on(problem, route), own).total
        gradient, log_psi = energy_gradient(tree, own, energies)
        log_weights = log_density(Packed(mode_tree), others) - 2 * log_psi.real
        weights = jax.nn.softmax(log_weights)
        baseline = (
            weights @ local_energy(Packed(mode_tree), terms_on(problem, mode), others).total.real
        )
        usable = (1 / jnp.sum(weights**2) >= _LEAST_EFFECTIVE_SHARE * len(weights)) & jnp.isfinite(
            baseline
        )
        return energies.real.mean(), jnp.var(energies.real, ddof=1), gradient, baseline, usable

    modes = jax.tree.map(lambda x: x[:, -1], (emitted.levels, routes))
    rows = samples, *jax.tree.map(lambda x: x[:, :-1], (emitted.levels, routes))
    energy, variance, gradient, baseline, usable = over_routes(
        measure, None, (problems, *modes), rows, mesh
    )
    costs = energy - jnp.where(usable.all(axis=1, keepdims=True), baseline, 0)
    advantage = advantages(costs, emitted.log_probability[:, :-1])
    cotangent = _cotangent(gradient, loss_weight * advantage, problems, shares)
    return Estimate(energy, variance, cotangent)


def energy_gradient(
    tree: Levels, samples: Float[Array, "walkers leaves 4"], energies: Complex[Array, " walkers"]
) -> tuple[Levels, Complex[Array, " walkers"]]:
    """2 Re ⟨conj(∂ log ψ)(E_loc − E)⟩ with E_loc clipped, and log ψ."""
    deviations = jax.lax.complex(clipped(energies.real), clipped(energies.imag))
    # The mean comes from the same walkers, hence W − 1.
    deviations = (deviations - deviations.mean()) / (len(samples) - 1)

    def surrogate(levels: Levels) -> tuple[Array, Array]:
        log_psi = log_amplitude(Packed(levels), samples)
        return 2 * jnp.sum(log_psi.conj() * deviations).real, log_psi

    return jax.grad(surrogate, has_aux=True)(tree)


def clipped(values: Float[Array, " walkers"]) -> Float[Array, " walkers"]:
    """Values held within 5 mean absolute deviations of their median."""
    centre = jnp.median(values)
    reach = _CLIP_WIDTH * jnp.abs(values - centre).mean()
    return jnp.clip(values, centre - reach, centre + reach)


def advantages(
    costs: Float[Array, "systems routes"], log_probability: Float[Array, "systems routes"]
) -> Float[Array, "systems routes"]:
    """A_k = K² / (K − 1) · q_k (Δ_k − Σ_l q_l Δ_l), with q = π normalised over the K routes.

    Routes are drawn without replacement, so each stands for its own probability and not for 1 / K.
    For equally likely routes, this is each cost less the mean of the others.
    """
    count, chances = costs.shape[1], jax.nn.softmax(log_probability)
    expected = (chances * costs).sum(axis=1, keepdims=True)
    return count**2 / (count - 1) * chances * (costs - expected)


def weighed(rows: Emitted, factors: Float[Array, " systems"]) -> Emitted:
    """A cotangent of all routes: the sampled ones' rows × their system's factor, 0 for the mode."""

    def completed(array: Array) -> Array:
        array = array * factors.reshape(-1, *[1] * (array.ndim - 1))
        return jnp.concatenate([array, jnp.zeros_like(array[:, :1])], axis=1)

    return jax.tree.map(completed, rows)


def _cotangent(
    gradient: Levels,
    advantage: Float[Array, "systems routes"],
    problems: Problem,
    shares: Float[np.ndarray | Array, " systems"],
) -> Emitted:
    factors = shares / (advantage.shape[1] * jnp.sum(problems.bonds.real, axis=1))
    return weighed(Emitted(gradient, advantage), factors)
