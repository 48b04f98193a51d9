"""From the network's padded levels to the public tree."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Complex, Int

from hzlib.model.blocks import Levels
from hzlib.network.state import Tree, isometric


def in_double(levels: Levels) -> Levels:
    """Isometries to double precision: one Newton step, T (3 − T†T) / 2, squares their error."""
    refined = []
    for level in levels:
        basis = level.reshape(*level.shape[:-3], -1, level.shape[-1]).astype(complex)
        refined.append((1.5 * basis - 0.5 * basis @ (basis.conj().mT @ basis)).reshape(level.shape))
    return tuple(refined)


def unpadded(
    levels: Sequence[Complex[np.ndarray, "nodes left right out"]],
    route: Int[np.ndarray, " leaves"],
    rotations: Complex[np.ndarray, "leaves 2 2"],
    n_sites: int,
) -> Tree:
    """The same state as a tree of isometries over the real sites, rotated out of their frames."""
    children: list[tuple[int, int]] = []
    tensors: list[np.ndarray] = []
    # Each subtree is a vertex (None if all inert) and a map from its padded bond to that vertex's.
    subtrees: list[tuple[int | None, np.ndarray]] = [
        (site, rotations[site]) if site < n_sites else (None, np.eye(1, 2))
        for site in route.tolist()
    ]
    for level in levels:
        parents: list[tuple[int | None, np.ndarray]] = []
        unchanged = np.eye(level.shape[-1])
        for padded, (left, into_left), (right, into_right) in zip(
            level, subtrees[::2], subtrees[1::2], strict=True
        ):
            tensor = into_left @ padded.reshape(len(padded), -1)
            tensor = into_right @ tensor.reshape(-1, *padded.shape[1:])
            if left is None or right is None:
                parents.append((right if left is None else left, np.concatenate(tensor)))
                continue
            children.append((left, right))
            tensors.append(tensor)
            parents.append((n_sites + len(tensors) - 1, unchanged))
        subtrees = parents
    shape = np.array(children, np.int64).reshape(-1, 2)
    tree = Tree(shape, tuple(tensors), subtrees[0][1][:, 0].astype(complex))
    # Where an inert spin's other state was kept, a bond is larger than it need be.
    return tree if n_sites == len(route) else isometric(tree)
