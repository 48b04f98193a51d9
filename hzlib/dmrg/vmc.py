"""Steps of minSR on a plain tree, from direct samples."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from hzlib.dmrg.problem import Problem
from hzlib.dmrg.tangent import Chart, Matrix, Polar, charts, with_matrices
from hzlib.model.compilation import compiled
from hzlib.network.direct import direct_samples
from hzlib.network.local_energy import local_energy
from hzlib.network.minsr import min_sr
from hzlib.network.packed import Packed, pack
from hzlib.network.state import Tree
from hzlib.network.terms import Terms, packed_terms

STEPS = 30
SAMPLES = 512
_TIME_STEP = 0.3
_MOMENTUM = 0.8
_SHIFT = 1e-3
_LONGEST_STEP = 0.3
# The vectors u of a node's two children, and ∂ log ψ / ∂u of the node itself, for each sample.
Factors = tuple[np.ndarray, np.ndarray, np.ndarray]


def vmc_steps(
    problem: Problem,
    tree: Tree,
    charges: Sequence[np.ndarray] | None,
    error: float,
    rng: np.random.Generator,
    out_of_time: Callable[[], bool],
) -> Tree:
    """`STEPS` steps of imaginary time, each the shortest that fits it on the samples."""
    terms = packed_terms(problem.system, tree, pack(tree))
    is_real = problem.real and not any(map(np.iscomplexobj, tree.tensors))
    velocity = None
    for _ in range(STEPS):
        if out_of_time():
            break
        key = jax.random.key(int(rng.integers(2**31)))
        quaternions, energies = map(np.asarray, _sampled(key, pack(tree), terms))
        finite = np.isfinite(energies)
        atlas = charts(tree, charges, floor=0.1 * error / problem.n_sites)
        if not atlas:
            break
        jacobian = _Factored(atlas, _factors(tree, quaternions[finite].astype(float)))
        residual = energies[finite] - energies[finite].mean()
        if velocity is None:
            velocity = np.zeros(sum(chart.basis.size for chart in atlas.values()))
        velocity = min_sr(jacobian, residual, _MOMENTUM * velocity, shift=_SHIFT * len(residual))
        velocity = velocity.real if is_real else velocity
        length = _TIME_STEP * np.linalg.norm(velocity)
        velocity *= min(1, _LONGEST_STEP / (length + 1e-30))
        steps = jacobian.steps(_TIME_STEP * velocity)
        moved = {node: Polar(atlas[node].basis + step).isometry for node, step in steps.items()}
        tree = with_matrices(tree, moved)
    return tree


@compiled()
def _sampled(
    key: PRNGKeyArray, tree: Packed, terms: Terms
) -> tuple[Float[Array, "samples sites 4"], Complex[Array, " samples"]]:
    with jax.default_matmul_precision("highest"):
        quaternions = direct_samples(key, tree, SAMPLES)
        return quaternions, local_energy(tree, terms, quaternions).total


def _factors(tree: Tree, quaternions: Float[np.ndarray, "samples sites 4"]) -> dict[int, Factors]:
    """∂ log ψ / ∂T[a, b, o] = left[a] right[b] down[o]."""
    ups = list((quaternions[..., ::2] - 1j * quaternions[..., 1::2]).swapaxes(0, 1))
    norms = []
    for (left, right), tensor in zip(tree.children.tolist(), tree.tensors, strict=True):
        vector = _pairs(ups[left], ups[right]) @ tensor.reshape(-1, tensor.shape[2])
        norms.append(np.linalg.norm(vector, axis=1, keepdims=True))
        ups.append(vector / norms[-1])
    downs, factors = {len(ups) - 1: 1 / ups[-1]}, {}
    for node, (left, right) in reversed(list(enumerate(tree.children.tolist()))):
        down = downs.pop(tree.n_sites + node) / norms[node]
        factors[node] = ups[left], ups[right], down
        matrices = np.tensordot(down, tree.tensors[node], (1, 2))
        downs[left] = (matrices @ ups[right][:, :, None])[:, :, 0]
        downs[right] = (ups[left][:, None] @ matrices)[:, 0]
    return factors


class _Factored(NamedTuple):
    """A `Jacobian` by the charts' coordinates, end to end. Its rows are never formed."""

    atlas: dict[int, Chart]
    factors: dict[int, Factors]

    def steps(self, direction: np.ndarray) -> dict[int, Matrix]:
        """The change of each node's tensor."""
        stops = np.cumsum([chart.basis.size for chart in self.atlas.values()])
        pieces = zip(self.atlas.items(), np.split(direction, stops[:-1]), strict=True)
        return {node: chart.direction(x.reshape(chart.basis.shape)) for (node, chart), x in pieces}

    def gram(self) -> Complex[np.ndarray, "samples samples"]:
        """A node's part is a product of small Gram matrices."""

        def part(chart: Chart, left: np.ndarray, right: np.ndarray, down: np.ndarray) -> np.ndarray:
            inside = _gram(_pairs(left, right) @ chart.basis)
            return (_gram(left) * _gram(right) - inside) * _gram(down @ chart.scaling.T)

        return reduce(np.add, (part(one, *self.factors[node]) for node, one in self.atlas.items()))

    def apply(self, direction: np.ndarray) -> Complex[np.ndarray, " samples"]:
        changes = (
            ((_pairs(*self.factors[node][:2]) @ step) * self.factors[node][2]).sum(axis=1)
            for node, step in self.steps(direction).items()
        )
        return reduce(np.add, changes)

    def adjoint(self, weights: Complex[np.ndarray, " samples"]) -> np.ndarray:
        parts = []
        for node, chart in self.atlas.items():
            left, right, down = self.factors[node]
            gradient = _pairs(left, right).conj().T @ (weights[:, None] * down.conj())
            parts.append(chart.direction(gradient).ravel())
        return np.concatenate(parts)


def _pairs(left: np.ndarray, right: np.ndarray) -> Complex[np.ndarray, "samples pairs"]:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _gram(vectors: np.ndarray) -> Complex[np.ndarray, "samples samples"]:
    return vectors @ vectors.conj().T
