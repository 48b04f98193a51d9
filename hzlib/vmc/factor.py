"""The invariant factor J(s) = exp(½ Σ_ij v_ij σ_i σ_j), by which a projected tree is multiplied.

It adds the correlations at a distance that a small χ cannot carry. The group leaves v unchanged, so
J is the same for all images of a string. A string of the tree is kept with the chance min(1, |J|²),
and what exceeds 1 is left to its weight. The diagonal of v, which only scales J, sets that level.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Inexact

from hzlib.network.arithmetic import matmul

Factor = Inexact[Array, "sites sites"]
_Bits = Bool[Array, "walkers sites"]
# Standard deviations of log |J| by which a kept string lies below the level. More would even out
# the weights, and reject more strings.
_HEADROOM = 0.5
_LEVELLING = 0.5  # the share of the way that one step goes


def logarithm(factor: Factor, bits: _Bits) -> Inexact[Array, " walkers"]:
    """log J(s), for arrays of NumPy or JAX."""
    signs = 1 - 2 * bits.astype(factor.dtype)
    return (signs[:, :, None] * factor * signs[:, None]).sum((1, 2)) / 2


def weight(factor: Factor, bits: _Bits) -> Inexact[Array, " walkers"]:
    """J(s) over the root of the chance that s is kept."""
    logs = logarithm(factor, bits)
    return jnp.exp(logs - jnp.minimum(logs.real, 0))


def flip_ratios(factor: Factor, bits: _Bits) -> Inexact[Array, "walkers sites"]:
    """r_i = J(s with i turned) / J(s)."""
    signs = 1 - 2 * bits.astype(factor.dtype)
    return jnp.exp(2 * (factor.diagonal() - signs * matmul(signs, factor)))


def dressed(factor: Factor, exchange: Float[Array, "3 3 sites sites"]) -> Array:
    """Turning i and j scales J by r_i r_j exp(4 v_ij σ_i σ_j). These couplings hold the last."""
    (xx, xy), (yx, yy) = exchange[:2, :2]
    pairs = 4 * (factor - jnp.diag(factor.diagonal()))
    across = jnp.cosh(pairs) * exchange[:2, :2] + jnp.sinh(pairs) * jnp.array(
        [[-yy, yx], [xy, -xx]]
    )
    return exchange.astype(across.dtype).at[:2, :2].set(across)


def slopes(images: Bool[Array, "walkers elements sites"]) -> Float[Array, "walkers sites sites"]:
    """∂ log J / ∂v, as the mean over the group, so that a step along it keeps v invariant."""
    signs, (_, order, n_sites) = 1 - 2 * images.astype(jnp.float32), images.shape
    return (matmul(signs.mT, signs) / order - jnp.eye(n_sites)) / 2


def levelled(factor: Factor, kept: _Bits) -> Factor:
    """The same state, with the level moved towards that which suits these strings."""
    logs = logarithm(factor, kept).real
    excess = _LEVELLING * (logs.mean() + _HEADROOM * logs.std())
    return factor - 2 * excess / len(factor) * jnp.eye(len(factor))
