"""What the network reads of a Hamiltonian: arrays whose shapes depend only on the padded size."""

from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int
from scipy import sparse

from hzlib.systems.hamiltonian import Hamiltonian

SITE_FEATURES = 8
EDGE_FEATURES = 12
AFFINITIES = 3
# Each site lists this many partners, so that no array is dense in N².
_NEIGHBOURS = 32


class Features(NamedTuple):
    """Real sites come first, and inert ones fill up to the padded size."""

    sites: Float[ArrayLike, "sites site_features"]
    neighbours: Int[ArrayLike, "sites degree"]
    edges: Float[ArrayLike, "sites degree edge_features"]  # zero in unused places
    real_sites: Bool[ArrayLike, " sites"]
    real_leaves: Bool[ArrayLike, " sites"]

    @property
    def affinities(self) -> Float[ArrayLike, "sites degree affinities"]:
        """A bond's strength, that of its spin-flip part, and that of all two-bond paths."""
        return self.edges[..., :AFFINITIES]  # type: ignore[index]


def padded_size(n_sites: int) -> int:
    """The number of leaves of the model's tree: a power of two, from 4."""
    return max(4, 1 << (n_sites - 1).bit_length())


def real_leaves(n_sites: int) -> Bool[np.ndarray, " leaves"]:
    """Which leaves hold real sites. Each node shares its sites evenly between its children."""
    counts = np.array([n_sites])
    while len(counts) < padded_size(n_sites):
        counts = np.stack([(counts + 1) // 2, counts // 2], axis=1).ravel()
    return counts > 0


def features_of(framed: Hamiltonian) -> Features:
    """The features of a normalised system in its classical frames."""
    n_sites, size = framed.n_sites, padded_size(framed.n_sites)
    rows, columns = np.concatenate([framed.pairs, framed.pairs[:, ::-1]]).T
    exchange = np.concatenate([framed.exchange, framed.exchange.transpose(0, 2, 1)])
    strength = np.linalg.norm(exchange, axis=(1, 2))
    flip = np.linalg.norm(exchange[:, :2, :2], axis=(1, 2))

    sites = np.zeros((size, SITE_FEATURES), np.float32)
    sites[:n_sites, :3] = framed.field
    sites[:n_sites, 3] = framed.field[:, 2]
    sums = np.stack([exchange[:, 2, 2] / 2, strength, strength**2, flip, flip**2], axis=1)
    np.add.at(sites[:, 3:], rows, sums)

    strongest = np.zeros(n_sites)
    np.maximum.at(strongest, rows, strength)
    unit = strongest[strongest > 0].mean() if strongest.any() else 1.0
    direct = np.column_stack([strength / unit, flip / unit, 0 * flip, exchange.reshape(-1, 9)])
    listed = _ranks(rows, strength) < _NEIGHBOURS
    neighbours, edges = _neighbour_lists(size, rows[listed], columns[listed], direct[listed])
    return Features(
        np.arcsinh(sites), neighbours, edges, np.arange(size) < n_sites, real_leaves(n_sites)
    )


def _neighbour_lists(
    size: int,
    rows: Int[np.ndarray, " edges"],
    columns: Int[np.ndarray, " edges"],
    direct: Float[np.ndarray, "edges edge_features"],
) -> tuple[Int[np.ndarray, "sites degree"], Float[np.ndarray, "sites degree edge_features"]]:
    """Each site's strongest partners, one or two bonds away."""
    steps = sparse.csr_array((direct[:, 0], (rows, columns)), shape=(size, size))
    paths = (steps @ steps).tocoo()
    apart = paths.row != paths.col
    typical_sum = direct[:, 0].sum() / max(len(np.unique(rows)), 1) or 1.0
    path_keys = paths.row[apart].astype(np.int64) * size + paths.col[apart]
    keys, where = np.unique(np.concatenate([rows * size + columns, path_keys]), return_inverse=True)
    values = np.zeros((len(keys), EDGE_FEATURES), np.float32)
    values[where[: len(rows)]] = direct
    values[where[len(rows) :], 2] = paths.data[apart] / typical_sum

    degree = min(size, _NEIGHBOURS)
    ranks = _ranks(keys // size, values[:, 0] + values[:, 2] / 4)
    kept = ranks < degree
    places = keys[kept] // size, ranks[kept]
    neighbours = np.zeros((size, degree), np.int32)
    edges = np.zeros((size, degree, EDGE_FEATURES), np.float32)
    neighbours[places], edges[places] = keys[kept] % size, values[kept]
    return neighbours, edges


def _ranks(rows: Int[np.ndarray, " n"], values: Float[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """Each entry's place in its row, from the largest value down."""
    order = np.lexsort((-values, rows))
    ranks = np.empty(len(rows), np.int64)
    ranks[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return ranks
