"""The smallest network and settings, so that tests share their compiled programs."""

import numpy as np
from scipy.spatial.transform import Rotation

from hzlib.config.training import ModelSettings, RouterSettings, SamplerSettings
from hzlib.store.models import starting_model
from hzlib.train.draws import Draw

MODEL = ModelSettings(width=8, layers=1)
BOND = 2
ROUTER = RouterSettings(routes=4, beam=2)
SAMPLER = SamplerSettings(walkers=64, replicas=2, steps=2)


def tiny_network(seed=0):
    return starting_model(MODEL, "random", seed)


def draw_of(system, rng=None):
    """The system as a pool would give it; augmented if there is a generator."""
    n = system.n_sites
    if rng is None:
        return Draw(0, system, np.arange(n), np.tile(np.eye(3), (n, 1, 1)), None, 0)
    rotations = Rotation.from_quat(rng.normal(size=(n, 4))).as_matrix()
    return Draw(0, system, rng.permutation(n), rotations, None, 0)
