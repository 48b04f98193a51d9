"""The local estimator of each site's spin."""

import numpy as np
from jaxtyping import Complex

from hzlib.network.state import Tree
from hzlib.network.vectors import Bras, merged, normalised
from hzlib.systems.spin import SPIN


def local_spins(tree: Tree, bras: Bras) -> Complex[np.ndarray, "walkers sites 3"]:
    """⟨z|S_i^a|Ψ⟩ / ⟨z|Ψ⟩ = u S^a v / u·v, with u the site's bra and v the rest of the network."""
    nodes = list(zip(tree.tensors, tree.children.tolist(), strict=True))
    below = list(bras)
    for tensor, (left, right) in nodes:
        below.append(normalised(merged(tensor, below[left], below[right])))
    above = {len(below) - 1: np.repeat(tree.top[:, None] + 0j, bras.shape[2], 1)}
    for vertex, (tensor, (left, right)) in reversed(list(enumerate(nodes, tree.n_sites))):
        rest = above.pop(vertex)
        above[left] = normalised(merged(tensor.transpose(1, 2, 0), below[right], rest))
        above[right] = normalised(merged(tensor.swapaxes(1, 2), below[left], rest))
    rests = np.array([above[site] for site in range(tree.n_sites)])
    return np.einsum("ixw,axy,iyw->wia", bras, SPIN, rests) / (bras * rests).sum(1).T[..., None]
