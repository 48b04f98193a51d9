"""A transformer over sites, each of which attends to its partners."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from hzlib.model.bonds import Partners, gathered, products
from hzlib.model.dense import Dense, Hidden, bounded, normalised, silu
from hzlib.model.features import EDGE_FEATURES, SITE_FEATURES, Features
from hzlib.network.backend import Array, namespace

_HEADS = 4
_EDGE_WIDTH = 16


class Layer(NamedTuple):
    """Attention, then a perceptron, each added to its input.

    A partner's weight is its affinity × exp(query · key + bias(bond)), so the cost is that of
    the bonds, and a site's features do not depend on how large the rest of the system is.
    """

    attend: Hidden
    bias: Dense
    mix: Hidden
    widen: Hidden
    narrow: Hidden

    @classmethod
    def random(cls, width: int, rng: np.random.Generator) -> Self:
        return cls(
            Hidden.random(width, 3 * width, rng),
            Dense.random(_EDGE_WIDTH, _HEADS, rng),
            Hidden.random(width, width, rng, gain=0.5),
            Hidden.random(width, 2 * width, rng),
            Hidden.random(2 * width, width, rng, gain=0.5),
        )

    def __call__(
        self,
        sites: Float[Array, "*systems sites width"],
        edges: Float[Array, "*systems sites degree edge_width"],
        affinities: Float[Array, "*systems sites degree"],
        partners: Partners,
    ) -> Float[Array, "*systems sites width"]:
        xp = namespace(sites)
        parts = self.attend(normalised(sites)).reshape(*sites.shape[:-1], 3, _HEADS, -1)
        queries, keys, values = xp.moveaxis(parts, (-3, -2), (0, 1))
        logits = products(queries / keys.shape[-1], keys, partners)
        weights = affinities * xp.exp(bounded(logits + xp.moveaxis(self.bias(edges), -1, 0), 4.0))
        weights = weights / (0.25 + weights.sum(axis=-1, keepdims=True))
        attended = xp.moveaxis(gathered(weights[..., None, :], values, partners), 0, -2)
        sites = sites + self.mix(attended.reshape(sites.shape))
        return sites + self.narrow(silu(self.widen(normalised(sites))))


class Trunk(NamedTuple):
    """A feature vector for each site. Relabelling the sites permutes the rows."""

    embed_edge: Dense
    embed_site: Dense
    layers: tuple[Layer, ...]

    @classmethod
    def random(cls, width: int, layers: int, rng: np.random.Generator) -> Self:
        return cls(
            Dense.random(EDGE_FEATURES, _EDGE_WIDTH, rng, gain=2),
            Dense.random(SITE_FEATURES + _EDGE_WIDTH, width, rng),
            tuple(Layer.random(width, rng) for _ in range(layers)),
        )

    def __call__(
        self, features: Features, partners: Partners = None
    ) -> Float[Array, "*systems sites width"]:
        edges, affinities = silu(self.embed_edge(features.edges)), features.affinities[..., 0, :]
        bonds = (affinities[..., None, :] @ edges)[..., 0, :]
        sites = self.embed_site(namespace(bonds).concatenate([features.sites, bonds], axis=-1))
        for layer in self.layers:
            sites = layer(sites, edges, affinities, partners)
        return normalised(sites)
