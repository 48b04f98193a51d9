"""The burn_in rule: equilibrate and tune each pool system's walkers under the initial model."""

import logging
from collections.abc import Sequence
from pathlib import Path

from hzlib.config.training import BurnInSettings, ModelSettings, RouterSettings, SamplerSettings
from hzlib.progress import counted
from hzlib.store.burn_in import write_burn_in
from hzlib.store.models import starting_model
from hzlib.store.pool import read_shard
from hzlib.train.burn_in import equilibration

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
    network = starting_model(model, init, seed)
    equilibrated = equilibration(
        network, router, sampler, steps=burn_in.steps, bond_dimension=bond_dimension, seed=seed
    )
    for shard, path in zip(shards, out, strict=True):
        systems = read_shard(shard)
        burnt = ((one, equilibrated(one)) for one in systems)
        write_burn_in(path, counted(burnt, f"burn_in of {shard.name}", len(systems)))
        logger.info("Burnt in the %d systems of %s", len(systems), shard.name)
