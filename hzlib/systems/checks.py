"""Checks of a Hamiltonian's parts, each of which returns the part in its stored form."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.systems import limits
from hzlib.systems.bonds import check_finite
from hzlib.systems.names import BadInput, quoted


def real_array(values: Any, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """`values` as an array of real numbers in this shape, where None is any length."""
    wanted = " × ".join("any" if length is None else str(length) for length in shape)
    wanted = f"an array of {wanted} real numbers" if shape else "a real number"
    try:
        array = np.asarray(values)
    except ValueError:
        raise BadInput(f"{name} must be {wanted}, but its rows differ in length.") from None
    if array.size == 0 and shape and not shape[0]:
        return np.zeros([length or 0 for length in shape], np.int64)
    if array.dtype.kind == "c" and not array.imag.any():
        array = array.real
    if array.dtype.kind not in "iuf":
        raise BadInput(f"{name} must be {wanted}, not {quoted(values)}.")
    if array.ndim != len(shape) or any(
        length not in (None, actual) for length, actual in zip(shape, array.shape, strict=True)
    ):
        raise BadInput(f"{name} must be {wanted}, but its shape is {array.shape}.")
    return array


def real_number(value: Any, name: str) -> float:
    number = real_array(value, name, ()).astype(np.float64)
    check_finite(number[None], lambda _: name)
    return float(number)


def site_labels(nodes: Iterable[Any], n_sites: int) -> tuple[Any, ...]:
    labels = tuple(nodes)
    if len(labels) != n_sites:
        raise BadInput(f"nodes has {len(labels)} labels for {n_sites} sites. Give one for each.")
    seen = set()
    for label in labels:
        if repr(label) in seen:
            raise BadInput(f"nodes lists {quoted(label)} twice. Give each site its own label.")
        seen.add(repr(label))
    return labels


def spins(given: Any, n_sites: int) -> Float[np.ndarray, " sites"]:
    """From one spin for all sites, or one for each."""
    array = real_array(given, "spins", () if np.isscalar(given) else (n_sites,)).astype(np.float64)
    wrong = ~((array > 0) & (array <= limits.SPIN) & (2 * array == np.round(2 * array)))
    if wrong.any():
        raise BadInput(
            f"{array[wrong].flat[0]:g} is not a spin. Give a multiple of 1/2, from 1/2 to "
            f"{limits.SPIN}.",
            f"site {wrong.argmax()}" if array.ndim else "",
        )
    return np.broadcast_to(array, n_sites)


def single_ion(given: Any, n_sites: int) -> Float[np.ndarray, "sites 3 3"]:
    """From a symmetric matrix for each site, or one number D for D (Sᶻ)² on all."""
    if np.isscalar(given):
        return np.broadcast_to(np.diag([0, 0, real_number(given, "single_ion")]), (n_sites, 3, 3))
    array = real_array(given, "single_ion", (n_sites, 3, 3))
    if not array.any():
        return single_ion(0.0, n_sites)
    check_finite(array, "single_ion of site {}".format)
    transposed = array.transpose(0, 2, 1)
    uneven = np.abs(array - transposed).max((1, 2)) > 1e-6 * np.abs(array).max((1, 2))
    if uneven.any():
        raise BadInput(
            "the matrix is not symmetric, so SᵀAS is not Hermitian. Give A[a][b] = A[b][a].",
            f"single_ion of site {uneven.argmax()}",
        )
    return (array + transposed) / 2


def g_tensors(given: Any, n_sites: int) -> Float[np.ndarray, "sites 3 3"]:
    """From a matrix for each site, or one number for all."""
    if np.isscalar(given):
        return np.broadcast_to(real_number(given, "g") * np.eye(3), (n_sites, 3, 3))
    array = real_array(given, "g", (n_sites, 3, 3))
    check_finite(array, "g of site {}".format)
    uniform = array.strides[0] == 0 or (array == array[0]).all()
    return np.broadcast_to(array[: 1 if uniform else None].astype(np.float64), array.shape)
