"""The gauge of one tree, in JAX. Both functions are smooth, so that anchors stay in one gauge."""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Inexact

Children = Sequence[Sequence[int]]
_LEAST_WEIGHT = 1e-2


def orthonormal(children: Children, tensors: Sequence[Array]) -> list[Array]:
    """The same state in the nearest isometries, T (T†T)^(−1/2), for tensors close to such."""
    result: list[Array] = []
    factors: list[Array] = []
    for vertex, tensor in enumerate(tensors):
        if (node := vertex - len(children) - 1) >= 0:
            left, right = children[node]
            tensor = factors[right] @ jnp.tensordot(factors[left], tensor, 1)
        matrix = tensor.reshape(-1, tensor.shape[-1])
        gram = matrix.conj().T @ matrix
        inverse = _inverse_root(gram)
        result.append((matrix @ inverse).reshape(tensor.shape))
        factors.append(inverse @ gram)
    return result


def densities(children: Children, tensors: Sequence[Array]) -> list[Inexact[Array, "out out"]]:
    """Each bond's reduced density matrix, in a tree of isometries."""
    found = {len(tensors) - 1: jnp.ones((1, 1), tensors[-1].dtype)}
    for vertex, (left, right) in reversed(list(enumerate(children, len(children) + 1))):
        ket, bra = tensors[vertex] @ found[vertex], tensors[vertex].conj()
        found[left] = jnp.tensordot(ket, bra, ((1, 2), (1, 2)))
        found[right] = jnp.tensordot(ket, bra, ((0, 2), (0, 2)))
    return [found[vertex] for vertex in range(len(tensors))]


def whitening(density: Inexact[Array, "out out"]) -> Inexact[Array, "out out"]:
    """The B of δT = X Bᵀ with which |X| is about how far the tree moves."""
    return _inverse_root(len(density) * (density + _LEAST_WEIGHT * jnp.eye(len(density)))).conj()


def _inverse_root(matrix: Inexact[Array, "out out"]) -> Inexact[Array, "out out"]:
    values, vectors = jnp.linalg.eigh(matrix)
    return (vectors / jnp.sqrt(values)) @ vectors.conj().T
