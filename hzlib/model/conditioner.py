"""Emits a route's tree, level by level, from the trunk's features and the block Hamiltonians."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float, Int, PRNGKeyArray

from hzlib.model.dense import Dense, normalised
from hzlib.tree.arithmetic import fit, matmul
from hzlib.tree.blocks import Blocks, pair_hamiltonian, project, site_blocks
from hzlib.tree.terms import Terms

Levels = tuple[Complex[Array, "nodes left right out"], ...]

_COOLING_STEPS = 6
# The root is one vector, so its steps are cheap, and no second column can collapse onto it.
_ROOT_COOLING_STEPS = 24
_SCALARS = 5


class Conditioner(eqx.Module):
    """T = isometry((1 − τ H_block)ⁿ (ladder + gate × kernel + head(node))), at every level.

    H_block includes a learned share of the field that classical spins outside would exert.
    """

    kernel: Float[Array, "out entries"]
    widen: Dense
    narrow: Dense
    head: Dense
    controls: Dense

    def __init__(self, width: int, bond_dimension: int, *, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, 5)
        pairs = bond_dimension**2
        self.kernel = jax.random.normal(keys[0], (bond_dimension, 2 * pairs), jnp.float32)
        self.widen = Dense(2 * width + 4 * pairs + _SCALARS, 2 * width, key=keys[1])
        self.narrow = Dense(2 * width, width, key=keys[2])
        self.head = Dense(width, self.kernel.size, key=keys[3], hidden=False, gain=0.01)
        self.controls = Dense(width, 3, key=keys[4], hidden=False, gain=0.1)

    def __call__(
        self, leaves: Float[Array, "leaves width"], real: Bool[Array, " leaves"], terms: Terms
    ) -> Levels:
        """Isometries from the bottom level up. States that inert leaves lack have zero entries."""
        bond_dimension = len(self.kernel)
        blocks, nodes = site_blocks(terms.field), leaves
        counts = real.astype(jnp.int32)
        dimensions = 1 + counts
        levels = []
        for couplings, outside in zip(terms.couplings, _mean_fields(terms), strict=True):
            side, is_root = blocks.hamiltonian.shape[-1], len(nodes) == 2
            out = 1 if is_root else min(bond_dimension, side**2)
            exists = jnp.arange(side) < dimensions[:, None]
            rows = (exists[::2, :, None] & exists[1::2, None, :]).reshape(-1, side**2)
            dimensions = jnp.minimum(rows.sum(axis=1), out)
            columns = jnp.arange(out) < dimensions[:, None]

            hamiltonian = pair_hamiltonian(blocks, couplings)
            environment = _environment(blocks, outside)
            standard, width = _standardised(hamiltonian, rows)
            sizes = jnp.log1p(counts.reshape(-1, 2).astype(jnp.float32))
            counts = counts.reshape(-1, 2).sum(axis=1)
            place = jnp.broadcast_to(jnp.array([is_root, side == 2], jnp.float32), sizes.shape)
            scalars = jnp.concatenate([sizes, place, width[:, None]], axis=1)
            nodes = self._merged(nodes, standard, environment, scalars)

            gate, cooling, share = jax.nn.sigmoid(self.controls(nodes)).T
            tensor = _ladder(rows, out) + self._emitted(nodes, gate, side, out)
            tensor *= rows[:, :, None] & columns[:, None, :]
            generator, _ = _standardised(hamiltonian + share[:, None, None] * environment, rows)
            # Cooling makes columns parallel, the more so the larger the share of states kept.
            tau = cooling * (0.5 - 0.35 * dimensions / rows.sum(axis=1))
            steps = _ROOT_COOLING_STEPS if is_root else _COOLING_STEPS
            tensor = _cooled(tensor, tau[:, None, None] * generator, steps)
            levels.append(_isometry(tensor, columns).reshape(-1, side, side, out))
            if not is_root:
                blocks = project(blocks, couplings, hamiltonian, levels[-1])
        return tuple(levels)

    def _merged(
        self,
        children: Float[Array, "children width"],
        hamiltonian: Complex[Array, "nodes pairs pairs"],
        environment: Complex[Array, "nodes pairs pairs"],
        scalars: Float[Array, "nodes scalars"],
    ) -> Float[Array, "nodes width"]:
        """The nodes' features. Matrix elements tell them which basis their children chose."""
        count, side = len(hamiltonian), round(hamiltonian.shape[-1] ** 0.5)
        diagonals = (jnp.diagonal(x, axis1=1, axis2=2).real for x in (hamiltonian, environment))
        column = 2 * hamiltonian[:, :, 0]
        elements = jnp.stack([*diagonals, column.real, column.imag], axis=1)
        missing = len(self.kernel) - side
        elements = jnp.pad(
            elements.reshape(count, 4, side, side), ((0, 0), (0, 0), (0, missing), (0, missing))
        )
        inputs = [children.reshape(count, -1), elements.reshape(count, -1), scalars]
        update = self.narrow(jax.nn.silu(self.widen(jnp.concatenate(inputs, axis=1))))
        return normalised(children.reshape(count, 2, -1).mean(axis=1) + 2 * update)

    def _emitted(
        self, nodes: Float[Array, "nodes width"], gate: Float[Array, " nodes"], side: int, out: int
    ) -> Complex[Array, "nodes pairs out"]:
        """The shared kernel, its rows held at unit norm, plus each node's own part."""
        size = len(self.kernel)
        kernel = self.kernel / jnp.linalg.norm(self.kernel, axis=1, keepdims=True)
        entries = gate[:, None] * kernel.ravel() + self.head(nodes) / size
        entries = entries.reshape(-1, size, 2, size, size)[:, :out, :, :side, :side]
        return jax.lax.complex(entries[:, :, 0], entries[:, :, 1]).reshape(-1, out, side**2).mT


def _mean_fields(terms: Terms) -> list[Float[Array, "children channels"]]:
    """For each level, the field on each child's channels from up spins outside its parent."""

    def resized(vectors: Array, channels: int) -> Array:
        # Compressed couplings pad the left, the right and the parent's channels differently.
        return fit(vectors, (len(vectors), channels))

    spins, pairs = jnp.zeros_like(terms.field).at[:, 2].set(0.5), []
    for couplings in terms.couplings:
        left, right = map(resized, (spins[::2], spins[1::2]), couplings.across.shape[1:])
        pairs.append((left, right, spins.shape[1]))
        spins = couplings.onward(left, right)

    felt, fields = jnp.zeros_like(spins), []
    for couplings, (left, right, channels) in zip(terms.couplings[::-1], pairs[::-1], strict=True):
        if couplings.outward is not None:
            felt = jnp.einsum("nmk,nm->nk", couplings.outward, felt)
        outside = jnp.split(felt, [left.shape[1]], axis=1)
        inside = (
            jnp.einsum("nkl,nl->nk", couplings.across, right),
            jnp.einsum("nkl,nk->nl", couplings.across, left),
        )
        field, from_sibling = (
            jnp.stack([resized(half, channels) for half in halves], axis=1).reshape(-1, channels)
            for halves in (outside, inside)
        )
        fields.append(field)
        felt = field + from_sibling
    return fields[::-1]


def _environment(
    blocks: Blocks, fields: Float[Array, "children channels"]
) -> Complex[Array, "nodes pairs pairs"]:
    """V_left ⊗ 1 + 1 ⊗ V_right, with V = Σ_k field_k X_k."""
    operators = (fields[:, :, None, None] * blocks.channels).sum(axis=1)
    side = operators.shape[-1]
    one = np.eye(side, dtype=np.float32)
    left = operators[::2, :, None, :, None] * one[:, None, :]
    right = operators[1::2, None, :, None, :] * one[:, None, :, None]
    return (left + right).reshape(-1, side**2, side**2)


def _standardised(
    matrix: Complex[Array, "nodes pairs pairs"], rows: Bool[Array, "nodes pairs"]
) -> tuple[Complex[Array, "nodes pairs pairs"], Float[Array, " nodes"]]:
    """(H − mean) / σ and σ, from the spectrum on the states that exist."""
    matrix *= rows[:, :, None] & rows[:, None, :]
    identity = rows[:, :, None] * np.eye(rows.shape[1], dtype=np.float32)
    count = rows.sum(axis=1).astype(jnp.float32)
    mean = (matrix.real * identity).sum(axis=(1, 2)) / count
    centred = matrix - mean[:, None, None] * identity
    width = jnp.sqrt((centred.real**2 + centred.imag**2).sum(axis=(1, 2)) / count + 1e-4)
    return centred * (1 / width)[:, None, None], width


def _ladder(rows: Bool[Array, "nodes pairs"], out: int) -> Float[Array, "nodes pairs out"]:
    """Column o is the pair (a, b) with the o-th lowest a + b: alone, the classical state."""
    side = round(rows.shape[1] ** 0.5)
    order = np.argsort(np.add.outer(np.arange(side), np.arange(side)).ravel(), kind="stable")
    ranks: Int[Array, "nodes pairs"] = jnp.cumsum(rows[:, order], axis=1)[:, np.argsort(order)] - 1
    return (ranks[:, :, None] == jnp.arange(out)).astype(jnp.float32)


def _cooled(
    tensor: Complex[Array, "nodes pairs out"],
    generator: Complex[Array, "nodes pairs pairs"],
    steps: int,
) -> Complex[Array, "nodes pairs out"]:
    """(1 − generator)^steps T, up to a factor."""
    return jax.lax.fori_loop(0, steps, lambda _, t: 0.7 * (t - matmul(generator, t)), tensor)


def _isometry(
    tensor: Complex[Array, "nodes pairs out"], columns: Bool[Array, "nodes out"]
) -> Complex[Array, "nodes pairs out"]:
    """QR's Q, with R's diagonal positive so that it is smooth. Absent columns stay zero."""
    if tensor.shape[-1] == 1:
        return tensor / jnp.linalg.norm(tensor, axis=1, keepdims=True)
    # Each absent column gets a row of its own: a singular R would make the gradient NaN.
    spare = ~columns[:, :, None] * np.eye(columns.shape[1], dtype=np.float32)
    basis, triangle = jnp.linalg.qr(jnp.concatenate([tensor, spare], axis=1))
    signs = jnp.where(jnp.diagonal(triangle, axis1=1, axis2=2).real < 0, -1, 1) * columns
    return basis[:, : tensor.shape[1]] * signs[:, None, :]
