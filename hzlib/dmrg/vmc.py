"""Stochastic reconfiguration in sample space (minSR), with momentum, on direct samples."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import Array, Complex, Float, PRNGKeyArray
from scipy.linalg import cho_factor, cho_solve

from hzlib.dmrg.problem import Problem
from hzlib.dmrg.tangent import Chart, Matrix, Polar, charts, with_matrices
from hzlib.model.compilation import compiled
from hzlib.network.direct import direct_samples
from hzlib.network.local_energy import local_energy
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
    steps: dict[int, Matrix] = {}
    for _ in range(STEPS):
        if out_of_time():
            break
        key = jax.random.key(int(rng.integers(2**31)))
        quaternions, energies = map(np.asarray, _sampled(key, pack(tree), terms))
        finite = np.isfinite(energies)
        atlas = charts(tree, charges, floor=0.1 * error / problem.n_sites)
        factors = _factors(tree, quaternions[finite].astype(float))
        target = -_TIME_STEP * (energies[finite] - energies[finite].mean())
        steps = {node: _MOMENTUM * atlas[node].outside(step) for node, step in steps.items()}
        for node, step in steps.items():
            target = target - _response(factors[node], step)
        fits = _shortest_fit(atlas, factors, target)
        length = np.sqrt(sum(np.vdot(fit, fit).real for fit in fits.values()))
        for node, fit in fits.items():
            step = atlas[node].direction(fit.real if is_real else fit)
            steps[node] = steps.get(node, 0) + step * min(1, _LONGEST_STEP / (length + 1e-30))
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


def _shortest_fit(
    atlas: dict[int, Chart], factors: dict[int, Factors], target: Complex[np.ndarray, " samples"]
) -> dict[int, Matrix]:
    """O† (O O† + shift)⁻¹ target. A node's O O† is a product of small Gram matrices."""
    kernel = _SHIFT * len(target) * np.eye(len(target), dtype=complex)
    for node, chart in atlas.items():
        left, right, down = factors[node]
        inside = _gram(_pairs(left, right) @ chart.basis)
        kernel += (_gram(left) * _gram(right) - inside) * _gram(down @ chart.scaling.T)
    weights = cho_solve(cho_factor(kernel, overwrite_a=True), target)[:, None]
    return {
        node: chart.direction(
            _pairs(*factors[node][:2]).conj().T @ (weights * factors[node][2].conj())
        )
        for node, chart in atlas.items()
    }


def _response(factors: Factors, step: Matrix) -> Complex[np.ndarray, " samples"]:
    """The change of log ψ under a step of one node's tensor."""
    return ((_pairs(*factors[:2]) @ step) * factors[2]).sum(axis=1)


def _pairs(left: np.ndarray, right: np.ndarray) -> Complex[np.ndarray, "samples pairs"]:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _gram(vectors: np.ndarray) -> Complex[np.ndarray, "samples samples"]:
    return vectors @ vectors.conj().T
