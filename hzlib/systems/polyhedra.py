"""The corners of the Platonic and the usual Archimedean solids."""

import itertools
import math

import numpy as np

_PHI = (1 + math.sqrt(5)) / 2

# Each solid is all cyclic permutations and all signs of these points.
POLYHEDRA: dict[str, list[tuple[float, float, float]]] = {
    "tetrahedron": [(1, 1, 1)],
    "octahedron": [(1, 0, 0)],
    "cube": [(1, 1, 1)],
    "icosahedron": [(0, 1, _PHI)],
    "dodecahedron": [(1, 1, 1), (0, 1 / _PHI, _PHI)],
    "cuboctahedron": [(1, 1, 0)],
    "icosidodecahedron": [(0, 0, 2 * _PHI), (1, _PHI, _PHI**2)],
    "truncated_tetrahedron": [(3, 1, 1)],
    "truncated_octahedron": [(0, 1, 2), (0, 2, 1)],
    "truncated_icosahedron": [(0, 1, 3 * _PHI), (1, 2 + _PHI, 2 * _PHI), (_PHI, 2, _PHI**3)],
}


def corners_of(name: str) -> tuple[tuple[float, ...], ...]:
    """Around the origin, with edges of length 1."""
    signs = list(itertools.product((1, -1), repeat=3))
    if name.endswith("tetrahedron"):
        signs = [own for own in signs if math.prod(own) == 1]
    points = [
        np.roll(point, k) * own for point in POLYHEDRA[name] for k in range(3) for own in signs
    ]
    corners = np.unique(np.array(points) + 0.0, axis=0)
    edge = np.linalg.norm(corners[1:] - corners[0], axis=1).min()
    return tuple(map(tuple, (corners / edge).tolist()))
