"""A transformer over sites, with attention biased by the couplings."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from hzlib.model.dense import Dense, normalised
from hzlib.model.features import EDGE_FEATURES, SITE_FEATURES, Features
from hzlib.model.parallel import spread

_HEADS = 4
_EDGE_WIDTH = 16
# Sites that attend at once: memory is chunk × N × heads, not N² × heads.
_CHUNK = 128


class Layer(eqx.Module):
    """Attention, then a perceptron, each added to its input."""

    attend: Dense
    bias: Dense
    mix: Dense
    widen: Dense
    narrow: Dense

    def __init__(self, width: int, *, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, 5)
        self.attend = Dense(width, 3 * width, key=keys[0])
        self.bias = Dense(_EDGE_WIDTH, _HEADS, key=keys[1], hidden=False)
        self.mix = Dense(width, width, key=keys[2], gain=0.5)
        self.widen = Dense(width, 2 * width, key=keys[3])
        self.narrow = Dense(2 * width, width, key=keys[4], gain=0.5)

    def __call__(
        self,
        sites: Float[Array, "sites width"],
        edges: Float[Array, "sites degree edge_width"],
        features: Features,
        mesh: Mesh | None,
    ) -> Float[Array, "sites width"]:
        size, width = sites.shape
        queries, keys, values = jnp.unstack(
            self.attend(normalised(sites)).reshape(size, 3, _HEADS, -1), axis=1
        )
        # A factor N keeps a partner's share of the attention whatever the system's size.
        closeness = jnp.sum(features.affinities, axis=-1, keepdims=True)
        bias = jnp.log1p(jnp.sum(features.real_sites) * closeness)
        bias += jnp.tanh(closeness) * self.bias(edges)
        rows = queries * (width / _HEADS) ** -0.5, features.neighbours, bias
        attended = spread(_attention, (keys, values, features.real_sites), rows, mesh)
        sites += self.mix(attended.reshape(size, width))
        return sites + self.narrow(jax.nn.silu(self.widen(normalised(sites))))


class Trunk(eqx.Module):
    """A feature vector for each site, zero for inert ones. Relabelling sites permutes the rows."""

    embed_edge: Dense
    embed_site: Dense
    layers: tuple[Layer, ...]

    def __init__(self, width: int, layers: int, *, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, 2 + layers)
        self.embed_edge = Dense(EDGE_FEATURES, _EDGE_WIDTH, key=keys[0], hidden=False, gain=2)
        self.embed_site = Dense(SITE_FEATURES + _EDGE_WIDTH, width, key=keys[1], hidden=False)
        self.layers = tuple(Layer(width, key=layer_key) for layer_key in keys[2:])

    def __call__(self, features: Features, mesh: Mesh | None = None) -> Float[Array, "sites width"]:
        edges = jax.nn.silu(self.embed_edge(jnp.asarray(features.edges)))
        strengths = jnp.asarray(features.affinities)[..., :1]
        bonds = (strengths * edges).sum(axis=1) / (1 + strengths.sum(axis=1))
        sites = self.embed_site(jnp.concatenate([features.sites, bonds], axis=1))
        for layer in self.layers:
            sites = layer(sites, edges, features, mesh)
        return normalised(sites) * jnp.asarray(features.real_sites)[:, None]


def _attention(
    shared: tuple[Array, Array, Array], rows: tuple[Array, Array, Array]
) -> Float[Array, "rows heads depth"]:
    keys, values, real = shared

    def attend(row: tuple[Array, Array, Array]) -> Float[Array, "heads depth"]:
        query, neighbours, bias = row
        logits = jnp.einsum("hd,shd->hs", query, keys).at[:, neighbours].add(bias.T)
        return jnp.einsum("hs,shd->hd", jax.nn.softmax(jnp.where(real, logits, -1e30)), values)

    if len(rows[0]) <= _CHUNK:
        return jax.vmap(attend)(rows)
    return jax.lax.map(attend, rows, batch_size=_CHUNK)
