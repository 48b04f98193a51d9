"""A step of minSR on a projected state."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Inexact

from hzlib.network.minsr import min_sr
from hzlib.tensors.backend import Array
from hzlib.vmc.blocks import Tensors, densities, orthonormal
from hzlib.vmc.kernels import Values
from hzlib.vmc.sampler import Sampler, compiled, on_cpu
from hzlib.vmc.state import Sector

_MOMENTUM = 0.9
_SHIFT = 1e-2  # of the kernel's mean diagonal
_LEAST_WEIGHT = 1e-2
_LONGEST_STEP = 0.1


class Descent(NamedTuple):
    """The energy and its variance are those before the step, on the step's own samples."""

    tensors: Tensors
    velocity: Inexact[np.ndarray, " parameters"]
    energy: float
    variance: float


def step(
    sampler: Sampler,
    sector: Sector,
    tensors: Tensors,
    velocity: np.ndarray,
    rate: float,
    samples: int,
    rng: np.random.Generator,
) -> Descent:
    """Imaginary time `rate`, along the direction nearest to the last that fits it on the samples.

    A step that is not finite leaves the tensors as they were.
    """
    children = sampler.wiring.children
    bases = [_whitening(density) for density in densities(children, tensors)]
    found = sampler.values(tensors, sector, sampler.draw(tensors, sector, samples, rng), bases)
    # NumPy knows that O O† is symmetric, and halves the work.
    fit = partial(_direction, np) if on_cpu(sampler.mesh) else _on_devices(sampler.mesh)
    with jax.enable_x64(True), jax.default_matmul_precision("highest"), np.errstate(all="ignore"):
        direction, energy, variance = map(np.asarray, fit(found, velocity))
    length = np.linalg.norm(direction)
    if not np.isfinite(length):
        return Descent(tensors, np.zeros_like(velocity), np.nan, np.nan)
    rate = min(rate, _LONGEST_STEP / (length + 1e-30))
    pieces = np.split(direction, np.cumsum([tensor.size for tensor in tensors])[:-1])
    moved = [
        tensor + rate * piece.reshape(tensor.shape) @ basis.T
        for tensor, piece, basis in zip(tensors, pieces, bases, strict=True)
    ]
    return Descent(orthonormal(children, moved), direction, float(energy), float(variance))


def at_rest(tensors: Sequence[np.ndarray]) -> np.ndarray:
    kind = np.complex64 if np.iscomplexobj(tensors[0]) else np.float32
    return np.zeros(sum(tensor.size for tensor in tensors), kind)


def _whitening(density: Inexact[np.ndarray, "out out"]) -> Inexact[np.ndarray, "out out"]:
    """B with δT = X Bᵀ, such that |X| is about the distance by which the tree's own state moves.

    There are more parameters than samples, so this metric decides which of all the fits is taken.
    """
    weights, vectors = np.linalg.eigh(density)
    return (vectors.conj() / np.sqrt(len(weights) * (weights + _LEAST_WEIGHT))) @ vectors.T


@cache
def _on_devices(mesh: Mesh) -> Callable[..., Any]:
    return compiled(partial(_direction, jnp), mesh)


class _Rows(NamedTuple):
    """A `Jacobian` whose rows are stored. They stay in single precision, and are centred later."""

    rows: Inexact[Array, "samples parameters"]
    state: Inexact[Array, " samples"]  # Ψ, of norm 1
    norm: Any  # of Ψ before that

    def centred(self, array: Array) -> Array:
        along = self.state.conj() @ array
        return array - (self.state[:, None] if along.ndim else self.state) * along

    def gram(self) -> Array:
        plain = (self.rows @ self._transposed()).astype(self.state.dtype)
        return self.centred(self.centred(plain).conj().T) / self.norm**2

    def apply(self, direction: Array) -> Array:
        return self.centred(self.rows @ direction / self.norm)

    def adjoint(self, weights: Array) -> Array:
        return self._transposed() @ (self.centred(weights) / self.norm).astype(self.rows.dtype)

    def _transposed(self) -> Array:
        return self.rows.conj().T if self.rows.dtype.kind == "c" else self.rows.T


def _direction(xp: Any, found: Values, velocity: np.ndarray) -> tuple[Any, Any, Any]:
    """The direction, and the energy and its variance."""
    amplitude, applied, rows = map(xp.asarray, found)
    amplitude = amplitude.astype(xp.result_type(amplitude.dtype, xp.float64))
    norm = xp.linalg.norm(amplitude)
    jacobian, applied = _Rows(rows, amplitude / norm, norm), applied / norm
    residual, carried = jacobian.centred(applied), xp.asarray(_MOMENTUM * velocity)
    direction = min_sr(jacobian, residual, carried, shift=1e-8, relative_shift=_SHIFT)
    return direction, xp.vdot(jacobian.state, applied).real, xp.vdot(residual, residual).real
