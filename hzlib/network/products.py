"""Products of one-site operators."""

from collections.abc import Mapping, Sequence
from math import isqrt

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
