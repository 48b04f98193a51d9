"""Replica-exchange MCMC on unit quaternions. It sees only a log-density.

A walker has replicas with the densities p^β, from β = 0 to β = 1. The last gives the samples.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from hzlib.sampling import moves
from hzlib.sampling.chunks import in_chunks

LogDensity = Callable[[Float[Array, "n sites 4"]], Float[Array, " n"]]
Mask = Bool[Array, " sites"] | None

LANGEVIN_ACCEPTANCE = 0.57
HAAR_ACCEPTANCE = 0.23
# A step of this size already forgets where it began.
_LARGEST_STEP = 1.5


class Tuning(NamedTuple):
    """What adaptation changes: β, the Langevin move's σ, and the sites that a Haar move redraws."""

    betas: Float[Array, " replicas"]
    step_sizes: Float[Array, " replicas"]
    redrawn: Float[Array, " replicas"]


class Walkers(NamedTuple):
    """The sampler's whole state. It holds no densities, so it outlives a change of density."""

    quaternions: Float[Array, "replicas walkers sites 4"]
    tuning: Tuning

    @property
    def samples(self) -> Float[Array, "walkers sites 4"]:
        return self.quaternions[..., -1, :, :, :]


class Info(NamedTuple):
    """Mean acceptance probabilities, and how many proposals had a NaN density."""

    langevin: Float[Array, " replicas"]
    haar: Float[Array, " replicas"]
    swap: Float[Array, " replicas-1"]
    invalid: Int[Array, ""]


class Points(NamedTuple):
    """Walkers inside a run, with the log-density and its derivative on the group."""

    q: Float[Array, "4 sites replicas walkers"]
    value: Float[Array, "replicas walkers"]
    slope: Float[Array, "3 sites replicas walkers"]


def init(
    key: PRNGKeyArray, n_sites: int, *, walkers: int, replicas: int, mask: Mask = None
) -> Walkers:
    """Haar-distributed walkers. Sites outside `mask` are (1, 0, 0, 0), and never move."""
    mask = _real_sites(mask, n_sites)
    q = moves.unit(jax.random.normal(key, (4, n_sites, walkers, replicas), jnp.float32)).T
    q = jnp.where(mask[:, None], q, jnp.array([1, 0, 0, 0], q.dtype))
    count = mask.sum().astype(q.dtype)
    betas = jnp.linspace(1, 0, replicas, dtype=q.dtype)[::-1]
    step_sizes = _LARGEST_STEP / (1 + betas * count**0.3)
    return Walkers(q, Tuning(betas, step_sizes, count / (1 + betas**2 * (count - 1) / 2).clip(1)))


def advance(
    key: PRNGKeyArray,
    log_density: LogDensity,
    state: Walkers,
    steps: int,
    *,
    mask: Mask = None,
    chunk: int | None = None,
) -> tuple[Walkers, Info]:
    """Take `steps` steps: a Langevin move, swaps of even pairs, a Haar move, swaps of odd pairs.

    The density is given at most `chunk` configurations at a time.
    """
    return trajectory(key, log_density, state, steps, mask=mask, chunk=chunk)[:2]


def trajectory(
    key: PRNGKeyArray,
    log_density: LogDensity,
    state: Walkers,
    steps: int,
    *,
    mask: Mask = None,
    chunk: int | None = None,
) -> tuple[Walkers, Info, Float[Array, "steps walkers sites 4"]]:
    """`advance`, with the samples after each step."""
    q = state.quaternions.transpose(3, 2, 0, 1)
    mask = _real_sites(mask, q.shape[1])

    def half_step(points: Points, index: Array) -> tuple[Points, tuple[Array, ...]]:
        # Index 0 moves nothing and only computes the densities. With all three kinds of move in
        # one loop, the density is compiled once.
        tuning = state.tuning._replace(redrawn=state.tuning.redrawn * (index > 0))
        noise, uniform = draw(jax.random.fold_in(key, index), q)
        points, moved, invalid = move(
            log_density, points, tuning, index % 2 == 1, noise, uniform, mask, chunk
        )
        tried = (jnp.arange(len(tuning.betas) - 1) % 2 != index % 2) & (index > 0)
        points, swapped = _swap(points, tuning.betas, tried, uniform[3])
        return points, (moved, swapped, invalid, points.q[:, :, -1])

    start = Points(q, jnp.full_like(q[0, 0], np.nan), jnp.zeros_like(q[1:]))
    points, records = jax.lax.scan(half_step, start, jnp.arange(2 * steps + 1, dtype=jnp.int32))
    moved, swapped, invalid, samples = (record[1:] for record in records)
    rates = [x.sum(0) / max(steps, 1) for x in (moved[::2], moved[1::2], swapped)]
    return (
        Walkers(points.q.transpose(2, 3, 1, 0), state.tuning),
        Info(rates[0], rates[1], rates[2], invalid.sum()),
        samples[1::2].transpose(0, 3, 2, 1),
    )


def adapt(
    state: Walkers, info: Info, *, rate: float | Float[Array, ""] = 1.0, mask: Mask = None
) -> Walkers:
    """Move σ and the Haar move's size towards their acceptances, and β towards equal rejections.

    `rate` is at most 1. Samples are exact only while the tuning stands still.
    """
    betas, step_sizes, redrawn = state.tuning
    sites = _real_sites(mask, state.quaternions.shape[-2]).sum()
    step_sizes = step_sizes * jnp.exp(rate * (info.langevin - LANGEVIN_ACCEPTANCE))
    redrawn = redrawn * jnp.exp(2 * rate * (info.haar - HAAR_ACCEPTANCE))
    if len(betas) > 2:
        # The floor keeps the ladder strictly increasing where every swap is accepted.
        barrier = jnp.cumulative_sum(1.01 - info.swap, include_initial=True)
        level = barrier[-1] * jnp.linspace(0, 1, len(betas), dtype=betas.dtype)[1:-1]
        betas = betas.at[1:-1].add(rate / 2 * (jnp.interp(level, barrier, betas) - betas[1:-1]))
    tuning = Tuning(betas, step_sizes.clip(1e-4, _LARGEST_STEP), redrawn.clip(1, sites))
    return Walkers(state.quaternions, tuning)


def draw(key: PRNGKeyArray, q: Float[Array, "4 sites replicas walkers"]) -> tuple[Array, Array]:
    """A move's normal deviates, shaped like q, and its four uniform ones for each replica."""
    # One call to the generator, which is slow to compile.
    edge = 1 - jnp.finfo(q.dtype).eps
    values = jax.random.uniform(key, (4, q.shape[1] + 1, *q.shape[2:]), q.dtype, -edge, edge)
    return 2**0.5 * jax.lax.erf_inv(values[:, 1:]), (values[:, 0] + 1) / 2


def evaluated(log_density: LogDensity, q: Array, mask: Array, chunk: int | None) -> Points:
    """The points at q. A slope that is not finite counts as 0, in both directions of a move."""

    def with_gradient(batch: Array) -> tuple[Array, Array]:
        value, pull_back = jax.vjp(log_density, batch)
        return value, pull_back(jnp.ones_like(value))[0]

    value, gradient = in_chunks(with_gradient, q.reshape(*q.shape[:2], -1).T, chunk)
    slope = moves.tangent(q, gradient.T.reshape(q.shape))
    slope = jnp.where(jnp.isfinite(slope) & mask[:, None, None], slope, 0)
    return Points(q, value.reshape(q.shape[2:]).astype(q.dtype), slope)


def move(
    log_density: LogDensity,
    points: Points,
    tuning: Tuning,
    langevin: bool | Bool[Array, ""],
    noise: Float[Array, "4 sites replicas walkers"],
    uniform: Float[Array, "4 replicas walkers"],
    mask: Bool[Array, " sites"],
    chunk: int | None = None,
) -> tuple[Points, Float[Array, " replicas"], Int[Array, ""]]:
    """One Metropolis-corrected Langevin or Haar move; its acceptance; its NaN densities."""
    betas, step_sizes, redrawn = (x[:, None] for x in tuning)
    shift = moves.langevin_shift(betas * points.slope, step_sizes)
    q = jax.lax.cond(
        langevin,
        lambda: jnp.where(
            mask[:, None, None], moves.turned(points.q, step_sizes * (shift + noise[1:])), points.q
        ),
        lambda: jnp.where(moves.window(mask, redrawn, uniform[:2]), moves.unit(noise), points.q),
    )
    proposed = evaluated(log_density, q, mask, chunk)
    shift_back = moves.langevin_shift(betas * proposed.slope, step_sizes)
    correction = jnp.where(langevin, moves.hastings(noise[1:], shift, shift_back), 0)
    probability = _probability(betas * (proposed.value - points.value) + correction)
    # A walker without a finite density takes the first proposal that has one.
    probability = jnp.where(jnp.isfinite(points.value), probability, 1)
    probability = jnp.where(jnp.isfinite(proposed.value), probability, 0)
    accepted = uniform[2] < probability
    points = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), proposed, points)
    return points, probability.mean(1), jnp.isnan(proposed.value).sum(dtype=jnp.int32)


def _swap(points: Points, betas: Array, tried: Array, uniform: Array) -> tuple[Points, Array]:
    """Offer to exchange the replicas r and r + 1 wherever tried[r]."""
    log_ratio = -jnp.diff(betas)[:, None] * jnp.diff(points.value, axis=0)
    probability = _probability(log_ratio) * tried[:, None]
    accepted = uniform[1:] < probability
    rises, falls = jnp.pad(accepted, [(0, 1), (0, 0)]), jnp.pad(accepted, [(1, 0), (0, 0)])

    def exchanged(x: Array) -> Array:
        return jnp.where(rises, jnp.roll(x, -1, -2), jnp.where(falls, jnp.roll(x, 1, -2), x))

    return jax.tree.map(exchanged, points), probability.mean(1)


def _probability(log_ratio: Array) -> Array:
    return jnp.where(jnp.isnan(log_ratio), 0, jnp.exp(jnp.minimum(log_ratio, 0)))


def _real_sites(mask: Mask, n_sites: int) -> Bool[Array, " sites"]:
    return jnp.ones(n_sites, bool) if mask is None else jnp.asarray(mask, bool)
