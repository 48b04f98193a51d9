"""Local frames in which the classical ground state has every spin up."""

import numpy as np
from jaxtyping import Complex, Float
from scipy import sparse

from hzlib.model.bonds import Bonds
from hzlib.systems.spin import SPIN

_RESTARTS = 8


def classical_directions(bonds: Bonds) -> Float[np.ndarray, "*systems sites 3"]:
    """Unit vectors m that minimise Σ m_iᵀ J m_j / 4 + Σ h·m / 2: the best of a few restarts.

    Short spins first grow along the softest modes, which finds long-range order; then they align
    with their local fields at full length. A system's result depends on that system alone.
    """
    *systems, size, _ = bonds.field.shape
    # The largest singular value of J, were its three values of equal weight or two of them zero.
    strengths = np.sqrt((bonds.exchange**2).sum(axis=(-2, -1)))
    stiffness = np.linalg.norm(bonds.field, axis=-1) + 0.4 * strengths.sum(axis=-1) + 1e-12
    steps = (0.8 / stiffness)[..., None, None]
    matrix = _matrix(bonds._replace(exchange=bonds.exchange * steps[..., None] / 2))
    field = (bonds.field[..., None] * steps).astype(np.float32)

    def pull(spins: np.ndarray) -> np.ndarray:
        return (matrix @ spins.reshape(*systems, 3 * size, -1)).reshape(spins.shape)

    def lengths(spins: np.ndarray) -> np.ndarray:
        return np.sqrt(np.einsum("...ar,...ar->...r", spins, spins) + 1e-30)[..., None, :]

    start = 0.1 * np.random.default_rng(0).standard_normal((size, 3, _RESTARTS), np.float32)
    spins = previous = np.broadcast_to(start, (*systems, *start.shape))
    # Order spreads by a few sites an iteration.
    stage = int(10 + 6 * np.sqrt(size))
    for iteration in range(2 * stage):
        growing = iteration < stage
        inertia, shrink = (0.85, 0.5 * (1 - iteration / stage)) if growing else (0.6, 0.0)
        moved = (1 + inertia - shrink) * spins - inertia * previous - pull(spins) - field
        previous = spins
        spins = moved / (np.maximum(lengths(moved), 1) if growing else lengths(moved))
        if iteration == stage:
            previous = spins
    energies = (spins * (pull(spins) / 2 + field) / steps).sum(axis=(-3, -2))
    best = np.take_along_axis(spins, energies.argmin(axis=-1)[..., None, None, None], -1)[..., 0]
    # Any direction will do for a spin that nothing acts on.
    best = np.where(np.linalg.norm(best, axis=-1, keepdims=True) > 0.5, best, [0.0, 0.0, 1.0])
    return best / np.linalg.norm(best, axis=-1, keepdims=True)


def classical_frames(
    directions: Float[np.ndarray, "*sites 3"],
) -> Float[np.ndarray, "*sites 3 3"]:
    """Rotations R with R_i m_i = ẑ. The angle about ẑ is arbitrary: the model is blind to it."""
    first = np.cross(np.eye(3)[np.argmin(np.abs(directions), axis=-1)], directions)
    first /= np.linalg.norm(first, axis=-1, keepdims=True)
    return np.stack([first, np.cross(directions, first), directions], axis=-2)


def spinor_rotations(
    frames: Float[np.ndarray, "*sites 3 3"],
) -> Complex[np.ndarray, "*sites 2 2"]:
    """U with U S_a U† = (R S)_a: it takes a spinor in the frame to the same spinor outside it.

    Its columns are the states along and against the frame's z, and the frame's 2 S_x swaps them.
    """
    x, z = (2 * np.tensordot(frames[..., axis, :], SPIN, 1) for axis in (0, 2))
    projector = z + np.eye(2)
    up = np.where(frames[..., 2, 2, None] > 0, projector[..., 0], projector[..., 1])
    up /= np.linalg.norm(up, axis=-1, keepdims=True)
    return np.stack([up, (x * up[..., None, :]).sum(axis=-1)], axis=-1)


def _matrix(bonds: Bonds) -> np.ndarray | sparse.csr_array:
    """The couplings as one 3N × 3N matrix, in single precision."""
    *systems, size, degree, _, _ = bonds.exchange.shape
    exchange = bonds.exchange.astype(np.float32)
    if bonds.partners is None:
        return exchange.swapaxes(-3, -2).reshape(*systems, 3 * size, 3 * size)
    blocks = exchange.reshape(-1, 3, 3), bonds.partners.ravel(), degree * np.arange(size + 1)
    matrix = sparse.bsr_array(blocks, shape=(3 * size, 3 * size)).tocsr()
    matrix.eliminate_zeros()
    return matrix
