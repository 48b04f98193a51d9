"""A pool's manifest. It is written last, so its presence means that the pool is complete."""

from pathlib import Path

from pydantic import ValidationError

from hzlib.config.base import Section
from hzlib.config.pool import PoolSettings
from hzlib.errors import HzlibError
from hzlib.store.records import damaged, read_record, write_record

SCHEMA = 1
MANIFEST = "manifest.json"
INCLUDED = "included"


class Generator(Section):
    """All that the generated shards depend on. The pool's size is not part of it."""

    seed: int
    families: tuple[str, ...] | None
    min_sites: int
    max_sites: int
    shard_size: int

    @classmethod
    def of(cls, settings: PoolSettings, seed: int) -> "Generator":
        return cls(seed=seed, **settings.model_dump(include=set(cls.model_fields)))


class Shard(Section):
    """One file of the pool."""

    file: str
    count: int
    digest: str


class Manifest(Section):
    """What is in a pool, and how it is to be read."""

    generator: Generator
    generator_hash: str
    included: Shard | None
    shards: tuple[Shard, ...]
    on_the_fly: bool
    include_share: float
    augment: bool


def shard_sizes(size: int, shard_size: int) -> dict[str, int]:
    """The name of each generated shard, and how many systems it holds."""
    starts = range(0, size, shard_size)
    return {f"{start // shard_size:05d}": min(shard_size, size - start) for start in starts}


def shard_file(name: str) -> str:
    return f"shard-{name}.h5"


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_record(folder / MANIFEST, "pool", SCHEMA, manifest.model_dump(mode="json"))


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a complete pool. Another schema is always refused."""
    path = folder / MANIFEST
    if not path.exists():
        raise HzlibError(f"{folder} is not a complete pool: it has no {MANIFEST}. Build it again.")
    try:
        return Manifest.model_validate(read_record(path, "pool", SCHEMA))
    except ValidationError as error:
        raise damaged(path, error) from None


def check_generator(folder: Path, found: Generator, wanted: Generator) -> None:
    """Refuse a pool that other settings generated, naming those that differ."""
    if found != wanted:
        changes = [
            f"{name} is {value} there and {getattr(wanted, name)} here"
            for name, value in found
            if value != getattr(wanted, name)
        ]
        raise HzlibError(
            f"{folder} was generated with other settings: {'; '.join(changes)}. "
            "Set `pool.force: true` to use it as it is, or delete it to have it built anew."
        )
