"""Replica-exchange MCMC on unit quaternions. It sees only a log-density.

A walker has replicas with the densities p^β, from β = 0 to β = 1. The last gives the samples.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from hzlib.vmc import moves
from hzlib.vmc.moves import LogDensity, Noise, Points, Tuning

Mask = Bool[Array, " sites"] | None

LANGEVIN_ACCEPTANCE = 0.57
HAAR_ACCEPTANCE = 0.23
# A step of this size already forgets where it began.
_LARGEST_STEP = 1.5


class Replicas(NamedTuple):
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


def init(
    key: PRNGKeyArray, n_sites: int, *, walkers: int, replicas: int, mask: Mask = None
) -> Replicas:
    """Haar-distributed walkers. Sites outside `mask` are (1, 0, 0, 0), and never move."""
    mask = _real_sites(mask, n_sites)
    q = jax.random.normal(key, (replicas, walkers, n_sites, 4), jnp.float32)
    q /= jnp.linalg.norm(q, axis=3, keepdims=True)
    q = jnp.where(mask[:, None], q, jnp.array([1, 0, 0, 0], q.dtype))
    count = mask.sum().astype(q.dtype)
    betas = jnp.linspace(1, 0, replicas, dtype=q.dtype)[::-1]
    step_sizes = _LARGEST_STEP / (1 + betas * count**0.3)
    return Replicas(q, Tuning(betas, step_sizes, count / (1 + betas**2 * (count - 1) / 2).clip(1)))


def advance(
    key: PRNGKeyArray,
    log_density: LogDensity,
    state: Replicas,
    steps: int,
    *,
    mask: Mask = None,
    chunk: int | None = None,
) -> tuple[Replicas, Info]:
    """Take `steps` steps: a Langevin move, swaps of even pairs, a Haar move, swaps of odd pairs.

    The density is given at most `chunk` configurations at a time.
    """
    return trajectory(key, log_density, state, steps, mask=mask, chunk=chunk)[:2]


def trajectory(
    key: PRNGKeyArray,
    log_density: LogDensity,
    state: Replicas,
    steps: int,
    *,
    mask: Mask = None,
    chunk: int | None = None,
) -> tuple[Replicas, Info, Float[Array, "steps walkers sites 4"]]:
    """`advance`, with the samples after each step."""
    replicas, walkers, sites, _ = state.quaternions.shape
    q = state.quaternions.reshape(-1, sites, 4).T
    mask = _real_sites(mask, sites)
    ladder = jnp.arange(replicas, dtype=jnp.int32)

    # Configurations stay where they are and exchange their rungs, which is far less to move.
    def half_step(carry: tuple[Points, Array, Noise], index: Array) -> tuple[tuple, tuple]:
        points, rungs, noise = carry
        # Index 0 moves nothing and only computes the densities. With all three kinds of move in
        # one loop, the density is compiled once.
        tuning = state.tuning._replace(redrawn=state.tuning.redrawn * (index > 0))
        tuning = Tuning(*(_by_place(x[:, None], rungs).ravel() for x in tuning))
        points, chance, invalid = moves.move(
            log_density, points, tuning, noise, mask, langevin=index % 2 == 1, chunk=chunk
        )
        values = _by_rung(points.value, rungs)
        swap = moves.probability(-jnp.diff(state.tuning.betas)[:, None] * jnp.diff(values, axis=0))
        swap *= (ladder[:-1, None] % 2 != index % 2) & (index > 0)
        swapped = (noise.uniform[3, walkers:].reshape(swap.shape) < swap).astype(rungs.dtype)
        change = jnp.diff(swapped, axis=0, prepend=0, append=0)
        after = rungs + _by_place(change, rungs)
        cold = _by_rung(points.q, after)[:, :, -1]
        # Drawn a step ahead, the noise is stored; else the compiler recomputes it at each use.
        noise = moves.draw(jax.random.fold_in(key, index), q)
        return (points, after, noise), (chance, rungs, swap, invalid, cold)

    start = Points(q, jnp.full_like(q[0, 0], np.nan), jnp.zeros_like(q[1:]))
    rungs = jnp.broadcast_to(ladder[:, None], (replicas, walkers))
    indices = jnp.arange(2 * steps + 1, dtype=jnp.int32)
    silence = Noise(jnp.zeros_like(q), jnp.zeros_like(q[:, 0]))
    (points, rungs, _), records = jax.lax.scan(half_step, (start, rungs, silence), indices)
    chance, visited, swap, invalid, cold = (record[1:] for record in records)
    chance, tries = jax.vmap(_by_rung)(chance, visited), max(steps * walkers, 1)
    langevin, haar, swap = (x.sum((0, 2)) / tries for x in (chance[::2], chance[1::2], swap))
    return (
        Replicas(_by_rung(points.q, rungs).transpose(2, 3, 1, 0), state.tuning),
        Info(langevin, haar, swap, invalid.sum(dtype=jnp.int32)),
        cold[1::2].transpose(0, 3, 2, 1),
    )


def adapt(
    state: Replicas, info: Info, *, rate: float | Float[Array, ""] = 1.0, mask: Mask = None
) -> Replicas:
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
    return Replicas(state.quaternions, tuning)


def _by_place(values: Array, rungs: Int[Array, "replicas walkers"]) -> Array:
    """result[p, w] = values[rungs[p, w], w]. Selections fuse, where a gather would not."""
    result = jnp.broadcast_to(values[0], rungs.shape)
    for rung in range(1, len(rungs)):
        result = jnp.where(rungs == rung, values[rung], result)
    return result


def _by_rung(values: Float[Array, "*parts n"], rungs: Int[Array, "replicas walkers"]) -> Array:
    """The inverse of `_by_place`, on the last axis."""
    values = values.reshape(*values.shape[:-1], *rungs.shape)
    ladder = jnp.arange(len(rungs), dtype=rungs.dtype)[:, None]
    result = jnp.broadcast_to(values[..., :1, :], values.shape)
    for place in range(1, len(rungs)):
        result = jnp.where(rungs[place] == ladder, values[..., place, None, :], result)
    return result


def _real_sites(mask: Mask, n_sites: int) -> Bool[Array, " sites"]:
    return jnp.ones(n_sites, bool) if mask is None else jnp.asarray(mask, bool)
