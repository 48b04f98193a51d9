"""Walkers in equilibrium, with tuned moves, before training begins."""

from collections.abc import Callable

import jax
import numpy as np

from hzlib.config.training import RouterSettings, SamplerSettings
from hzlib.model.network import Network
from hzlib.optim.sharding import device_mesh, placed, replicated
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.train.draws import Draw
from hzlib.train.step import Stepper
from hzlib.train.walkers import Parked


def equilibration(
    network: Network,
    router: RouterSettings,
    sampler: SamplerSettings,
    *,
    steps: int,
    bond_dimension: int,
    seed: int,
) -> Callable[[Hamiltonian], Parked]:
    """The map from a system to its walkers after `steps` steps. They depend on no other system."""
    mesh = device_mesh(jax.local_devices())
    network = placed(network, replicated(mesh))
    stepper = Stepper(
        router=router,
        sampler=sampler,
        estimator="vmc",
        bond_dimension=bond_dimension,
        seed=seed,
        mesh=mesh,
    )
    return lambda system: stepper.burn_in(network, _as_stored(system), steps)


def _as_stored(system: Hamiltonian) -> Draw:
    """A draw with no augmentation, whose index, and so its random numbers, is the system's own."""
    unrotated = np.tile(np.eye(3), (system.n_sites, 1, 1))
    index = int(system.fingerprint[:7], 16)
    return Draw(index, system, np.arange(system.n_sites), unrotated, None, 0)
