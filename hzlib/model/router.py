"""A pointer network that fills the leaves from left to right, giving π(route | H)."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from hzlib.model.dense import Dense
from hzlib.model.features import AFFINITIES, Features

Route = Int[Array, " leaves"]
"""The site at each leaf, inert sites included."""

_POINTER = 16
# The untrained router: a candidate's affinities (columns) to the sibling block, to all open blocks
# and to the sites still unpicked (rows). It grows compact blocks and strands no site.
_HEURISTIC = np.array([[3.0, 1.0, 3.0], [3.0, 1.0, 3.0], [-3.0, 0.0, -1.0]], np.float32)


class Partial(NamedTuple):
    """A route filled up to some leaf. It holds no parameter of the network."""

    picked: Bool[Array, " sites"]
    last: Int[Array, ""]
    # Each site's affinity to the picked sites in the open block of 2, 4, … leaves.
    blocks: Float[Array, "levels affinities sites"]


class Router(eqx.Module):
    """logit(j) = query · key_j + gains · (j's affinities to the open blocks)."""

    keys: Dense
    context: Dense
    heads: Dense

    def __init__(self, width: int, *, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, 3)
        self.keys = Dense(width, _POINTER, key=keys[0], hidden=False)
        self.context = Dense(width + 4, width, key=keys[1])
        self.heads = Dense(width, _POINTER + _HEURISTIC.size, key=keys[2], hidden=False, gain=0.05)

    def log_probability(
        self,
        sites: Float[Array, "sites width"],
        features: Features,
        route: Route,
        temperature: float,
    ) -> Float[Array, ""]:
        """log π(route | H), with all its choices scored at once."""
        leaves = jnp.arange(len(route))

        def pick(partial: Partial, choice: tuple[Array, Array]) -> tuple[Partial, Partial]:
            return _picked(partial, features, *choice), partial

        _, partials = jax.lax.scan(pick, _empty(len(route)), (leaves, route))
        keys = self.keys(sites)
        choices = jax.vmap(
            lambda partial, leaf: self._choices(sites, keys, features, partial, leaf, temperature)
        )(partials, leaves)
        return jnp.where(route[:, None] == leaves, choices, 0).sum()

    def search(
        self,
        sites: Float[Array, "sites width"],
        features: Features,
        *,
        samples: int,
        beam: int,
        temperature: float,
        key: PRNGKeyArray,
    ) -> tuple[Int[Array, "samples leaves"], Route]:
        """Routes drawn from π, and the most likely route that a beam search finds."""
        size, rows = len(sites), samples + beam
        keys = self.keys(sites)

        def pick(carry: tuple[Partial, Array], step: tuple[Array, Array]) -> tuple[tuple, tuple]:
            (partials, scores), (leaf, noise) = carry, step
            choices = jax.vmap(
                lambda partial: self._choices(sites, keys, features, partial, leaf, temperature)
            )(partials)
            scores, best = jax.lax.top_k((scores[:, None] + choices[samples:]).ravel(), beam)
            drawn = jnp.argmax(choices[:samples] + noise, axis=1)
            parents = jnp.concatenate([jnp.arange(samples), samples + best // size])
            chosen = jnp.concatenate([drawn, best % size]).astype(jnp.int32)
            partials = jax.vmap(lambda partial, site: _picked(partial, features, leaf, site))(
                jax.tree.map(lambda x: x[parents], partials), chosen
            )
            return (partials, scores), (parents, chosen)

        start = jax.tree.map(lambda x: jnp.broadcast_to(x, (rows, *x.shape)), _empty(size))
        scores = jnp.full(beam, -jnp.inf, jnp.float32).at[0].set(0)
        noise = jax.random.gumbel(key, (size, samples, size), jnp.float32)
        _, history = jax.lax.scan(pick, (start, scores), (jnp.arange(size), noise))
        _, routes = jax.lax.scan(
            lambda row, step: (step[0][row], step[1][row]),
            jnp.arange(samples + 1, dtype=history[0].dtype),
            history,
            reverse=True,
        )
        return routes.T[:samples], routes.T[samples]

    def _choices(
        self,
        sites: Float[Array, "sites width"],
        keys: Float[Array, "sites pointer"],
        features: Features,
        partial: Partial,
        leaf: Int[Array, ""],
        temperature: float,
    ) -> Float[Array, " sites"]:
        """log π(site at `leaf` | the earlier leaves). An inert leaf has only one choice."""
        # Bit ℓ of the leaf's index says that the open block of level ℓ has a finished left half.
        bits = (leaf >> jnp.arange(len(partial.blocks))) & 1
        depth = jnp.cumsum(bits).astype(jnp.float32)
        weights = jnp.stack([bits * (depth == 1), bits * 0.5**depth]).astype(jnp.float32)
        unpicked = jnp.sum(features.affinities, axis=1).T - partial.blocks[-1]
        affinities = jnp.concatenate([jnp.tensordot(weights, partial.blocks, 1), unpicked[None]])

        place = jnp.stack([leaf == 0, leaf % 2 == 0, leaf % 4 == 0, leaf % 8 == 0])
        context = jnp.concatenate([sites[partial.last] * (leaf > 0), place.astype(jnp.float32)])
        query, changes = jnp.split(self.heads(jax.nn.silu(self.context(context))), [_POINTER])
        gains = 2 * changes.reshape(_HEURISTIC.shape) + _HEURISTIC
        logits = keys @ query + jnp.tensordot(gains, affinities, 2)

        free = ~partial.picked
        spare = jnp.arange(len(sites)) == jnp.argmax(free & ~jnp.asarray(features.real_sites))
        allowed = jnp.where(
            jnp.asarray(features.real_leaves)[leaf], free & features.real_sites, spare
        )
        return jax.nn.log_softmax(jnp.where(allowed, logits / temperature, -jnp.inf))


def _empty(size: int) -> Partial:
    blocks = jnp.zeros((size.bit_length() - 1, AFFINITIES, size), jnp.float32)
    return Partial(jnp.zeros(size, bool), jnp.zeros((), jnp.int32), blocks)


def _picked(
    partial: Partial, features: Features, leaf: Int[Array, ""], site: Int[Array, ""]
) -> Partial:
    size = len(partial.picked)
    neighbours, affinities = jnp.asarray(features.neighbours), jnp.asarray(features.affinities)
    gained = jnp.zeros((size, AFFINITIES), jnp.float32).at[neighbours[site]].add(affinities[site])
    still_open = (leaf + 1) % (2 << jnp.arange(len(partial.blocks))) != 0
    return Partial(
        partial.picked | (jnp.arange(size) == site),
        jnp.where(jnp.asarray(features.real_leaves)[leaf], site, partial.last),
        (partial.blocks + gained.T) * still_open[:, None, None],
    )
