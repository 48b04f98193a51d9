"""Write the training pool: shards of generated systems, the user's own, and a manifest."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hzlib.config.pool import PoolSettings
from hzlib.errors import HzlibError
from hzlib.store.digests import digest
from hzlib.store.manifest import (
    INCLUDED,
    MANIFEST,
    Generator,
    Manifest,
    Shard,
    check_generator,
    read_manifest,
    shard_file,
    shard_sizes,
    write_manifest,
)
from hzlib.store.systems import read_header, read_systems, save_systems
from hzlib.systems.families import FAMILIES, draw_system
from hzlib.systems.hamiltonian import Hamiltonian


def generated_system(generator: Generator, number: int) -> Hamiltonian:
    """System `number` of an endless list. The families take turns.

    Sizes are uniform in log(N + 4): many small systems, which are cheap, but few trivial ones.
    """
    families = generator.families or tuple(FAMILIES)
    family = families[number % len(families)]
    rng = np.random.default_rng([generator.seed, number])
    bounds = np.log([generator.min_sites + 4, generator.max_sites + 5])
    n_sites = int(
        np.clip(np.exp(rng.uniform(*bounds)) - 4, generator.min_sites, generator.max_sites)
    )
    return dataclasses.replace(draw_system(family, n_sites, rng), tag=f"{family}-{number}")


def write_shard(folder: Path, generator: Generator, name: str, count: int) -> None:
    """Write a generated shard. It depends on no other, so each can be a job of its own."""
    first = int(name) * generator.shard_size
    systems = (generated_system(generator, number) for number in range(first, first + count))
    save_systems(folder / shard_file(name), systems, _origin(generator, name))


def read_shard(path: Path) -> Sequence[Hamiltonian]:
    """The systems of one shard, checked."""
    return read_systems(path)


def write_pool(
    folder: Path, settings: PoolSettings, *, seed: int, included: Sequence[Hamiltonian] = ()
) -> None:
    """Build a pool, or go on with one that was stopped or is to grow: valid shards are kept.

    A pool that other settings generated is refused; with `settings.force` it is used as it is.
    """
    if not (settings.stored or settings.on_the_fly or included):
        raise HzlibError("The pool is empty. Raise `pool.size`, or list systems in `pool.include`.")
    for system in included:
        if not system.is_quadratic_spin_half:
            raise HzlibError(
                f"pool.include, {system.tag}: the network learns only spins ½ with pair terms and "
                "fields. List this system under `systems`, where it is solved without the network."
            )
    generator = Generator.of(settings, seed)
    if settings.stored and (found := generator_in(folder)):
        if not settings.force:
            check_generator(folder, found, generator)
        generator = found
    (folder / MANIFEST).unlink(missing_ok=True)
    sizes = shard_sizes(settings.stored, generator.shard_size)
    for name, count in sizes.items():
        if not _is_valid(folder, generator, name, count):
            write_shard(folder, generator, name, count)
    if included:
        save_systems(folder / shard_file(INCLUDED), included)
    manifest = Manifest(
        generator=generator,
        generator_hash=digest(generator),
        included=_entry(folder, INCLUDED) if included else None,
        shards=tuple(_entry(folder, name) for name in sizes),
        **settings.model_dump(include={"on_the_fly", "include_share", "augment"}),
    )
    write_manifest(folder, manifest)


def generator_in(folder: Path) -> Generator | None:
    """The generator of the pool in `folder`, complete or not, if there is one."""
    if (folder / MANIFEST).exists():
        return read_manifest(folder).generator
    try:
        return Generator(**read_header(folder / shard_file("00000")).origin["generator"])
    except HzlibError:
        return None


def _origin(generator: Generator, name: str) -> dict[str, Any]:
    return {"generator": generator.model_dump(mode="json"), "shard": name}


def _entry(folder: Path, name: str) -> Shard:
    header = read_header(folder / shard_file(name))
    return Shard(file=shard_file(name), count=header.count, digest=header.digest)


def _is_valid(folder: Path, generator: Generator, name: str, count: int) -> bool:
    try:
        header = read_systems(folder / shard_file(name)).header
    except HzlibError:
        return False
    return (header.origin, header.count) == (_origin(generator, name), count)
