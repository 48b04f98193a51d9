"""Small families, and their training without a campaign."""

import jax
import numpy as np

from hzlib.family.layout import Branch, Layout
from hzlib.family.model import FamilyModel
from hzlib.family.sweep import Sweep, families_among
from hzlib.family.training import FamilyTrainer
from hzlib.optim.sharding import device_mesh
from hzlib.store.families import load_trained, save_family
from hzlib.store.run import ModelFiles, opened_run
from hzlib.systems.load import load_systems
from hzlib.train.processes import ProcessGroup
from hzlib.vmc.blocks import orthonormal
from hzlib.vmc.group import symmetries_of

RING = "chain:8,periodic,J2=0.1,0.2,0.4"


def family(spec):
    ((tag, points),) = families_among(load_systems([spec]))
    return tag, points


def random_model(spread=0.0, samples=256):
    """Of RING, on one branch of three anchors that lie about `spread` apart."""
    sweep, rng = Sweep.of(*family(RING)), np.random.default_rng(0)
    symmetries = symmetries_of(sweep.generic)
    branch = Branch(symmetries.sectors(4)[0], ((-1.0, 1.0),), (3,))
    shape = ((0, 1, 2, 3), (4, 5, 6, 7)), ((0, 1),)
    layout = Layout(sweep, np.eye(3), *shape, (branch,), 16, samples)
    middle = [rng.normal(size=size) for size in [(16, 6), (16, 6), (6, 6, 1)]]
    trees = [
        orthonormal(shape[1], [one + spread * rng.normal(size=one.shape) for one in middle])
        for _ in range(3)
    ]
    tensors = tuple(np.array(one, np.float32) for one in zip(*trees, strict=True))
    distances = np.abs((np.arange(8)[:, None] - np.arange(8) + 4) % 8 - 4)
    factors = 0.3 * spread * rng.normal(size=(3, 5))[:, distances]
    return FamilyModel(tensors, factors.astype(np.float32), layout)


def trainer_on(devices, start, samples=7):
    return FamilyTrainer(start, samples, 0, device_mesh(jax.devices()[:devices]))


def trained(trainer, folder, steps):
    given = folder / "state", folder / "metrics.csv", ProcessGroup(), trainer.identity, steps
    with opened_run(*given, ModelFiles(load_trained, save_family)) as run:
        return trainer.fit(run, steps, 100)
