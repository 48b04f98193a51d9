"""The lowest eigenvector of a node's Hamiltonian, by Davidson's method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hzlib.tensors.backend import Array, namespace, on_host

BASIS = 16
_KEPT_ON_RESTART = 5
_SHIFT = 1e-4


class Eigenpair(NamedTuple):
    value: float
    vector: Array
    actions: int
    converged: bool


def lowest_eigenpair(
    apply: Callable[[Array], Array],
    vector: Array,
    diagonal: Array,
    actions: int,
    tolerance: float,
    out_of_time: Callable[[], bool] = lambda: False,
) -> Eigenpair:
    """Improve `vector` until ‖Hv − Ev‖ ≤ `tolerance`, with at most `actions` applications of H."""
    xp = namespace(vector)
    room = min(actions, BASIS)
    basis, images = (xp.empty((room, len(vector)), vector.dtype) for _ in range(2))
    small = np.zeros((room, room), complex if vector.dtype.kind == "c" else float)
    direction, size, converged = vector / _norm(vector), 0, False
    previous = np.zeros(0)
    for used in range(1, actions + 1):
        basis[size], images[size] = direction, apply(direction)
        size += 1
        small[size - 1, :size] = on_host(images[:size] @ direction.conj())
        values, vectors = np.linalg.eigh(small[:size, :size])
        value, weights = float(values[0]), xp.asarray(vectors[:, 0], vector.dtype)
        vector = weights @ basis[:size]
        if used == actions or out_of_time():
            break
        residual = weights @ images[:size] - value * vector
        length = _norm(residual)
        if converged := length <= tolerance:
            break
        if used % 4 == 1:
            # A positive preconditioner cannot steer towards an interior eigenvalue.
            scaling = 1 / (diagonal - (min(value, float(diagonal.min())) - length - _SHIFT))
        if size == room:
            # With the previous vector kept as well, a restart loses almost nothing.
            chosen = np.column_stack([vectors[:, :_KEPT_ON_RESTART], np.append(previous, 0)])
            chosen, size = np.linalg.qr(chosen)[0], _KEPT_ON_RESTART + 1
            basis[:size] = xp.asarray(chosen.T, vector.dtype) @ basis
            images[:size] = xp.asarray(chosen.T, vector.dtype) @ images
            overlaps = vectors.conj().T @ chosen
            small[:size, :size] = overlaps.conj().T * values @ overlaps
        previous = vectors[:, 0]
        direction = _orthogonal(residual * scaling, basis[:size])
        if direction is None:
            direction = _orthogonal(residual, basis[:size])
        if converged := direction is None:
            break
    return Eigenpair(value, vector, used, converged)


def _orthogonal(vector: Array, basis: Array) -> Array | None:
    """The unit vector along what `basis` lacks of `vector`, or None if that is only rounding."""
    before = after = _norm(vector)
    for _ in range(2):
        vector, length = vector - (basis @ vector.conj()).conj() @ basis, after
        # Once is not enough near convergence, where most of the vector cancels.
        if (after := _norm(vector)) > length / 2:
            break
    return vector / after if after > np.finfo(vector.dtype).eps ** 0.5 * before else None


def _norm(vector: Array) -> float:
    return float((vector.conj() @ vector).real) ** 0.5
