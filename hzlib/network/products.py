"""Products of one-site operators, and their means."""

from collections.abc import Mapping, Sequence
from math import isqrt, prod

import numpy as np
from jaxtyping import Inexact

from hzlib.network.state import Tree
from hzlib.systems.multipoles import Expansion
from hzlib.systems.spin import Site

Factors = Mapping[int, Inexact[np.ndarray, "states states"]]
"""A matrix on each of some sites."""


def site_products(terms: Expansion, sites: Sequence[Site]) -> list[tuple[complex, Factors]]:
    return [
        (weight, {site: sites[site].multipoles(isqrt(k))[k] for site, k in monomial})
        for monomial, weight in terms.items()
    ]


def expect_product(tree: Tree, densities: Sequence[np.ndarray], factors: Factors) -> complex:
    """⟨⊗ factors⟩ in a tree of isometries: they are carried up to the vertex where all meet."""
    if not factors:
        return 1.0
    carried, n_sites = dict(factors), tree.n_sites
    parents = np.argsort(tree.children, axis=None) // 2
    while len(carried) > 1:
        node = int(parents[list(carried)].min())
        tensor = image = tree.tensors[node]
        left, right = tree.children[node].tolist()
        if left in carried:
            image = np.tensordot(carried.pop(left), image, 1)
        if right in carried:
            image = carried.pop(right) @ image
        carried[n_sites + node] = np.tensordot(tensor.conj(), image, ([0, 1], [0, 1]))
    vertex, operator = carried.popitem()
    return complex((operator * densities[vertex].T).sum())


def applied_to_vector(
    factors: Factors, vector: Inexact[np.ndarray, " states"], dimensions: Sequence[int]
) -> Inexact[np.ndarray, " states"]:
    """(⊗ factors) ψ, where site 0 is the slowest index."""
    for site, matrix in factors.items():
        axes = vector.reshape(prod(dimensions[:site]), dimensions[site], -1)
        vector = np.moveaxis(np.tensordot(matrix, axes, (1, 1)), 0, 1).ravel()
    return vector
