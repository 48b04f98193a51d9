"""The basis of a bond: the states that carry weight, and new ones that H reaches from them."""

from typing import NamedTuple

import numpy as np

from hzlib.dmrg.operators import transformed
from hzlib.network.backend import Array, namespace, noise, on_host
from hzlib.network.state import Tree

# Weights come from a Gram matrix, which resolves nothing smaller.
SMALLEST_WEIGHT = 1e-14
IMPOSSIBLE = -1
"""The charge of a state that the rest of the system cannot complete to the sector."""


class Directions(NamedTuple):
    """The left singular vectors of a matrix, heaviest first, formed only on demand."""

    matrix: Array
    row_charges: np.ndarray | None
    weights: np.ndarray
    mixing: Array
    charges: np.ndarray | None

    def leading(self, count: int) -> Array:
        """The first columns; orthonormal up to rounding / weight."""
        xp = namespace(self.matrix)
        scaled = self.mixing[:, :count] / xp.asarray(np.sqrt(self.weights[:count]))
        columns = self.matrix @ scaled
        if self.row_charges is None or self.charges is None:
            return columns
        return columns * xp.asarray(self.row_charges[:, None] == self.charges[:count])


def directions(matrix: Array, row_charges: np.ndarray | None) -> Directions:
    """Decompose `matrix`, separately for the rows of each charge if they have charges.

    The Gram matrix's eigenvectors cost a third of an SVD, and far less for a tall matrix.
    """
    xp = namespace(matrix)
    if row_charges is None:
        weights, mixing = xp.linalg.eigh(matrix.conj().T @ matrix)
        return Directions(matrix, None, on_host(weights)[::-1], mixing[:, ::-1], None)
    host = on_host(matrix)
    parts = [(np.zeros(0), np.zeros((host.shape[1], 0)), np.zeros(0, int))]
    for charge in np.unique(row_charges[row_charges != IMPOSSIBLE]):
        rows = host[row_charges == charge]
        used = rows.any(axis=0)
        weights, vectors = np.linalg.eigh(rows[:, used].conj().T @ rows[:, used])
        mixing = np.zeros((len(used), len(weights)), host.dtype)
        mixing[used] = vectors
        parts.append((weights, mixing, np.full(len(weights), charge)))
    weights, mixing, charges = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    order = np.argsort(-weights, kind="stable")
    return Directions(
        matrix, row_charges, weights[order], xp.asarray(mixing[:, order]), charges[order]
    )


def orthonormal(columns: Array) -> Array:
    """Cholesky QR, which is exact to rounding for columns that are nearly orthonormal already."""
    xp = namespace(columns)
    factor = xp.linalg.cholesky(columns.conj().T @ columns)
    return columns @ xp.linalg.inv(factor).conj().T


def new_directions(
    kept: Array, sketch: Array, row_charges: np.ndarray | None, rng: np.random.Generator
) -> Directions:
    """What `sketch` holds outside the orthonormal columns `kept`.

    A little noise fills the places that H does not reach, and so opens other symmetry sectors.
    """
    xp = namespace(kept)
    bra = kept.conj().T
    sketch = sketch - kept @ (bra @ sketch)
    sketch = sketch / (xp.linalg.norm(sketch) + 1e-12)
    sketch = sketch + noise(rng, sketch.shape, xp) * (1e-2 / sketch.size**0.5)
    return directions(sketch - kept @ (bra @ sketch), row_charges)


def joint_charges(first: np.ndarray, second: np.ndarray, ups: int, elsewhere: int) -> np.ndarray:
    """The charges of the product basis of two legs, when `elsewhere` sites lie beyond the third."""
    total = (first[:, None] + second).ravel()
    return np.where((total <= ups) & (total >= ups - elsewhere), total, IMPOSSIBLE)


def in_sector(tree: Tree, ups: int) -> tuple[Tree, list[np.ndarray]] | None:
    """An isometric tree rewritten so that each bond state has a definite number of up spins.

    Also returns those numbers for each vertex. A state of the sector is unchanged; any other is
    projected as well as its bonds allow, and None means that nothing of it is left.
    """
    charges = [np.array([1, 0])] * tree.n_sites
    maps, sizes, tensors = [np.eye(2)] * tree.n_sites, [1] * tree.n_sites, []
    for (left, right), tensor in zip(tree.children.tolist(), tree.tensors, strict=True):
        sizes.append(sizes[left] + sizes[right])
        rows = joint_charges(charges[left], charges[right], ups, tree.n_sites - sizes[-1])
        matrix = transformed(tensor, maps[left], maps[right]).reshape(len(rows), -1)
        found = directions(matrix, rows)
        count = min(tensor.shape[2], int(np.count_nonzero(found.weights > 1e-10)))
        if not count or found.charges is None:
            return None
        basis = orthonormal(found.leading(count))
        tensors.append(basis.reshape(len(charges[left]), len(charges[right]), count))
        charges.append(found.charges[:count])
        maps.append(basis.conj().T @ matrix / found.weights[0] ** 0.5)
    return Tree(tree.children, tuple(tensors), np.ones(1)), charges
