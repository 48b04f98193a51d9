"""Proposals on a product of 3-spheres. A quaternion's four components are the first axis."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

# The drift diverges at a node of the density. It may shift a site by this many times the noise.
_LARGEST_SHIFT = 1.0

Quaternions = Float[Array, "4 sites *walkers"]
Tangents = Float[Array, "3 sites *walkers"]


def tangent(q: Quaternions, gradient: Quaternions) -> Tangents:
    """∂f(q·exp δ)/∂δ at δ = 0, from the gradient of f in four dimensions: Im(conj(q)·gradient)."""
    return jnp.stack(_product((q[0], -q[1], -q[2], -q[3]), tuple(gradient))[1:])


def langevin_shift(drift: Tangents, step_size: Array) -> Tangents:
    """The proposal's mean σ²/2 · drift, clipped at each site, in units of σ."""
    shift = step_size / 2 * drift
    return shift * (_LARGEST_SHIFT / jnp.maximum(jnp.sqrt(_squared(shift)), _LARGEST_SHIFT))


def turned(q: Quaternions, delta: Tangents) -> Quaternions:
    """q·exp(δ), normalised again so that rounding errors do not pile up."""
    angle = jnp.sqrt(_squared(delta))
    axis = delta * (jnp.sin(angle) / jnp.maximum(angle, 1e-20))
    return unit(jnp.stack(_product(tuple(q), (jnp.cos(angle), *axis))))


def hastings(noise: Tangents, shift: Tangents, shift_back: Tangents) -> Float[Array, "*walkers"]:
    """log p(−δ | q′) − log p(δ | q), for δ = σ(shift + noise)."""
    return (_squared(noise) - _squared(shift + noise + shift_back)).sum(0) / 2


def unit(q: Quaternions) -> Quaternions:
    """Normal deviates become Haar-distributed."""
    return q / jnp.sqrt(_squared(q))


def window(
    mask: Bool[Array, " sites"], count: Float[Array, "replicas 1"], uniform: Float[Array, "2 *w"]
) -> Bool[Array, "sites *w"]:
    """`count` consecutive real sites from a random start; a fraction is rounded at random."""
    place, total = jnp.cumsum(mask, dtype=count.dtype)[:, None, None] - 1, mask.sum()
    distance = place - jnp.floor(uniform[0] * total)
    distance = jnp.where(distance < 0, distance + total, distance)
    return mask[:, None, None] & (distance < jnp.floor(count + uniform[1]))


def _squared(x: Array) -> Array:
    # Written out, the sum fuses with its neighbours.
    return sum((part**2 for part in x[1:]), x[0] ** 2)


def _product(p: tuple[Array, ...], q: tuple[Array, ...]) -> tuple[Array, ...]:
    return (
        p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3],
        p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2],
        p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1],
        p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0],
    )
