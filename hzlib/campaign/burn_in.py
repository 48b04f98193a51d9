"""The burn_in rule: equilibrate and tune each pool system's walkers under the initial model."""

import logging
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from hzlib.config.training import BurnInSettings, ModelSettings, RouterSettings, SamplerSettings
from hzlib.optim.sharding import device_mesh, placed, replicated
from hzlib.progress import counted
from hzlib.store.burn_in import write_burn_in
from hzlib.store.models import starting_model
from hzlib.store.pool import read_shard
from hzlib.store.pool_reader import Draw
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.train.step import Stepper

logger = logging.getLogger(__name__)


def burn_in(
    shards: Sequence[Path],
    out: Sequence[Path],
    *,
    seed: int,
    model: ModelSettings,
    router: RouterSettings,
    sampler: SamplerSettings,
    burn_in: BurnInSettings,
    init: str,
    bond_dimension: int,
) -> None:
    """Write one file of walkers for each shard. A system's walkers depend on no other system."""
    mesh = device_mesh(jax.local_devices())
    network = placed(starting_model(model, init, seed), replicated(mesh))
    stepper = Stepper(
        router=router,
        sampler=sampler,
        estimator="vmc",
        bond_dimension=bond_dimension,
        seed=seed,
        mesh=mesh,
    )
    for shard, path in zip(shards, out, strict=True):
        systems = read_shard(shard)
        burnt = ((one, stepper.burn_in(network, _as_stored(one), burn_in.steps)) for one in systems)
        write_burn_in(path, counted(burnt, f"burn_in of {shard.name}", len(systems)))
        logger.info("Burnt in the %d systems of %s", len(systems), shard.name)


def _as_stored(system: Hamiltonian) -> Draw:
    """A draw with no augmentation, whose index, and so its random numbers, is the system's own."""
    unrotated = np.tile(np.eye(3), (system.n_sites, 1, 1))
    index = int(system.fingerprint[:7], 16)
    return Draw(index, system, np.arange(system.n_sites), unrotated, None, 0)
