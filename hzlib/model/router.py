"""π(route | H): choose a guide by the predicted cost of its cuts, then fill the leaves one by one.

A pointer picks each leaf's site. It starts out following the guide, and learns where to leave it.
"""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hzlib.model.bonds import of_partners, products, rows_of
from hzlib.model.dense import bounded, silu
from hzlib.model.features import AFFINITIES
from hzlib.model.problem import Problem, Route
from hzlib.tensors.backend import Array, namespace

if TYPE_CHECKING:
    from hzlib.model.network import Router

POINTED_UP_TO = 32
"""With more leaves than this, a route is its guide: one changed leaf no longer matters."""

NEVER = -1e9
"""The logarithm of a probability of 0."""

POINTER = 8
KINDS = 4  # of a bond's weight in a cut
CRITIC = 32
# The untrained pointer's gains: for the guide's site, for one that the guide placed earlier, and
# for a site's affinities to the sibling block, to all open blocks and to the unpicked sites.
GAINS = np.array([9.0, 5.0, 2.0, 1.0, 2.0, 1.0, -1.0, 0.0], np.float32)


class Pointer(NamedTuple):
    """What the router makes of the trunk's features, once for all routes."""

    follows: Float[Array, "*systems sites sites"]  # the logit of each site after each other
    gains: Float[Array, "*systems sites gains"]  # after each site


def guide_logits(
    router: "Router", sites: Float[Array, "*systems sites width"], problem: Problem
) -> Float[Array, "*systems guides"]:
    """−Σ over a guide's blocks of the weight of the block's cut × a learned factor."""
    xp, (bonds, features, guides) = namespace(sites), problem
    keys = router.site_keys(sites).reshape(*sites.shape[:-1], 2, KINDS, POINTER)
    own, others = xp.moveaxis(keys, (-3, -2), (0, 1))
    logits = products(own, others, bonds.partners)
    logits = xp.moveaxis(logits, 0, -1) + router.edge_keys(features.edges)
    plain = features.affinities[..., 0, :, None] * features.units[..., None, None]
    weights = xp.concatenate([plain, plain * xp.exp(bounded(logits, 3.0))], axis=-1)

    size, leaf_of, total = sites.shape[-2], xp.argsort(guides, axis=-1), 0.0
    real = xp.take_along_axis(bonds.real[..., None, :], guides, axis=-1)
    apart = (leaf_of[..., None] ^ of_partners(leaf_of, bonds.partners)).swapaxes(-3, -2)
    for level in range(1, size.bit_length() - 1):
        leaving = ((apart >> level > 0).astype(np.float32) @ weights).swapaxes(-3, -2)
        leaving = xp.take_along_axis(leaving, guides[..., None], axis=-2)
        cuts = leaving.reshape(*guides.shape[:-1], -1, 1 << level, 1 + KINDS).sum(axis=-2)
        inside = real.reshape(*cuts.shape[:-1], -1).sum(axis=-1, keepdims=True)
        smaller = xp.minimum(inside, inside.sum(axis=-2, keepdims=True) - inside)
        shape = xp.concatenate([smaller % 2, xp.minimum(smaller, 4)], axis=-1)
        inputs = [xp.log1p(cuts[..., 1:]), shape.astype(np.float32) - 1]
        inputs += [xp.log1p(smaller.astype(np.float32))]
        factors = router.cost(silu(router.critic(xp.concatenate(inputs, axis=-1))))
        # The root's two blocks share one cut.
        share = xp.tanh(smaller.astype(np.float32) ** 2 / 32) / (1 + (cuts.shape[-2] == 2))
        total -= (2 * share * cuts[..., :1] * xp.exp(bounded(factors, 3.0))).sum(axis=(-2, -1))
    return total


def pointer_of(
    router: "Router", sites: Float[Array, "*systems sites width"], problem: Problem
) -> Pointer:
    outputs = router.pointing(sites)
    queries, keys = outputs[..., :POINTER], outputs[..., POINTER : 2 * POINTER]
    follows = queries @ keys.mT + router.following(problem.features.edges)[..., 0]
    return Pointer(follows, GAINS + 2 * outputs[..., 2 * POINTER :])


def log_probability(
    router: "Router",
    sites: Float[Array, "sites width"],
    problem: Problem,
    guide: Int[Array, ""],
    route: Route,
    temperature: float,
) -> Float[Array, ""]:
    """log π(guide, route | H), with all the route's picks scored at once."""
    xp, size = namespace(sites), len(route)
    total = log_softmax(guide_logits(router, sites, problem) / temperature)[guide]
    if size > POINTED_UP_TO:
        return total
    leaves, rows = np.arange(size), (size, size)
    leaf_of, guided = (xp.broadcast_to(xp.argsort(x), rows) for x in (route, problem.guides[guide]))
    last = route[np.maximum(leaves - 1, 0)] * (leaves > 0)
    picks = pick_logs(
        pointer_of(router, sites, problem), problem, guided, leaf_of, last, leaves, temperature
    )
    return total + xp.where(route[:, None] == leaves, picks, 0).sum()


def pick_logs(
    pointer: Pointer,
    problem: Problem,
    guided: Int[Array, "*systems rows sites"],
    leaf_of: Int[Array, "*systems rows sites"],
    last: Int[Array, "*systems rows"],
    leaf: Int[np.ndarray, " rows"],
    temperature: float,
) -> Float[Array, "*systems rows sites"]:
    """log π(site at `leaf` | the earlier leaves), for rows of partial routes.

    `leaf_of` is each site's leaf, or any later one if it is unpicked; `guided` is its leaf in the
    row's guide; `last` is the site before. Inert sites are alike, so only the first is offered.
    """
    xp, (*systems, rows, size) = namespace(pointer.follows), leaf_of.shape
    leaf, real = leaf[:, None], problem.bonds.real[..., None, :]
    gains = rows_of(pointer.gains, last)
    # Each earlier site draws its partners with a weight that depends on where its own leaf lies.
    draws = xp.asarray(_closeness(size))[leaf, leaf_of] @ gains[..., 2:].reshape(*last.shape, 3, -1)
    draws = draws.reshape(*systems, rows, size * AFFINITIES)
    logits = draws @ problem.features.affinities.reshape(*systems, size * AFFINITIES, size)

    due = guided == leaf
    due = xp.where(real, due, (due & ~real).any(axis=-1, keepdims=True))
    logits += gains[..., :1] * due + gains[..., 1:2] * (guided < leaf)
    logits += rows_of(pointer.follows, last) * (leaf > 0)
    free = leaf_of >= leaf
    allowed = free & (real | (xp.cumsum(free & ~real, axis=-1) == 1))
    return log_softmax(xp.where(allowed, logits / temperature, NEVER))


def log_softmax(logits: Float[Array, "*rows choices"]) -> Float[Array, "*rows choices"]:
    xp = namespace(logits)
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


@cache
def _closeness(size: int) -> Float[np.ndarray, "leaf other 3"]:
    """Whether the other leaf is in the sibling block, how near it is, and whether it is empty."""
    leaf, other = np.ogrid[:size, :size]
    level, filled = np.frexp(leaf ^ other)[1], other < leaf
    sibling = level == np.frexp(leaf & -leaf)[1]
    return np.stack([filled & sibling, filled * 0.5**level, ~filled], axis=-1, dtype=np.float32)
