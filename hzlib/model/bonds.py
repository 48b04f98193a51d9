"""Couplings as padded arrays: each site's row lists its partners.

A small system's rows list every site, so that its shapes depend only on its padded size and many
systems can share leading axes. A large one's rows list the strongest partners, and it goes alone.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.backend import Array, namespace

Partners = Int[Array, "sites degree"] | None
"""The sites that each row lists. None stands for all of them, in order."""

# The rows of a large system hold this many bonds in all, and at least so many each.
_MOST_LISTED, _LEAST_DEGREE = 2**18, 32


class Bonds(NamedTuple):
    """A system in units of its own scale. Real sites come first, then inert ones."""

    exchange: Float[Array, "*systems sites degree 3 3"]  # each bond from both its ends
    field: Float[Array, "*systems sites 3"]
    real: Bool[Array, "*systems sites"]
    partners: Partners = None

    def rotated(self, rotations: Float[np.ndarray, "*systems sites 3 3"]) -> Self:
        """J′ = R_i J R_jᵀ and h′ = R_i h."""
        *rows, degree, _, _ = self.exchange.shape
        left = rotations @ self.exchange.swapaxes(-2, -3).reshape(*rows, 3, 3 * degree)
        left = left.reshape(*rows, 3, degree, 3).swapaxes(-2, -3)
        others = (
            rotations[..., None, :, :, :] if self.partners is None else rotations[self.partners]
        )
        exchange = sum(left[..., k, None] * others[..., None, :, k] for k in range(3))
        return self._replace(
            exchange=exchange, field=np.vecdot(rotations, self.field[..., None, :])
        )

    def astype(self, dtype: type) -> Self:
        return self._replace(exchange=self.exchange.astype(dtype), field=self.field.astype(dtype))


def padded_size(n_sites: int) -> int:
    """The number of leaves of the model's tree: a power of two, from 4."""
    return max(4, 1 << (n_sites - 1).bit_length())


def by_padded_size(
    systems: Iterable[Hamiltonian], most: Callable[[int], int]
) -> Iterator[list[int]]:
    """The systems' rows, in lists that share a padded size and hold at most `most(that size)`."""
    buckets = defaultdict(list)
    for row, system in enumerate(systems):
        buckets[padded_size(system.n_sites)].append(row)
    for size, rows in buckets.items():
        step = most(size)
        yield from (rows[start : start + step] for start in range(0, len(rows), step))


def dense_bonds(systems: Sequence[Hamiltonian]) -> Bonds:
    """Systems of one padded size, along a leading axis."""
    size = padded_size(systems[0].n_sites)
    exchange = np.zeros((len(systems), size, size, 3, 3))
    field = np.zeros((len(systems), size, 3))
    for row, system in enumerate(systems):
        exchange[row, *system.pairs.T] = system.exchange / system.scale
        field[row, : system.n_sites] = system.field / system.scale
    real = np.arange(size) < np.array([[system.n_sites] for system in systems])
    return Bonds(exchange + exchange.transpose(0, 2, 1, 4, 3), field, real)


def listed_bonds(system: Hamiltonian) -> Bonds:
    """One system of any size, with no leading axis. A row's unused places name its own site."""
    size = padded_size(system.n_sites)
    rows, columns = np.concatenate([system.pairs, system.pairs[:, ::-1]]).T
    couplings = np.concatenate([system.exchange, system.exchange.mT]) / system.scale
    order = np.lexsort((-np.linalg.norm(couplings, axis=(1, 2)), rows))
    ranks = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    degree = min(ranks.max(initial=0) + 1, max(_MOST_LISTED // size, _LEAST_DEGREE))
    kept = order[ranks < degree]
    places = rows[kept], ranks[ranks < degree]
    exchange = np.zeros((size, degree, 3, 3))
    partners = np.repeat(np.arange(size)[:, None], degree, axis=1)
    exchange[places], partners[places] = couplings[kept], columns[kept]
    field = np.pad(system.field / system.scale, ((0, size - system.n_sites), (0, 0)))
    return Bonds(exchange, field, np.arange(size) < system.n_sites, partners)


def of_partners(values: Float[Array, "*systems sites"], partners: Partners) -> Array:
    """Each listed partner's value, to be broadcast against [*systems, sites, degree]."""
    return values[..., None, :] if partners is None else values[..., partners]


def products(
    own: Float[Array, "*rows sites width"],
    others: Float[Array, "*rows sites width"],
    partners: Partners,
) -> Float[Array, "*rows sites degree"]:
    """own_i · others_j for each partner j of each site i."""
    if partners is None:
        return own @ others.mT
    return (others[..., partners, :] @ own[..., None])[..., 0]


def gathered(
    weights: Float[Array, "*rows sites kinds degree"],
    values: Float[Array, "*rows sites width"],
    partners: Partners,
) -> Float[Array, "*rows sites kinds*width"]:
    """Σ_j weights[i, kind, j] values_j, over the partners j of each site i."""
    *rows, sites, kinds, degree = weights.shape
    if partners is None:
        sums = weights.reshape(*rows, sites * kinds, degree) @ values
    else:
        sums = weights @ values[..., partners, :]
    return sums.reshape(*rows, sites, -1)


def rows_of(values: Array, order: Int[Array, "*systems rows"]) -> Array:
    """values[..., order, ...], for each system its own."""
    if order.ndim == 1:
        return values[order]
    return values[namespace(order).arange(len(order))[:, None], order]
