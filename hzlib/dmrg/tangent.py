"""Coordinates around a tree of isometries, in which the Euclidean metric is the state's own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Inexact

from hzlib.network.operators import bond_densities
from hzlib.network.state import Tree

Matrix = Inexact[np.ndarray, "pairs out"]


class Chart(NamedTuple):
    """One node's tensor as the polar factor of basis + (1 − basis basis†) X scaling.

    With scaling = (ρ + ε)^(−1/2) for the density ρ of the node's bond, ‖δΨ‖ = ‖X‖.
    """

    basis: Matrix
    scaling: Inexact[np.ndarray, "out out"]
    allowed: Bool[np.ndarray, "pairs out"] | bool

    def outside(self, matrix: Matrix) -> Matrix:
        return (matrix - self.basis @ (self.basis.conj().T @ matrix)) * self.allowed

    def direction(self, coordinates: Matrix) -> Matrix:
        """Its own adjoint, so it also turns a gradient by the tensor into one by X."""
        return self.outside(coordinates @ self.scaling)


class Polar:
    """The nearest isometry to a matrix, M (M† M)^(−1/2), and its derivative."""

    def __init__(self, matrix: Matrix) -> None:
        squares, self._vectors = np.linalg.eigh(matrix.conj().T @ matrix)
        self._matrix, self._values = matrix, np.sqrt(squares)
        self._inverse_root = (self._vectors / self._values) @ self._vectors.conj().T
        self.isometry = matrix @ self._inverse_root

    def pulled_back(self, gradient: Matrix) -> Matrix:
        """The gradient by the matrix, given that by the isometry."""
        vectors, values = self._vectors, self._values
        inner = vectors.conj().T @ (self._matrix.conj().T @ gradient) @ vectors
        inner = inner / (np.outer(values, values) * (values[:, None] + values))
        inner = vectors @ inner @ vectors.conj().T
        return gradient @ self._inverse_root - self._matrix @ (inner + inner.conj().T)


def charts(tree: Tree, charges: Sequence[np.ndarray] | None, floor: float) -> dict[int, Chart]:
    """A chart for each node that leaves states out; the others can only change the gauge."""
    densities, found = bond_densities(tree), {}
    for node, (left, right) in enumerate(tree.children.tolist()):
        vertex, tensor = tree.n_sites + node, tree.tensors[node]
        basis = tensor.reshape(-1, tensor.shape[2])
        if len(basis) > basis.shape[1]:
            weights, vectors = np.linalg.eigh(densities[vertex])
            scaling = (vectors / np.sqrt(weights.clip(0) + floor)) @ vectors.conj().T
            allowed = charges is None or (
                (charges[left][:, None] + charges[right]).reshape(-1, 1) == charges[vertex]
            )
            found[node] = Chart(basis, scaling, allowed)
    return found


def with_matrices(tree: Tree, matrices: dict[int, Matrix]) -> Tree:
    tensors = (
        matrices[node].reshape(tensor.shape) if node in matrices else tensor
        for node, tensor in enumerate(tree.tensors)
    )
    return Tree(tree.children, tuple(tensors), tree.top)
