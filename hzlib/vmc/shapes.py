"""Shapes with few, large and compact blocks. A block costs a look-up, and each node above it χ³."""

import numpy as np
from jaxtyping import Float

from hzlib.network.bisection import lightest_cut
from hzlib.network.state import Children

_USUAL_BLOCK = 10


def block_shape(
    weights: Float[np.ndarray, "sites sites"], largest: int, rng: np.random.Generator | None
) -> Children:
    """Light cuts into about N / 10 blocks of at most `largest` sites, and then within the blocks.

    With `rng`, the sizes on either side of a cut are drawn, so that each call gives another shape.
    """
    n_sites, cutting = len(weights), rng or np.random.default_rng(0)
    children: list[tuple[int, int]] = []

    def join(sites: np.ndarray, blocks: int) -> int:
        if (size := len(sites)) == 1:
            return int(sites[0])
        fewer, least, most = blocks // 2, max(1, round(size / 3.2)), size // 2
        if fewer:
            least, most = max(1, size - (blocks - fewer) * largest), min(fewer * largest, most)
            least = max(least, min(round(0.8 * size * fewer / blocks), most))
            if rng is not None:
                most = int(rng.integers(min(least + 1, most), most + 1))
        smaller = np.minimum(np.arange(size + 1), np.arange(size + 1)[::-1])
        # An odd part has a spin left over, which must pair across the cut.
        factors = (1 + 0.1 * (smaller % 2)) / np.maximum(smaller * (size - smaller), 1)
        factors[(smaller < least) | (smaller > most)] = np.inf
        part = lightest_cut(weights[np.ix_(sites, sites)], factors, cutting)
        small, large = sorted((sites[part], sites[~part]), key=len)
        children.append((join(small, fewer), join(large, blocks - fewer)))
        return n_sites + len(children) - 1

    join(np.arange(n_sites), -(-n_sites // _USUAL_BLOCK))
    return np.array(children, np.int64)
