"""The exponential of a Hermitian map on one vector, in its Krylov space."""

from collections.abc import Callable

import numpy as np

from hzlib.tensors.backend import Array

_MOST_STEPS = 40


def exponential(
    apply: Callable[[Array], Array], vector: Array, factor: complex, tolerance: float
) -> Array:
    """exp(factor × A) vector; for a real factor, up to its length, which could overflow."""
    length = float(np.linalg.norm(vector))
    basis = np.empty((_MOST_STEPS + 1, len(vector)), vector.dtype)
    basis[0] = vector * (1 / length)
    matrix, taylor = np.zeros((_MOST_STEPS + 1,) * 2), 1.0
    for size in range(1, _MOST_STEPS + 1):
        image, known = apply(basis[size - 1]), basis[:size]
        overlaps = (known @ image.conj()).conj()
        image -= overlaps @ known
        beta = float(np.vdot(image, image).real) ** 0.5
        matrix[size - 1, size - 1], matrix[size, size - 1] = overlaps[-1].real, beta
        # The first term of the series that is left out says when a closer look is worth its time.
        taylor *= beta * abs(factor) / size
        if taylor < 10 * tolerance or size % 8 == 0:
            levels, states = np.linalg.eigh(matrix[:size, :size])
            exponents = factor * levels
            weights = states @ (np.exp(exponents - exponents.real.max()) * states[0])
            weights /= np.linalg.norm(weights)
            if abs(weights[-1] * factor) * beta / size < tolerance:
                return (length * weights).astype(vector.dtype) @ known
        basis[size] = image * (1 / beta)
    half = exponential(apply, vector, factor / 2, tolerance / 2)
    return exponential(apply, half, factor / 2, tolerance / 2)
