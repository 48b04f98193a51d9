"""Arrays that are split over devices: each process stores its share, and any split reads them.

A share is the same pytree, with the process's range of each array's last axis. Equinox writes and
reads it. The share of a run in one process is thus the whole pytree.
"""

import io
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from hzlib.optim.layout import path_name
from hzlib.store.atomic import written_aside


def write_share(path: Path, tree: PyTree) -> list[str]:
    """Write this process's share, and list its pieces in order, as `leaf@start:stop`.

    An array that is whole on every device, such as a counter, is in every process's share.
    """
    names = []

    def local(leaf: tuple[object, ...], array: jax.Array) -> np.ndarray:
        shards = {_extent(one.index, array.shape): one.data for one in array.addressable_shards}
        names.append(f"{path_name(leaf)}@{min(shards)[0]}:{max(shards)[1]}")
        parts = [np.asarray(shards[extent]) for extent in sorted(shards)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    # Through memory, since Equinox would report a full disk as a fault of some leaf.
    eqx.tree_serialise_leaves(leaves := io.BytesIO(), jax.tree.map_with_path(local, tree))
    with written_aside(path) as aside:
        aside.write_bytes(leaves.getbuffer())
    return names


def assemble(folder: Path, contents: Mapping[str, Sequence[str]], template: PyTree) -> PyTree:
    """Arrays shaped and placed like `template`, from files that hold the pieces listed for each.

    A piece comes from the last file that has it, and only if it overlaps this process's devices.
    The two splits may differ in their zero padding; the caller has checked that they are splits of
    the same thing.
    """
    likes = {path_name(path): like for path, like in jax.tree.leaves_with_path(template)}
    stored: dict[str, list[tuple[str, str, int, int]]] = {}
    homes = {piece: file for file, pieces in contents.items() for piece in pieces}
    for piece, file in homes.items():
        leaf, start, stop = _parsed(piece)
        stored.setdefault(leaf, []).append((file, piece, start, stop))

    def blank(piece: str) -> np.ndarray:
        leaf, start, stop = _parsed(piece)
        like = likes[leaf]
        return np.empty(like.shape and (*like.shape[:-1], stop - start), like.dtype)

    @cache
    def share(file: str) -> dict[str, np.ndarray]:
        # Version 1 of the checkpoint kept a piece for each device, by name.
        if file.endswith(".npz"):
            with np.load(folder / file) as pieces:
                return dict(pieces)
        arrays = eqx.tree_deserialise_leaves(folder / file, list(map(blank, contents[file])))
        return dict(zip(contents[file], arrays, strict=True))

    def restore(path: tuple[object, ...], like: jax.ShapeDtypeStruct) -> jax.Array:
        def read(index: tuple[slice, ...] | None) -> np.ndarray:
            low, high = _extent(index or (), like.shape)
            shard = np.zeros((*like.shape[:-1], high - low), like.dtype)
            for file, piece, start, stop in stored[path_name(path)]:
                if (first := max(low, start)) < (last := min(high, stop)):
                    part = np.atleast_1d(share(file)[piece])[..., first - start : last - start]
                    shard[..., first - low : last - low] = part
            return shard if like.shape else shard.reshape(())

        return jax.make_array_from_callback(like.shape, like.sharding, read)

    return jax.tree.map_with_path(restore, template)


def _parsed(piece: str) -> tuple[str, int, int]:
    leaf, _, extent = piece.rpartition("@")
    start, stop = map(int, extent.split(":"))
    return leaf, start, stop


def _extent(index: tuple[slice, ...], shape: tuple[int, ...]) -> tuple[int, int]:
    return index[-1].indices(shape[-1])[:2] if shape else (0, 1)
