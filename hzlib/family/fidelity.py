"""The fidelity susceptibility χ_F = ‖∂Ψ⊥‖² / ‖Ψ‖² of a projected tree, along a change of tensors.

∂Ψ has weight where Ψ has next to none, so samples of the state alone miss it, and understate their
error too. The strings are drawn from the tree and from two others, a stride away on either side.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Inexact

from hzlib.family.probes import BATCH
from hzlib.vmc import factor, kernels
from hzlib.vmc.blocks import Tensors, Wiring, orthonormal
from hzlib.vmc.kernels import Bits, Projector
from hzlib.vmc.sampler import Sampler, kept, projector
from hzlib.vmc.state import Projection
from hzlib.vmc.statistics import ratio

_ANGLE = 0.5  # between the state and those a stride away
_LONGEST_STRIDE = 10.0


def susceptibility(
    sampler: Sampler,
    state: Projection,
    line: tuple[Tensors, Tensors],
    pairs: np.ndarray,
    samples: int,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """χ_F and its error. `line` is T, in any gauge, and ∂T in the same; `pairs` is ∂v."""
    estimate = partial(_estimate, sampler, state, line, pairs, rng)
    rough = max(estimate(1.0, BATCH)[0], (_ANGLE / _LONGEST_STRIDE) ** 2)
    return estimate(_ANGLE / rough**0.5, samples)


def _estimate(
    sampler: Sampler,
    state: Projection,
    line: tuple[Tensors, Tensors],
    pairs: np.ndarray,
    rng: np.random.Generator,
    stride: float,
    samples: int,
) -> tuple[float, float]:
    (tensors, change), sector, size = line, state.sector, sampler.rounded(BATCH)
    trees = [
        orthonormal(state.children, [one + step * slope for one, slope in zip(*line, strict=True)])
        for step in (0, -stride, stride)
    ]
    strings = np.zeros((0, sampler.n_sites), bool)
    while len(strings) < samples + size:
        # As many from each tree, before any are dropped, so that the density is their plain sum.
        drawn = np.concatenate([sampler.strings(tree, size, rng) for tree in trees])
        strings = np.vstack([strings, kept(drawn, sector, rng)])
    batches = rng.permutation(strings)[: len(strings) // size * size].reshape(
        -1, size, len(drawn.T)
    )
    shared = tensors, projector(sector), list(change), pairs, trees
    amplitude, slope = np.vstack([sampler.run(_values, bits, *shared) for bits in batches]).T
    weights = np.abs(amplitude).astype(float) ** 2
    # A change of norm or phase is no change of the state.
    moved = slope - amplitude * np.vdot(amplitude, slope) / weights.sum()
    value, error = ratio(np.abs(moved).astype(float) ** 2, weights)
    return float(value), float(error)


def _values(
    wiring: Wiring,
    bits: Bits,
    tensors: Sequence[Array],
    group: Projector,
    change: Sequence[Array],
    pairs: factor.Factor,
    trees: Sequence[Sequence[Array]],
) -> Inexact[Array, "walkers 2"]:
    """Ψ(s) and ∂Ψ(s), over the root of the density Σ_trees Σ_g |ψ(g s)|² min(1, |J|²)."""
    images = partial(kernels.image_amplitudes, wiring, bits, projector=group)
    values = jnp.stack(jax.jvp(images, (tensors,), (change,)), axis=1)
    sampled = jnp.concatenate([images(tree) for tree in trees], axis=1)
    largest = jnp.abs(sampled).max(axis=1, keepdims=True)
    norm = largest * jnp.linalg.norm(sampled / largest, axis=1, keepdims=True)
    assert group.factor is not None
    values = (values * group.characters.conj()).sum(axis=2) / norm
    values = values.at[:, 1].add(values[:, 0] * factor.logarithm(pairs, bits))
    return values * factor.weight(group.factor, bits)[:, None]
