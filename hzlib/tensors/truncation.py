"""The basis of a bond: the Schmidt states that carry weight, and new directions beside them.

A basis is a matrix of orthonormal rows for each sector. All work here is in double precision.
"""

import numpy as np

from hzlib.tensors.backend import Array, Noise, double, namespace, on_host
from hzlib.tensors.blocks import Matrices, Space, norm
from hzlib.tensors.groups import Group
from hzlib.tensors.threads import each

# Weights come from a Gram matrix, which resolves nothing smaller.
SMALLEST_WEIGHT = 1e-14
# Up to this many columns, a whole basis of them takes fewer calls and no more time.
_NARROW = 40


class Spectrum:
    """The singular values of some matrices, and their right singular vectors on demand.

    The Gram matrix's eigenvectors cost a third of an SVD, and far less for a wide matrix.
    """

    def __init__(self, matrices: Matrices) -> None:
        self._matrices = {sector: double(matrix) for sector, matrix in matrices.items()}
        found = each(_gram_eigenpairs, list(self._matrices.values()), _cost)
        self._pairs = dict(zip(matrices, found, strict=True))
        weights = np.concatenate([one for one, _ in found])
        order = np.argsort(-weights, kind="stable")
        self.weights = weights[order]
        """The squared singular values of all sectors, heaviest first; one for a multiplet."""
        self.sectors = np.repeat(list(matrices), [len(one) for one, _ in found])[order]

    def heaviest(
        self,
        group: Group,
        count: int,
        states: float = np.inf,
        floor: float = SMALLEST_WEIGHT,
        room: Space | None = None,
    ) -> tuple[Space, float]:
        """At most `count` multiplets of `states` states in all, and the weight that they leave."""
        chosen: Space = {}
        left = 0.0
        for sector, weight in zip(self.sectors.tolist(), self.weights.tolist(), strict=True):
            size, taken = group.dimension(sector), chosen.get(sector, 0)
            if count and weight > floor and size <= states and (not room or taken < room[sector]):
                chosen[sector], count, states = taken + 1, count - 1, states - size
            elif weight > 0:
                left += weight
        return chosen, left

    def rows(self, sector: int, count: int) -> Array:
        """The leading vectors of a sector, orthonormal."""
        weights, vectors = self._pairs[sector]
        if self._matrices[sector].shape[1] <= _NARROW:
            return vectors[:count]
        scaled = vectors[:, :count] * namespace(vectors).asarray(weights[:count] ** -0.5)
        return orthonormal(scaled.conj().T @ self._matrices[sector])

    def complements(self, space: Space) -> Matrices:
        """For the narrow sectors, orthonormal rows that complete `basis(space)`."""
        narrow = (one for one, matrix in self._matrices.items() if matrix.shape[1] <= _NARROW)
        return {sector: self._pairs[sector][1][space.get(sector, 0) :] for sector in narrow}

    def basis(self, space: Space) -> Matrices:
        sectors = sorted(space)
        found = each(
            lambda sector: self.rows(sector, space[sector]),
            sectors,
            lambda sector: _cost(self._matrices[sector]),
        )
        return dict(zip(sectors, found, strict=True))


def orthonormal(rows: Array) -> Array:
    """Cholesky QR, which is exact to rounding for rows that are nearly orthonormal already."""
    xp = namespace(rows)
    if len(rows) == 1:
        return rows / xp.linalg.norm(rows)
    return xp.linalg.inv(xp.linalg.cholesky(rows @ rows.conj().T)) @ rows


def widened(
    group: Group,
    basis: Matrices,
    complements: Matrices,
    sketch: Matrices,
    room: Space,
    count: int,
    states: float,
    noise: Noise,
) -> Matrices:
    """`basis`, followed in each sector by the heaviest directions of `sketch` outside it.

    They are at most `count` multiplets and `states` states, and room[sector] in a sector. A little
    noise fills the places that the sketch does not reach, and so opens the sectors of symmetries
    that the group lacks. Where a sector's complement is known, the work is done within it.
    """

    def outside(sector: int, rows: Array) -> Array:
        if sector in complements or sector not in basis:
            return rows
        return rows - (rows @ basis[sector].conj().T) @ basis[sector]

    def reached(sector: int) -> Array:
        rows = double(sketch[sector]) * len(sketch[sector]) ** -0.5
        return (
            rows @ complements[sector].conj().T if sector in complements else outside(sector, rows)
        )

    def cost(sector: int) -> float:
        return _cost(sketch[sector])

    sectors = list(sketch)
    parts = dict(zip(sectors, each(reached, sectors, cost), strict=True))
    scale, size = 1 / (norm(parts.values()) + 1e-30), sum(part.size for part in parts.values())

    def noisy(sector: int) -> Array:
        return outside(sector, parts[sector] * scale + draws[sector] * (1e-2 / size**0.5))

    draws = {sector: noise(*part.shape) for sector, part in parts.items()}
    spectrum = Spectrum(dict(zip(sectors, each(noisy, sectors, cost), strict=True)))
    added = spectrum.heaviest(group, count, states, 1e-12, room)[0]

    def joined(sector: int) -> Array:
        rows = spectrum.rows(sector, added[sector])
        if sector in complements:
            rows = rows @ complements[sector]
        elif sector in basis:
            rows = orthonormal(outside(sector, rows))
        return namespace(rows).concatenate([basis[sector], rows]) if sector in basis else rows

    wider = basis | dict(zip(added, each(joined, list(added), cost), strict=True))
    return dict(sorted(wider.items()))


def _gram_eigenpairs(matrix: Array) -> tuple[np.ndarray, Array]:
    """For a narrow matrix the right vectors as rows, and else the left ones as columns."""
    if matrix.shape[1] <= _NARROW:
        weights, vectors = namespace(matrix).linalg.eigh(matrix.T @ matrix.conj())
        return on_host(weights)[::-1][: len(matrix)], vectors.T[::-1]
    weights, vectors = namespace(matrix).linalg.eigh(matrix @ matrix.conj().T)
    return on_host(weights)[::-1], vectors[:, ::-1]


def _cost(matrix: Array) -> float:
    return 10.0 * len(matrix) * matrix.size
