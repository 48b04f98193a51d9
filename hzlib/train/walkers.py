"""A system's walkers between visits: on the host, in the pool's own labels and frame."""

import numpy as np
from jaxtyping import Complex, Float

from hzlib.train.batch import Prepared
from hzlib.vmc.tempering import Replicas, Tuning

Parked = dict[str, np.ndarray]
"""`quaternions` [routes, replicas, walkers, sites, 4], and the fields of each route's tuning."""


def parked(walkers: Replicas, system: Prepared) -> Parked:
    """The walkers of each route, whose sites are the problem's, without the inert ones."""
    order = system.draw.order
    quaternions = _rotated(system.to_pool, np.asarray(walkers.quaternions)[..., : len(order), :])
    tuning = {name: np.asarray(value) for name, value in walkers.tuning._asdict().items()}
    return {"quaternions": quaternions[..., np.argsort(order), :], **tuning}


def fetched(walkers: Parked, system: Prepared) -> Replicas:
    """The inverse of `parked`, for any later draw of the same system."""
    order = system.draw.order
    real = _rotated(system.to_pool.conj().mT, walkers["quaternions"][..., order, :])
    quaternions = np.zeros((*real.shape[:-2], len(system.problem.bonds.real), 4), np.float32)
    quaternions[..., 0] = 1
    quaternions[..., : len(order), :] = real
    return Replicas(quaternions, Tuning(*(walkers[name] for name in Tuning._fields)))  # type: ignore[arg-type]


def _rotated(
    rotations: Complex[np.ndarray, "sites 2 2"], quaternions: Float[np.ndarray, "*rows sites 4"]
) -> Float[np.ndarray, "*rows sites 4"]:
    spinors = np.ascontiguousarray(quaternions, np.float64).view(complex)
    turned = rotations[:, :, 0] * spinors[..., :1] + rotations[:, :, 1] * spinors[..., 1:]
    return np.ascontiguousarray(turned).view(np.float64).astype(np.float32)
