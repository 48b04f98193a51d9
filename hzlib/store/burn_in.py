"""Burnt-in walkers: one HDF5 file for each pool shard, with a group for each of its rows."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from hzlib.config.training import RouterSettings, SamplerSettings
from hzlib.errors import HzlibError
from hzlib.store.hdf5 import creating, reading
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.train.draws import Draw

_KIND = "burn-in"
_VERSION = 1


def write_burn_in(
    path: Path, systems: Iterable[tuple[Hamiltonian, Mapping[str, np.ndarray]]]
) -> None:
    """Store each system's walkers, in the shard's order, as they arrive."""
    with creating(path, _KIND, _VERSION) as file:
        for row, (system, walkers) in enumerate(systems):
            group = file.create_group(str(row))
            group.attrs["fingerprint"] = system.fingerprint
            for name, array in walkers.items():
                group.create_dataset(name, data=array, fletcher32=True)


def read_burn_in(
    folder: Path, draw: Draw, router: RouterSettings, sampler: SamplerSettings
) -> dict[str, np.ndarray] | None:
    """A draw's walkers, or None if it was made on the fly. A mismatch is named."""
    if draw.shard is None:
        return None
    path = folder / draw.shard
    remedy = "or leave train.reuse_mcmc out so that this campaign burns in its own."
    if not path.is_file():
        raise HzlibError(
            f"{path} is missing, so the burn-in does not cover this pool. "
            f"Use the pool settings that it was made with, {remedy}"
        )
    with reading(path, _KIND, _VERSION) as file:
        group = file.get(str(draw.row))
        if group is None or group.attrs["fingerprint"] != draw.system.fingerprint:
            raise HzlibError(
                f"{path}, row {draw.row}: these walkers are for another pool, not for "
                f"{draw.system.tag}. Use the seed and pool settings that made them, {remedy}"
            )
        walkers = {name: dataset[()] for name, dataset in group.items()}
        stored = walkers["quaternions"].shape[:3]
    wanted = {
        "router.routes": router.routes,
        "sampler.replicas": sampler.replicas,
        "sampler.walkers": sampler.walkers,
    }
    changed = [
        f"{name} is {there} there but {here} here"
        for (name, here), there in zip(wanted.items(), stored, strict=True)
        if here != there
    ]
    if changed:
        raise HzlibError(f"{path}: {'; '.join(changed)}. Use the stored values, {remedy}")
    return walkers
