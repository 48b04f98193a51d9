"""Products of one-site operators, and their means."""

from collections.abc import Mapping, Sequence
from math import isqrt, prod

import numpy as np
from jaxtyping import Inexact

from hzlib.systems.multipoles import Expansion
from hzlib.systems.spin import Site

Factors = Mapping[int, Inexact[np.ndarray, "states states"]]
"""A matrix on each of some sites."""


def site_products(terms: Expansion, sites: Sequence[Site]) -> list[tuple[complex, Factors]]:
    return [
        (weight, {site: sites[site].multipoles(isqrt(k))[k] for site, k in monomial})
        for monomial, weight in terms.items()
    ]


def applied_to_vector(
    factors: Factors, vector: Inexact[np.ndarray, " states"], dimensions: Sequence[int]
) -> Inexact[np.ndarray, " states"]:
    """(⊗ factors) ψ, where site 0 is the slowest index."""
    for site, matrix in factors.items():
        axes = vector.reshape(prod(dimensions[:site]), dimensions[site], -1)
        vector = np.moveaxis(np.tensordot(matrix, axes, (1, 1)), 0, 1).ravel()
    return vector
