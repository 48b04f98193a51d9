"""KFAC's factors against the Fisher matrix of a dense state vector."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hzlib.model.network import Dense
from hzlib.optim.kfac import block_types
from hzlib.optim.layout import describe
from hzlib.train.batch import prepared
from hzlib.train.curvature import probe_cotangent
from hzlib.train.roles import curvature_of, parameter_roles, with_taps
from hzlib.train.trees import Emitted
from tests.dense import random_system
from tests.train.tiny import draw_of, tiny_network

ROUTES, WALKERS, SITES = 20_000, 3, 4
INPUT = np.array([0.7, -1.1], np.float32)
BASE = np.random.default_rng(0).normal(size=(2, 20)).astype(np.float32)


class Tiny(NamedTuple):
    """Each layer sees one input, so its Fisher block is exactly a Kronecker product."""

    first: Dense
    second: Dense
    shift: jax.Array


def emitted(model, inputs=INPUT):
    """A tree of four leaves, not normalised, and a route's log-probability."""
    outputs = model.second(jnp.tanh(model.first(inputs)) + model.shift)
    entries = jax.lax.complex(*(BASE + outputs[:12].reshape(2, 6) @ np.eye(6, 20) + outputs[0]))
    levels = entries[:16].reshape(2, 2, 2, 2), entries[16:].reshape(1, 2, 2, 1)
    return Emitted(levels, outputs[12] / 2)


def state_vector(model):
    pairs, root = emitted(model).levels
    return jnp.einsum("abx,cdy,xy->abcd", pairs[0], pairs[1], root[0, :, :, 0]).ravel()


def exact_fisher(model, vector, pick):
    """(Re quantum geometric tensor + ∂ log π ∂ log πᵀ) / N, of the parameters that `pick` lists."""
    derivatives = jax.jacfwd(lambda m: jnp.append(state_vector(m), emitted(m).log_probability))(
        model
    )
    rows = np.hstack([np.reshape(leaf, (17, -1)) for leaf in pick(derivatives)])
    tangents, score = rows[:16] / np.linalg.norm(vector), rows[16].real
    along = vector.conj() @ tangents / np.linalg.norm(vector)
    metric = (tangents.conj().T @ tangents - np.outer(along.conj(), along)).real
    return (metric + np.outer(score, score)) / SITES


def samples_of(vector, count, rng):
    """Quaternions with density |⟨z|Ψ⟩|², by rejection from the Haar measure."""
    points = rng.normal(size=(24 * count, SITES, 4))
    points /= np.linalg.norm(points, axis=-1, keepdims=True)
    bras = points.view(complex).conj().transpose(1, 0, 2)
    halves = [(bras[k][:, :, None] * bras[k + 1][:, None, :]).reshape(-1, 4) for k in (0, 2)]
    amplitudes = ((halves[0] @ vector.reshape(4, 4)) * halves[1]).sum(axis=1)
    kept = rng.random(len(points)) < np.abs(amplitudes / np.linalg.norm(vector)) ** 2
    return points[kept][:count].astype(np.float32)


@pytest.mark.slow
def test_kfacs_factors_give_the_exact_fisher_blocks_of_a_tiny_model():
    rng = np.random.default_rng(0)
    model = Tiny(Dense(2, 3, rng=rng), Dense(3, 13, rng=rng), jnp.zeros(3))
    vector = np.asarray(state_vector(model))
    samples = samples_of(vector, ROUTES * WALKERS, np.random.default_rng(1))
    problem = prepared(draw_of(random_system(SITES, np.random.default_rng(2)))).problem

    # Each route is one probe. With a shift of its own, the squares of the probes can be summed.
    def all_routes(model):
        inputs = np.tile(INPUT, (ROUTES + 1, 1))
        rows = jax.vmap(lambda shift, x: emitted(model._replace(shift=shift), x))(
            model.shift, inputs
        )
        return jax.tree.map(lambda x: x[None], rows)

    trees, pullback = jax.vjp(
        all_routes, with_taps(model._replace(shift=jnp.zeros((ROUTES + 1, 3))))
    )
    cotangent = probe_cotangent(
        samples.reshape(1, ROUTES, WALKERS, SITES, 4),
        trees.levels,
        jax.tree.map(lambda x: np.asarray(x)[None], problem),
        np.tile(np.arange(SITES), (1, ROUTES + 1, 1)),
        jax.random.split(jax.random.key(0), 1),
        np.ones(1, np.float32),
        None,
    )
    curvature = curvature_of(pullback(cotangent)[0])

    for name in "first", "second":
        exact = exact_fisher(model, vector, lambda d, n=name: jax.tree.leaves(getattr(d, n)))
        block = np.kron(*getattr(curvature, name).weight)
        assert np.linalg.norm(block - exact) < 0.05 * np.linalg.norm(exact)
    exact = np.diag(exact_fisher(model, vector, lambda d: [d.shift]))
    np.testing.assert_allclose(curvature.shift.sum(axis=0), exact, rtol=0.1)


def test_every_dense_layer_of_wavefunction_and_router_has_kronecker_factors():
    network = tiny_network()
    types = block_types(describe(network, parameter_roles(network)))
    layers = {
        "trunk": ["embed_edge", "embed_site"],
        "trunk.layers.0": ["attend", "bias", "mix", "widen", "narrow"],
        "router": ["site_keys", "edge_keys", "critic", "cost", "pointing", "following"],
        "conditioner": ["embed_site", "embed_boundary", "head"],
        **{f"conditioner.rounds.{step}": ["send", "widen", "narrow"] for step in range(3)},
    }
    dense = [f"{part}.{layer}" for part, names in layers.items() for layer in names]
    expected = {f"{layer}.{leaf}": "kronecker" for layer in dense for leaf in ("weight", "bias")}
    assert types == expected
