"""Arrays that are split over devices, stored piece by piece and read back in any other split."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree

from hzlib.optim.layout import path_name


def local_pieces(tree: PyTree) -> dict[str, np.ndarray]:
    """This process's share, as {"leaf@start:stop": piece}, by the range along the last axis.

    An array that is whole on every device, such as a counter, is in every process's share.
    """
    pieces = {}
    for path, array in jax.tree.leaves_with_path(tree):
        for shard in array.addressable_shards:
            start, stop = _extent(shard.index, array.shape)
            pieces[f"{path_name(path)}@{start}:{stop}"] = np.asarray(shard.data)
    return pieces


def assemble(folder: Path, contents: Mapping[str, Sequence[str]], template: PyTree) -> PyTree:
    """Arrays shaped and placed like `template`, from files that hold the pieces listed for each.

    Only the pieces that overlap this process's devices are read, each from the last file that has
    it. The two splits may differ in their zero padding; the caller has checked that they are
    splits of the same thing.
    """
    stored: dict[str, list[tuple[str, str, int, int]]] = {}
    homes = {member: file for file, members in contents.items() for member in members}
    for member, file in homes.items():
        leaf, _, extent = member.rpartition("@")
        start, stop = map(int, extent.split(":"))
        stored.setdefault(leaf, []).append((file, member, start, stop))

    with ExitStack() as stack:
        opened = cache(lambda file: stack.enter_context(np.load(folder / file)))

        def restore(path: tuple[object, ...], like: jax.ShapeDtypeStruct) -> jax.Array:
            def read(index: tuple[slice, ...] | None) -> np.ndarray:
                low, high = _extent(index or (), like.shape)
                piece = np.zeros((*like.shape[:-1], high - low), like.dtype)
                for file, member, start, stop in stored[path_name(path)]:
                    if (first := max(low, start)) < (last := min(high, stop)):
                        part = np.atleast_1d(opened(file)[member])[
                            ..., first - start : last - start
                        ]
                        piece[..., first - low : last - low] = part
                return piece if like.shape else piece.reshape(())

            return jax.make_array_from_callback(like.shape, like.sharding, read)

        return jax.tree.map_with_path(restore, template)


def _extent(index: tuple[slice, ...], shape: tuple[int, ...]) -> tuple[int, int]:
    return index[-1].indices(shape[-1])[:2] if shape else (0, 1)
