"""A transformer over sites, each of which attends to its partners."""

from typing import TYPE_CHECKING

from jaxtyping import Float

from hzlib.model.bonds import Partners, gathered, products
from hzlib.model.dense import bounded, normalised, silu
from hzlib.model.features import Features
from hzlib.tensors.backend import Array, namespace

if TYPE_CHECKING:
    from hzlib.model.network import Layer, Trunk

HEADS = 4
EDGE_WIDTH = 16


def attention(
    layer: "Layer",
    sites: Float[Array, "*systems sites width"],
    edges: Float[Array, "*systems sites degree edge_width"],
    affinities: Float[Array, "*systems sites degree"],
    partners: Partners,
) -> Float[Array, "*systems sites width"]:
    """Attention, then a perceptron, each added to its input.

    A partner's weight is its affinity × exp(query · key + bias(bond)), so the cost is that of
    the bonds, and a site's features do not depend on how large the rest of the system is.
    """
    xp = namespace(sites)
    parts = layer.attend(normalised(sites)).reshape(*sites.shape[:-1], 3, HEADS, -1)
    queries, keys, values = xp.moveaxis(parts, (-3, -2), (0, 1))
    logits = products(queries / keys.shape[-1], keys, partners)
    weights = affinities * xp.exp(bounded(logits + xp.moveaxis(layer.bias(edges), -1, 0), 4.0))
    weights = weights / (0.25 + weights.sum(axis=-1, keepdims=True))
    attended = xp.moveaxis(gathered(weights[..., None, :], values, partners), 0, -2)
    sites = sites + layer.mix(attended.reshape(sites.shape))
    return sites + layer.narrow(silu(layer.widen(normalised(sites))))


def site_features(
    trunk: "Trunk", features: Features, partners: Partners = None
) -> Float[Array, "*systems sites width"]:
    """A feature vector for each site. Relabelling the sites permutes the rows."""
    edges, affinities = silu(trunk.embed_edge(features.edges)), features.affinities[..., 0, :]
    bonds = (affinities[..., None, :] @ edges)[..., 0, :]
    sites = trunk.embed_site(namespace(bonds).concatenate([features.sites, bonds], axis=-1))
    for layer in trunk.layers:
        sites = layer(sites, edges, affinities, partners)
    return normalised(sites)
