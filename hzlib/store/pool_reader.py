"""Read a pool in an order that is a pure function of the seed, in bounded memory."""

import enum
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from hzlib.errors import HzlibError
from hzlib.store.digests import digest
from hzlib.store.manifest import Shard, read_manifest
from hzlib.store.pool import generated_system
from hzlib.store.systems import SystemTable, read_systems
from hzlib.train.draws import Draw

CACHED_SHARDS = 3  # the included systems, the shard being read, and the next one


class _Purpose(enum.IntEnum):
    """Keeps the random streams of one seed apart."""

    SHARDS = 1
    ROWS = 2
    INCLUDED = 3
    AUGMENTATION = 4


class PoolReader:
    """The system at position p = step·batch + j depends only on the pool, the seed and p.

    Included and generated systems are two streams, interleaved evenly. Each visits all its
    systems once an epoch, shuffling its shards and then the rows within each shard.
    """

    def __init__(self, folder: Path, seed: int, batch: int) -> None:
        self._folder, self._seed, self._batch = Path(folder), seed, batch
        self._manifest = manifest = read_manifest(self._folder)
        self._included = manifest.included.count if manifest.included else 0
        self._counts = np.array([shard.count for shard in manifest.shards], np.int64)
        self._first = self._included + np.cumsum(self._counts) - self._counts
        self._generated = int(self._counts.sum())
        self._share = self._included_share()
        self._cache: OrderedDict[str, Future[SystemTable]] = OrderedDict()
        self._loader = ThreadPoolExecutor(1, thread_name_prefix="pool")

    def __len__(self) -> int:
        return self._included + self._generated

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def digest(self) -> str:
        """Equal for two pools exactly when they give the same draws."""
        return digest(self._manifest)

    @property
    def on_the_fly(self) -> bool:
        return self._manifest.on_the_fly

    def close(self) -> None:
        self._loader.shutdown(cancel_futures=True)
        self._cache.clear()

    def batch(self, step: int) -> list[Draw]:
        return [self.draw(step * self._batch + offset) for offset in range(self._batch)]

    def _included_share(self) -> Fraction:
        asked = Fraction(self._manifest.include_share).limit_denominator(1000)
        if not self._included:
            return Fraction(0)
        if self._manifest.on_the_fly:
            # No epoch bounds an endless stream, and without a share they would never be seen.
            return asked or Fraction(1, 2)
        return max(asked, Fraction(self._included, len(self)))

    def draw(self, position: int) -> Draw:
        included_before = int(position * self._share)
        number = position - included_before
        shard = self._manifest.included
        if shard and int((position + 1) * self._share) > included_before:
            epoch, place = divmod(included_before, shard.count)
            index = row = self._shuffled(shard.count, _Purpose.INCLUDED, epoch)[place]
        elif self._manifest.on_the_fly:
            shard, index, row = None, self._included + number, 0
        else:
            shard, index, row = self._locate(number)
        if shard:
            system = self._table(shard).result()[row]
        else:
            system = generated_system(self._manifest.generator, number)
        order, rotations = self._augmentation(position, system.n_sites)
        return Draw(int(index), system, order, rotations, shard.file if shard else None, int(row))

    def _locate(self, number: int) -> tuple[Shard, int, int]:
        """Shard, index and row of the generated stream's system `number`. Starts the next load."""
        shards = self._manifest.shards
        epoch, place = divmod(number, self._generated)
        order = self._shuffled(len(shards), _Purpose.SHARDS, epoch)
        ends = np.cumsum(self._counts[order])
        turn = int(np.searchsorted(ends, place, side="right"))
        which = int(order[turn])
        following = np.r_[order, self._shuffled(len(shards), _Purpose.SHARDS, epoch + 1)][turn + 1]
        self._table(shards[which])
        self._table(shards[following])
        rows = self._shuffled(shards[which].count, _Purpose.ROWS, epoch, which)
        row = rows[place - ends[turn] + len(rows)]
        return shards[which], self._first[which] + row, row

    def _shuffled(self, count: int, *stream: int) -> Int[np.ndarray, " count"]:
        return _permutation(count, self._seed, stream)

    def _augmentation(
        self, position: int, n_sites: int
    ) -> tuple[Int[np.ndarray, " sites"], Float[np.ndarray, "sites 3 3"]]:
        if not self._manifest.augment:
            return np.arange(n_sites), np.tile(np.eye(3), (n_sites, 1, 1))
        rng = _generator(self._seed, (_Purpose.AUGMENTATION, position))
        # Q is Haar on O(3) once R's diagonal is positive, and det(−Q) = −det Q.
        q, r = np.linalg.qr(rng.normal(size=(n_sites, 3, 3)))
        q *= np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None, :]
        return rng.permutation(n_sites), q * np.sign(np.linalg.det(q))[:, None, None]

    def _table(self, shard: Shard) -> Future[SystemTable]:
        if shard.file not in self._cache:
            if len(self._cache) == CACHED_SHARDS:
                self._cache.popitem(last=False)
            self._cache[shard.file] = self._loader.submit(_load, self._folder, shard)
        self._cache.move_to_end(shard.file)
        return self._cache[shard.file]


def _load(folder: Path, shard: Shard) -> SystemTable:
    table = read_systems(folder / shard.file)
    if (table.header.count, table.header.digest) != (shard.count, shard.digest):
        raise HzlibError(
            f"{folder / shard.file} is not the shard that the pool's manifest lists. "
            "Delete it and run again."
        )
    return table


def _generator(seed: int, stream: tuple[int, ...]) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=stream))


@lru_cache(maxsize=8)
def _permutation(count: int, seed: int, stream: tuple[int, ...]) -> Int[np.ndarray, " count"]:
    return _generator(seed, stream).permutation(count)
