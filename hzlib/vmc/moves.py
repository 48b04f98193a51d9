"""Langevin and Haar moves on a product of 3-spheres, for a batch of n tempered configurations.

Both turn q to q·p. A quaternion's components are the first axis and the batch is the last, which
lets the compiler vectorise every loop.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from hzlib.vmc.chunks import in_chunks

LogDensity = Callable[[Float[Array, "n sites 4"]], Float[Array, " n"]]
Quaternions = Float[Array, "4 sites n"]
Tangents = Float[Array, "3 sites n"]


class Points(NamedTuple):
    """Configurations with their log-density f and its slope ∂f(q·exp δ)/∂δ at δ = 0."""

    q: Quaternions
    value: Float[Array, " n"]
    slope: Tangents


class Tuning(NamedTuple):
    """Each replica's β, its Langevin move's σ, and how many sites its Haar move redraws."""

    betas: Float[Array, " replicas"]
    step_sizes: Float[Array, " replicas"]
    redrawn: Float[Array, " replicas"]


class Noise(NamedTuple):
    normal: Quaternions
    uniform: Float[Array, "4 n"]  # the window's start and length, the move's test, the swap's test


def draw(key: PRNGKeyArray, like: Quaternions) -> Noise:
    """All that one move and one round of swaps need, from one call: each is slow to compile."""
    _, sites, n = like.shape
    edge = 1 - jnp.finfo(like.dtype).eps
    values = jax.random.uniform(key, (4 * (sites + 1) * n,), like.dtype, -edge, edge)
    normal = 2**0.5 * jax.lax.erf_inv(values[4 * n :])
    return Noise(normal.reshape(like.shape), (values[: 4 * n].reshape(4, n) + 1) / 2)


def evaluated(log_density: LogDensity, q: Quaternions, chunk: int | None = None) -> Points:
    """The points at q. A slope that is not finite counts as 0, in both directions of a move."""

    def with_gradient(batch: Array) -> tuple[Array, Array]:
        value, pull_back = jax.vjp(log_density, batch)
        return value, pull_back(jnp.ones_like(value))[0]

    value, gradient = in_chunks(with_gradient, q.T, chunk)
    slope = jnp.stack(_product((q[0], -q[1], -q[2], -q[3]), tuple(gradient.T))[1:])
    return Points(q, value.astype(q.dtype), jnp.where(jnp.isfinite(slope), slope, 0))


def move(
    log_density: LogDensity,
    points: Points,
    tuning: Tuning,
    noise: Noise,
    mask: Bool[Array, " sites"],
    *,
    langevin: bool | Bool[Array, ""],
    chunk: int | None = None,
) -> tuple[Points, Float[Array, " n"], Bool[Array, " n"]]:
    """The points after one move, its chances of acceptance, and which proposals were NaN.

    `tuning` has an entry for each configuration. A Langevin move has δ = σ²/2 · β slope + σ noise
    and p = (1 + δ/2)/(1 − δ/2). That is exp δ to second order and has the inverse p(−δ), which is
    all that the Metropolis correction needs. A Haar move has a uniform p on a window of sites.
    """
    kick = noise.normal[1:]
    stride = _shift(points.slope, tuning) + kick
    delta = tuning.step_sizes * stride
    cayley = 1 - _squared(delta) / 4, *delta
    turn = tuple(
        jnp.where(langevin, *choices) for choices in zip(cayley, noise.normal, strict=True)
    )
    moved = mask[:, None] & (langevin | _window(mask, tuning.redrawn, noise.uniform))
    turned = _product(tuple(points.q), turn)
    scale = jax.lax.rsqrt(_squared(turned))
    q = jnp.stack(
        [jnp.where(moved, scale * x, old) for x, old in zip(turned, points.q, strict=True)]
    )
    proposed = evaluated(log_density, q, chunk)

    hastings = (_squared(kick) - _squared(stride + _shift(proposed.slope, tuning))) / 2
    hastings = jnp.where(langevin & mask[:, None], hastings, 0).sum(0)
    chance = probability(tuning.betas * (proposed.value - points.value) + hastings)
    # A point without a finite density takes the first proposal that has one.
    chance = jnp.where(jnp.isfinite(points.value), chance, 1)
    chance = jnp.where(jnp.isfinite(proposed.value), chance, 0)
    accepted = noise.uniform[2] < chance
    points = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), proposed, points)
    return points, chance, jnp.isnan(proposed.value)


def probability(log_ratio: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Metropolis's min(1, ratio); 0 for NaN."""
    return jnp.where(jnp.isnan(log_ratio), 0, jnp.exp(jnp.minimum(log_ratio, 0)))


def _shift(slope: Tangents, tuning: Tuning) -> Tangents:
    """The mean of δ/σ. The slope diverges at a node, so each site's shift is clipped to 1."""
    shift = tuning.step_sizes * tuning.betas / 2 * slope
    return shift * jax.lax.rsqrt(jnp.maximum(_squared(shift), 1))


def _window(
    mask: Bool[Array, " sites"], count: Float[Array, " n"], uniform: Float[Array, "4 n"]
) -> Bool[Array, "sites n"]:
    """`count` consecutive real sites from a random start; a fraction is rounded at random."""
    place = jnp.cumsum(mask, dtype=count.dtype)
    distance = place[:, None] - 1 - jnp.floor(uniform[0] * place[-1])
    return jnp.where(distance < 0, distance + place[-1], distance) < jnp.floor(count + uniform[1])


def _squared(x: Array | tuple[Array, ...]) -> Array:
    # Written out, the sum fuses with its neighbours.
    return sum((part**2 for part in x[1:]), x[0] ** 2)


def _product(p: tuple[Array, ...], q: tuple[Array, ...]) -> tuple[Array, ...]:
    return (
        p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3],
        p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2],
        p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1],
        p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0],
    )
