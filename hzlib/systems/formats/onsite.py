"""What a file says about single sites: their spins and anisotropies."""

from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.systems import checks
from hzlib.systems.bonds import as_matrices
from hzlib.systems.formats import values
from hzlib.systems.names import BadInput, quoted, within


def spins(value: Any, n_sites: int) -> Float[np.ndarray, " sites"]:
    """A number or a fraction such as "3/2", or one for each site."""
    given = values.array(value)
    if given.shape not in ((), (n_sites,)):
        raise BadInput(f"give one spin for all sites, or {n_sites}: one for each.")
    return checks.spins(given if given.ndim else float(given), n_sites)


def anisotropy(value: Any) -> Float[np.ndarray, "3 3"]:
    """A of SᵀAS, from D of D (Sᶻ)², a diagonal or the matrix."""
    given = values.array(value)
    if given.shape not in ((), (3,), (3, 3)):
        raise BadInput(f"{quoted(value)} is neither a number D, for D (Sᶻ)², nor a 3×3 matrix.")
    return as_matrices(given[None])[0] if given.ndim else np.diag([0, 0, float(given)])


def single_ion(value: Any, n_sites: int) -> Float[np.ndarray, "sites 3 3"]:
    """A number D for D (Sᶻ)² on every site, or rows [i, A]."""
    if not values.is_list(value):
        return checks.single_ion(values.number(value), n_sites)
    matrices, seen = np.zeros((n_sites, 3, 3)), set()
    for index, row in enumerate(value):
        with within(f"row {index}"):
            if not values.is_list(row) or len(row) != 2:
                raise BadInput(
                    f"{quoted(row)} is not a row [i, A]. Give one number D, for D (Sᶻ)² on every "
                    "site, or rows in which A is such a number or a 3×3 matrix."
                )
            site = values.integer(row[0])
            if not 0 <= site < n_sites:
                raise BadInput(f"site {site} is out of range: choose from 0 to {n_sites - 1}.")
            if site in seen:
                raise BadInput(f"site {site} already has a row. Give their sum in one.")
            seen.add(site)
            matrices[site] = anisotropy(row[1])
    return matrices
