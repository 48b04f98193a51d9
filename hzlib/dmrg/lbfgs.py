"""L-BFGS on the contracted energy, over all the tensors at once."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Inexact
from scipy.optimize import minimize

from hzlib.dmrg.problem import Problem
from hzlib.dmrg.tangent import Matrix, Polar, charts, with_matrices
from hzlib.network.couplings import NodeCouplings, compress_couplings
from hzlib.network.operators import applied, lift
from hzlib.network.state import Tree
from hzlib.systems.spin import SPIN

STEPS = 25
Operators = Inexact[np.ndarray, "k size size"]


def lbfgs_steps(
    problem: Problem,
    tree: Tree,
    charges: Sequence[np.ndarray] | None,
    error: float,
    out_of_time: Callable[[], bool],
) -> Tree:
    """`STEPS` steps in the chart around `tree`, whose energy is about `error` too high."""
    maps = couplings_of(problem, tree)
    atlas = charts(tree, charges, floor=0.01 * error / problem.n_sites)
    dtype = np.result_type(_spin(problem), *{tensor.dtype for tensor in tree.tensors})
    ends = np.cumsum([chart.basis.size for chart in atlas.values()])

    def moved(point: np.ndarray) -> tuple[Tree, dict[int, Polar]]:
        pieces = np.split(np.ascontiguousarray(point).view(dtype), ends[:-1])
        polars = {
            node: Polar(chart.basis + chart.direction(piece.reshape(chart.basis.shape)))
            for (node, chart), piece in zip(atlas.items(), pieces, strict=True)
        }
        return with_matrices(tree, {node: one.isometry for node, one in polars.items()}), polars

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        state, polars = moved(point)
        energy, gradients = energy_and_gradients(problem, maps, state)
        slopes = [
            atlas[node].direction(polars[node].pulled_back(gradients[node])) for node in atlas
        ]
        return energy, 2 * np.concatenate([*map(np.ravel, slopes)], dtype=dtype).view(float)

    def check_time(_: np.ndarray) -> None:
        if out_of_time():
            raise StopIteration

    origin = np.zeros(ends[-1], dtype).view(float)
    options = {"maxiter": STEPS, "maxcor": 8, "ftol": 1e-15, "gtol": 0}
    found = minimize(
        objective, origin, jac=True, method="L-BFGS-B", callback=check_time, options=options
    )
    return moved(found.x)[0]


def couplings_of(problem: Problem, tree: Tree) -> list[NodeCouplings]:
    """Between the operators of `_spin`."""
    signs = np.array([[1, 0, 1], [0, -1, 0], [1, 0, 1]]) if problem.real else 1
    return compress_couplings(tree.children, problem.system.pairs, problem.system.exchange * signs)


def _spin(problem: Problem) -> Operators:
    """In a real problem, S_y / i stands for S_y."""
    return (SPIN / np.array([1, 1j, 1])[:, None, None]).real if problem.real else SPIN


def energy_and_gradients(
    problem: Problem, maps: Sequence[NodeCouplings], tree: Tree
) -> tuple[float, dict[int, Matrix]]:
    """⟨H⟩ of a tree of isometries, and ∂⟨H⟩/∂conj(T) of each node.

    Going up, a vertex holds the operators (H, X_1, X_2, …) of its block. Going down, it holds the
    matrices W with which they enter the energy: E = Σ_k Σ_o′o W[k, o′, o] operators[k, o′, o].
    """
    spin = _spin(problem)
    fields = np.tensordot(problem.system.field * [1, not problem.real, 1], spin, 1)
    blocks = [np.concatenate([term[None], spin]) for term in fields]
    inner = []
    for pair, tensor, (across, from_left, from_right) in zip(
        tree.children, tree.tensors, maps, strict=True
    ):
        left, right = blocks[pair[0]], blocks[pair[1]]
        partners = _on_right(np.tensordot(across, right[1:], 1), tensor)
        image = applied(left[:1], tensor)[0] + _on_right(right[:1], tensor)[0]
        inner.append((image + _summed(left[1:], partners), partners))
        energy = np.tensordot(tensor.conj(), inner[-1][0], ([0, 1], [0, 1]))
        channels = np.tensordot(from_left.T, lift(left[1:], tensor), 1)
        channels = channels + np.tensordot(from_right.T, lift(right[1:], tensor.swapaxes(0, 1)), 1)
        blocks.append(np.concatenate([energy[None], channels]))

    weights, gradients = {len(blocks) - 1: np.ones((1, 1, 1))}, {}
    for node in reversed(range(len(maps))):
        (across, from_left, from_right), tensor = maps[node], tree.tensors[node]
        first, second = tree.children[node].tolist()
        weight, (image, partners) = weights.pop(tree.n_sites + node), inner.pop()
        gradient, weighted = image @ weight[0].T, tensor @ weight[0].T
        for vertex, onward, axes in (first, from_left, (0, 1, 2)), (second, from_right, (1, 0, 2)):
            view = tensor.transpose(axes)
            if vertex == second:
                partners = applied(np.tensordot(across.T, blocks[first][1:], 1), tensor).swapaxes(
                    1, 2
                )
            beyond = np.tensordot(np.tensordot(onward, weight[1:], 1), view, (2, 2)).transpose(
                0, 2, 3, 1
            )
            gradient = gradient + _summed(blocks[vertex][1:], beyond).transpose(axes)
            kets = np.concatenate([weighted.transpose(axes)[None], beyond + partners @ weight[0].T])
            weights[vertex] = np.tensordot(kets, view.conj(), ([2, 3], [1, 2])).swapaxes(1, 2)
        gradients[node] = gradient.reshape(-1, tensor.shape[2])
    return float(blocks[-1][0, 0, 0].real), gradients


def _on_right(operators: Operators, tensor: np.ndarray) -> Inexact[np.ndarray, "k a b out"]:
    return applied(operators, tensor.swapaxes(0, 1)).swapaxes(1, 2)


def _summed(operators: Operators, tensors: Inexact[np.ndarray, "k a b out"]) -> np.ndarray:
    """Σ_k (operators[k] ⊗ 1) tensors[k]."""
    return np.tensordot(operators, tensors, ([0, 2], [0, 1]))
