"""The lowest eigenvector of a node's Hamiltonian, by Davidson's method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hzlib.refine.backend import Array, namespace, with_row

BASIS = 16
_KEPT_ON_RESTART = 5
# Added to the preconditioner's denominators, in units of the Hamiltonian's scale.
_SHIFT = 0.5


class Eigenpair(NamedTuple):
    value: float
    vector: Array
    actions: int
    converged: bool


def lowest_eigenpair(
    apply: Callable[[Array], Array],
    apply_roughly: Callable[[Array], Array],
    vector: Array,
    diagonal: Array,
    actions: int,
    tolerance: float,
    out_of_time: Callable[[], bool] = lambda: False,
) -> Eigenpair:
    """Improve `vector` until ‖Hv − Ev‖ ≤ `tolerance`, with at most `actions` applications of H.

    Corrections go through `apply_roughly`, whose error enters the value times their squared size.
    """
    xp = namespace(vector)
    room = min(actions, BASIS)
    basis, images = (xp.empty((room, len(vector)), vector.dtype) for _ in range(2))
    small = np.zeros((room, room), vector.dtype)
    direction, size, converged = vector / _norm(vector), 0, False
    for used in range(1, actions + 1):
        image = apply(direction) if used == 1 else apply_roughly(direction)
        basis, images = with_row(basis, size, direction), with_row(images, size, image)
        size += 1
        small[size - 1, :size] = images[:size] @ direction.conj()
        values, vectors = np.linalg.eigh(small[:size, :size])
        value, weights = float(values[0]), xp.asarray(vectors[:, 0])
        vector = weights @ basis[:size]
        if used == actions or out_of_time():
            break
        residual = weights @ images[:size] - value * vector
        if converged := _norm(residual) <= tolerance:
            break
        if used == 1:
            # A positive preconditioner cannot steer towards an interior eigenvalue.
            scaling = 1 / (diagonal - (diagonal.min() - _SHIFT))
        if size == room:
            size = _KEPT_ON_RESTART
            kept = xp.asarray(vectors[:, :size].T)
            basis = with_row(basis, slice(size), kept @ basis)
            images = with_row(images, slice(size), kept @ images)
            small[:size, :size] = np.diag(values[:size])
        direction = _orthogonal(residual * scaling, basis[:size])
        if direction is None:
            direction = _orthogonal(residual, basis[:size])
        if converged := direction is None:
            break
    return Eigenpair(value, vector, used, converged)


def _orthogonal(vector: Array, basis: Array) -> Array | None:
    """The unit vector along what `basis` lacks of `vector`, or None if that is only rounding."""
    before = _norm(vector)
    # Once is not enough near convergence, where most of the vector cancels.
    for _ in range(2):
        vector = vector - (basis @ vector.conj()).conj() @ basis
    after = _norm(vector)
    return vector / after if after > 1e-8 * before else None


def _norm(vector: Array) -> float:
    return float((vector.conj() @ vector).real) ** 0.5
