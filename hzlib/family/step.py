"""One step of a family, from sampling to update, as one compiled program.

It is minSR with momentum over all anchors at once. Samples are centred within their own anchor,
and the kernel is (O O†)_ij k(x_i, x_j), so each sample moves its neighbours too. The Gaussian k
vanishes between branches. Rende et al. (arXiv:2502.09488) do the like with a transformer.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Bool, Float, Inexact, Int, PRNGKeyArray

from hzlib.family import gauge
from hzlib.family.layout import Layout
from hzlib.family.model import FamilyModel
from hzlib.network.minsr import min_sr
from hzlib.optim.sharding import AXIS, gathered, placed, replicated, scattered
from hzlib.vmc import direct, factor, kernels
from hzlib.vmc.blocks import Wiring
from hzlib.vmc.kernels import Couplings, Projector, Values
from hzlib.vmc.sampler import compiled

_WIDTH = 2.0  # of k, in halves of a branch's range
_RATE, _LONGEST_STEP, _HALVING_STEPS = 0.15, 0.03, 400
_MOMENTUM = 0.9
_SHIFT = 1e-2  # of the kernel's mean diagonal
# The model is a mean of the iterates, mostly of the last 1 / _RECENCY of them.
_RECENCY = 8
_FACTOR_SCALE = 0.7  # of v's change, against that of a tensor
_CANDIDATES, _MOST_ROUNDS = 4, 1000  # for each sample, in a round of drawing


class Moments(NamedTuple):
    """The optimiser's state. Nothing in it depends on how many steps are to come."""

    iterate: tuple[Inexact[Array, "anchors ..."], ...]  # the tensors, and then v
    velocity: Inexact[Array, "anchors parameters"]


class Estimates(NamedTuple):
    """Of (H − offset) / scale in the iterate before the step, on the step's own samples."""

    energy: Float[Array, " anchors"]
    variance: Float[Array, " anchors"]
    finite: Bool[Array, ""]


class _Anchors(NamedTuple):
    """The first axis of each array is the anchor."""

    couplings: Couplings
    projector: Projector
    downs: Int[Array, " anchors"]
    kernel: Float[Array, "anchors anchors"]


class Stepper:
    """`samples` at each anchor. They depend on the seed and the step, and not on the devices."""

    def __init__(self, layout: Layout, samples: int, seed: int, mesh: Mesh) -> None:
        sweep, self.mesh, self._seed = layout.sweep, mesh, seed
        self.systems = [sweep.at(place) for place in layout.anchors]
        own = [layout.sampler(system, mesh) for system in self.systems]
        sectors = [layout.branches[owner].sector for owner in layout.owners]
        # A sum over a smaller group is repeated, which only rescales Ψ.
        order = math.lcm(*(len(sector.flips) for sector in sectors))
        repeated = [[x[np.arange(order) % len(x)] for x in one[:3]] for one in sectors]
        groups = [Projector._make([*arrays, None]) for arrays in repeated]
        scaled = np.concatenate([one.scaled(one.anchors) for one in layout.branches])
        distances = ((scaled[:, None] - scaled) ** 2).sum(2)
        kernel = np.exp(-distances / (2 * _WIDTH**2)) * (layout.owners[:, None] == layout.owners)
        parts = _stacked([one.couplings for one in own]), _stacked(groups)
        anchors = _Anchors._make([*parts, np.array([one.downs for one in sectors]), kernel])
        self._anchors = placed(jax.tree.map(own[0].cast, anchors), replicated(mesh))
        step = partial(_step, own[0].wiring, sectors[0].modulus, samples, mesh)
        self._step = compiled(step, mesh)

    def __call__(
        self, model: FamilyModel, moments: Moments, step: int
    ) -> tuple[FamilyModel, Moments, Estimates]:
        """A step that is not finite changes no tensor, and stops the momentum."""
        given = (*model.tensors, model.factors), moments, np.uint32(self._seed), np.uint32(step)
        with jax.default_matmul_precision("highest"):
            mean, moments, estimates = self._step(self._anchors, *given)
        return FamilyModel(mean[:-1], mean[-1], model.layout), moments, jax.device_get(estimates)


def at_rest(model: FamilyModel) -> Moments:
    arrays = *model.tensors, model.factors
    first, size = arrays[0], sum(math.prod(one.shape[1:]) for one in arrays)
    return Moments._make([arrays, np.zeros((len(first), size), first.dtype)])


def _stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees)


def _step(
    wiring: Wiring,
    modulus: int,
    samples: int,
    mesh: Mesh,
    anchors: _Anchors,
    mean: tuple[Array, ...],
    moments: Moments,
    seed: Int[Array, ""],
    step: Int[Array, ""],
) -> tuple[tuple[Array, ...], Moments, Estimates]:
    iterate, key = moments.iterate, jax.random.fold_in(jax.random.key(seed), step)
    # One metric and one rate for a whole branch keep its tensors smooth in x.
    together = (anchors.kernel > 0) / (anchors.kernel > 0).sum(axis=1, keepdims=True)
    densities = jax.vmap(partial(gauge.densities, wiring.children))(iterate[:-1])
    bases = [jax.vmap(gauge.whitening)(jnp.tensordot(together, one, 1)) for one in densities]
    bits, found = _sampled(wiring, modulus, samples, mesh, anchors, iterate, bases, key)
    direction, energy, variance = _direction(found, anchors.kernel, moments.velocity, mesh)
    length = jnp.where(anchors.kernel > 0, jnp.linalg.norm(direction, axis=1), 0).max(axis=1)
    rate = jnp.minimum(_RATE, _LONGEST_STEP / (length + 1e-30)) / (1 + step / _HALVING_STEPS)
    moved = jax.vmap(partial(_moved, wiring))(iterate, bases, rate[:, None] * direction, bits)
    finite = jnp.isfinite(sum(tensor.sum() for tensor in moved))
    iterate = tuple(jnp.where(finite, new, old) for new, old in zip(moved, iterate, strict=True))
    share = finite * _RECENCY / (step + _RECENCY)
    mean = tuple(old + share * (new - old) for new, old in zip(iterate, mean, strict=True))
    moments = Moments(iterate, jnp.where(finite, direction, 0))
    return gathered((mean, moments, Estimates(energy, variance, finite)), mesh)  # type: ignore[arg-type,return-value]


def _sampled(
    wiring: Wiring,
    modulus: int,
    samples: int,
    mesh: Mesh,
    anchors: _Anchors,
    iterate: Sequence[Array],
    bases: Sequence[Array],
    key: PRNGKeyArray,
) -> tuple[Bool[Array, "anchors samples sites"], Values]:
    """Arrays [anchors, samples, ...]. Each device takes whole anchors, if they divide evenly."""
    count = len(anchors.downs)
    pieces = mesh.size // math.gcd(count, mesh.size)
    size = -(-samples // pieces)

    def piece(shared: Any, number: Int[Array, ""]) -> tuple[Array, Values]:
        anchor, key = number // pieces, shared[-1]
        own, bases, couplings, projector, downs = jax.tree.map(lambda x: x[anchor], shared[:-1])
        slots = anchor * samples + number % pieces * size + jnp.arange(size)
        own, projector = own[:-1], projector._replace(factor=own[-1])
        bits, complete = _drawn(wiring, own, projector.factor, modulus, downs, key, slots)
        amplitude, applied, rows = kernels.values(wiring, bits, own, projector, couplings, bases)
        assert rows is not None
        slopes = _FACTOR_SCALE * factor.slopes(bits[:, projector.permutations]).reshape(size, -1)
        rows = jnp.concatenate([rows, amplitude[:, None] * slopes], axis=1)
        return bits, Values(jnp.where(complete, amplitude, jnp.nan), applied, rows)

    def share(shared: Any, numbers: Int[Array, " pieces"]) -> tuple[Array, Values]:
        return jax.lax.map(partial(piece, shared), numbers)

    whole, split = PartitionSpec(), PartitionSpec(AXIS)
    program = jax.shard_map(
        share, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False
    )
    bits, found = program((iterate, bases, *anchors[:3], key), jnp.arange(count * pieces))
    # From here on, each device holds every sample's derivatives by a share of the parameters.
    amplitude, applied, rows = found
    assert rows is not None
    found = Values(gathered(amplitude, mesh), gathered(applied, mesh), scattered(rows, mesh))
    both = gathered(bits, mesh), found
    return jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[2:])[:, :samples], both)


def _drawn(
    wiring: Wiring,
    tensors: Sequence[Array],
    pairs: factor.Factor,
    modulus: int,
    downs: Int[Array, ""],
    key: PRNGKeyArray,
    slots: Int[Array, " samples"],
) -> tuple[kernels.Bits, Bool[Array, ""]]:
    """For each slot, the first string that `sampler.kept` would keep; and whether all have one."""
    count, n_sites = len(slots), sum(map(len, wiring.blocks))

    def more(carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rounds, bits, filled = carried
        keys = jax.vmap(partial(jax.random.fold_in, jax.random.fold_in(key, rounds)))(slots)
        uniform = jax.vmap(partial(jax.random.uniform, shape=(_CANDIDATES, 1 + len(tensors))))(keys)
        uniform = uniform.reshape(count * _CANDIDATES, -1)
        drawn = direct.bit_strings(wiring, uniform[:, 1:], tensors)
        suits = drawn.sum(axis=1) % modulus == downs
        suits &= jnp.log(uniform[:, 0]) < 2 * factor.logarithm(pairs, drawn).real
        drawn, suits = drawn.reshape(count, -1, n_sites), suits.reshape(count, -1)
        first = drawn[np.arange(count), suits.argmax(axis=1)]
        return rounds + 1, jnp.where(filled[:, None], bits, first), filled | suits.any(axis=1)

    start = jnp.int32(0), jnp.zeros((count, n_sites), bool), jnp.zeros(count, bool)
    _, bits, filled = jax.lax.while_loop(lambda c: (c[0] < _MOST_ROUNDS) & ~c[2].all(), more, start)
    return bits, filled.all()


class _Rows(NamedTuple):
    """The `Jacobian` of all anchors. Its adjoint gives anchor p the sum Σ_j k(x_p, x_j) O_j† w_j.

    O = centring · rows is never formed: the rows are by far the largest array of a step.
    """

    rows: Inexact[Array, "anchors samples parameters"]
    centring: Inexact[Array, "anchors samples samples"]
    between: Float[Array, "anchors anchors"]

    def gram(self) -> Any:
        flat, sizes = self.rows.reshape(-1, self.rows.shape[2]), self.rows.shape[:2]
        plain = jnp.inner(flat, flat.conj()).reshape(*sizes, *sizes)
        centred = jnp.einsum("pai,piqj,qbj->paqb", self.centring, plain, self.centring.conj())
        return (centred * self.between[:, None, :, None]).reshape(len(flat), -1)

    def apply(self, direction: Any) -> Any:
        return (self.centring @ (self.rows * direction[:, None]).sum(2, keepdims=True)).ravel()

    def adjoint(self, weights: Any) -> Any:
        own = weights.reshape(len(self.rows), 1, -1) @ self.centring.conj()
        spread = (self.between[:, :, None] * own[:, 0]).reshape(len(own), -1)
        return spread @ self.rows.reshape(-1, self.rows.shape[2]).conj()


def _direction(
    found: Values,
    between: Float[Array, "anchors anchors"],
    velocity: Inexact[Array, "anchors parameters"],
    mesh: Mesh,
) -> tuple[Inexact[Array, "anchors parameters"], Array, Array]:
    """Each anchor's direction, energy and variance."""
    assert found.derivatives is not None
    norm = jnp.linalg.norm(found.amplitude, axis=1, keepdims=True)
    state, applied = found.amplitude / norm, found.applied / norm
    energy = (state.conj() * applied).sum(1)
    residual = applied - energy[:, None] * state
    across = jnp.eye(state.shape[1]) - state[:, :, None] * state.conj()[:, None]
    jacobian = _Rows(found.derivatives, across / norm[..., None], between)
    given = jacobian, residual.ravel(), scattered(_MOMENTUM * velocity, mesh)
    direction = gathered(min_sr(*given, shift=1e-8, relative_shift=_SHIFT), mesh)
    return direction[:, : velocity.shape[1]], energy.real, (jnp.abs(residual) ** 2).sum(1)


def _moved(
    wiring: Wiring,
    iterate: Sequence[Array],
    bases: Sequence[Array],
    change: Inexact[Array, " parameters"],
    bits: kernels.Bits,
) -> list[Array]:
    *tensors, pairs = iterate
    *pieces, last = jnp.split(change, np.cumsum([tensor.size for tensor in tensors]))
    pairs = factor.levelled(pairs + _FACTOR_SCALE * last.reshape(pairs.shape), bits)
    moved = [
        tensor + piece.reshape(tensor.shape) @ basis.T
        for tensor, piece, basis in zip(tensors, pieces, bases, strict=True)
    ]
    return [*gauge.orthonormal(wiring.children, moved), pairs]
