"""Independent, exact samples of |ψ|² from a tree of isometries.

A subtree is sampled from a pure state v of its bond, and leaves its vector u behind. The left
subtree goes first, in one component of its mixed state; the right one depends on the outcome.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Inexact, PRNGKeyArray

from hzlib.network.arithmetic import fit, matmul, merge
from hzlib.network.packed import Packed
from hzlib.network.plan import ENTER, EXIT, LEAF, TURN, depth_first
from hzlib.network.state import perfect_shape

_Vectors = Complex[Array, "size walkers"]


def direct_samples(key: PRNGKeyArray, tree: Packed, count: int) -> Float[Array, "count leaves 4"]:
    """One scan walks round the tree, with all the samples at once."""
    leaves = tree.n_leaves
    if tree.plan is None:
        visits = jnp.asarray(depth_first(perfect_shape(leaves), leaves, 2 * leaves - 2))
    else:
        visits = jnp.asarray(tree.plan.visits)
    kind, vertex, left, right = visits.T
    starts = leaves + np.cumsum([0] + [len(stage) for stage in tree.tensors])
    stage = (vertex[:, None] >= starts[1:]).sum(1)
    row = vertex - jnp.asarray(starts)[stage]
    branch = jnp.where(kind == LEAF, 0, 1 + 3 * stage + kind)
    first = jnp.where(kind == EXIT, right, vertex)
    target = jnp.select([kind == ENTER, kind == TURN], [left, right], vertex)
    size = max(max(tensors.shape[1:]) for tensors in tree.tensors)

    def branch_of(tensors: Array | None, kind: int, row: Array, *inputs: Array) -> Array:
        vectors = _spinor(*inputs) if tensors is None else _visit(kind, tensors[row], *inputs)
        return fit(vectors, (size, count))

    branches = [partial(branch_of, None, LEAF)]
    branches += [partial(branch_of, t, k) for t in tree.tensors for k in (ENTER, TURN, EXIT)]

    def visit(bonds: Array, inputs: tuple[Array, ...]) -> tuple[Array, None]:
        branch, row, first, left, target, uniform = inputs
        vectors = jax.lax.switch(branch, branches, row, bonds[first], bonds[left], uniform)
        return bonds.at[target].set(vectors / jnp.sqrt(_weights(vectors))), None

    bonds = jnp.zeros((starts[-1], size, count), tree.complex_dtype).at[vertex[0], 0].set(1)
    uniform = jax.random.uniform(key, (len(visits), 3, count), bonds.real.dtype)
    bonds, _ = jax.lax.scan(visit, bonds, (branch, row, first, left, target, uniform))
    up, down = bonds[:leaves, 0], bonds[:leaves, 1]
    return jnp.stack([up.real, -up.imag, down.real, -down.imag]).T


def _visit(
    kind: int, tensor: Inexact[Array, "a b out"], first: _Vectors, left: _Vectors, uniform: Array
) -> _Vectors:
    """`first` is the node's v, or at EXIT the right child's u; `left` is the left child's u."""
    a, b, out = tensor.shape
    if kind == ENTER:
        columns = matmul(tensor.reshape(-1, out), first[:out]).reshape(a, b, -1)
        cumulative = jnp.cumsum(_weights(columns), 0)
        chosen = (cumulative[:-1] <= uniform[0] * cumulative[-1]).sum(0)
        return jnp.take_along_axis(columns, chosen[None, None], 1)[:, 0]
    if kind == TURN:
        tensor = tensor.swapaxes(1, 2)
    return merge(tensor[None], left[None, None, :a], first[None, : tensor.shape[1]])[0, 0]


def _spinor(state: _Vectors, _: _Vectors, uniform: Float[Array, "3 walkers"]) -> _Vectors:
    """conj(z), for z of density |⟨z|v⟩|²: z = √c e^{iα} v + √(1 − c) e^{iβ} v⊥, c = √uniform."""
    overlap = jnp.sqrt(1 - uniform[0])
    along, across = jnp.sqrt(jnp.stack([overlap, 1 - overlap])) * jnp.exp(2j * np.pi * uniform[1:])
    return along * state[:2].conj() + across * jnp.stack([-state[1], state[0]])


def _weights(vectors: Complex[Array, "size *rest"]) -> Float[Array, "*rest"]:
    return (vectors * vectors.conj()).sum(0).real
