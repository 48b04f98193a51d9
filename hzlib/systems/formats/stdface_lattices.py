"""The lattices of HPhi's standard mode, as its StdFace library defines them."""

import math
from typing import NamedTuple

Bond = tuple[str, int, int, tuple[int, ...]]
"""The name of its coupling, its two sites, and the cell of the second."""


class StdLattice(NamedTuple):
    vectors: list[list[float]]  # W, L and H
    sites: list[list[float]]  # fractional
    bonds: list[Bond]


def _bonds(*rows: str) -> list[Bond]:
    """From rows `name i j steps...`."""
    words = (row.split() for row in rows)
    return [(name, int(i), int(j), tuple(map(int, steps))) for name, i, j, *steps in words]


def ladder(legs: int) -> StdLattice:
    """J0 is on the rungs, J1 and J1′ along the legs, and J2 and J2′ on the diagonals."""
    along = [(name, k, k, (step,)) for name, step in (("j1", 1), ("j1'", 2)) for k in range(legs)]
    steps = ("j0", 0), ("j2", 1), ("j2'", -1)
    across = [(name, k, k + 1, (step,)) for name, step in steps for k in range(legs - 1)]
    return StdLattice([[1, 0]], [[0, k] for k in range(legs)], [*along, *across])


_HEXAGONAL = [[1.0, 0], [0.5, math.sqrt(0.75)]]

# fmt: off
LATTICES = {
    "chain": StdLattice([[1]], [[0]], _bonds("j0 0 0 1", "j0' 0 0 2", "j0'' 0 0 3")),
    "square": StdLattice([[1, 0], [0, 1]], [[0, 0]], _bonds(
        "j0 0 0 1 0", "j1 0 0 0 1", "j0' 0 0 1 1", "j1' 0 0 1 -1", "j0'' 0 0 2 0", "j1'' 0 0 0 2",
    )),
    "triangular": StdLattice(_HEXAGONAL, [[0, 0]], _bonds(
        "j0 0 0 1 0", "j1 0 0 0 1", "j2 0 0 1 -1",
        "j0' 0 0 -1 2", "j1' 0 0 2 -1", "j2' 0 0 1 1",
        "j0'' 0 0 2 0", "j1'' 0 0 0 2", "j2'' 0 0 2 -2",
    )),
    "honeycomb": StdLattice(_HEXAGONAL, [[0, 0], [1 / 3, 1 / 3]], _bonds(
        "j0 0 1 0 0", "j1 1 0 1 0", "j2 1 0 0 1",
        "j0' 0 0 1 -1", "j0' 1 1 1 -1", "j1' 0 0 0 1", "j1' 1 1 0 1", "j2' 0 0 1 0", "j2' 1 1 1 0",
        "j0'' 0 1 -1 -1", "j1'' 0 1 1 -1", "j2'' 0 1 -1 1",
    )),
    "kagome": StdLattice(_HEXAGONAL, [[0, 0], [0.5, 0], [0, 0.5]], _bonds(
        "j0 1 2 0 0", "j0 1 2 1 -1", "j1 0 2 0 0", "j1 2 0 0 1", "j2 0 1 0 0", "j2 1 0 1 0",
        "j0' 1 2 1 0", "j0' 2 1 0 1", "j1' 2 0 1 0", "j1' 0 2 1 -1", "j2' 1 0 0 1", "j2' 0 1 -1 1",
    )),
    "cubic": StdLattice([[1, 0, 0], [0, 1, 0], [0, 0, 1]], [[0, 0, 0]], _bonds(
        "j0 0 0 1 0 0", "j1 0 0 0 1 0", "j2 0 0 0 0 1",
        "j0' 0 0 0 1 1", "j0' 0 0 0 1 -1", "j1' 0 0 1 0 1", "j1' 0 0 -1 0 1",
        "j2' 0 0 1 1 0", "j2' 0 0 1 -1 0",
        "j'' 0 0 1 1 1", "j'' 0 0 -1 1 1", "j'' 0 0 1 -1 1", "j'' 0 0 1 1 -1",
    )),
    "pyrochlore": StdLattice(
        [[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]],
        [[0, 0, 0], [0.5, 0, 0], [0, 0.5, 0], [0, 0, 0.5]],
        _bonds(
            "j0 0 1 0 0 0", "j1 0 2 0 0 0", "j2 0 3 0 0 0",
            "j0' 2 3 0 0 0", "j1' 3 1 0 0 0", "j2' 1 2 0 0 0",
            "j0 1 0 1 0 0", "j1 2 0 0 1 0", "j2 3 0 0 0 1",
            "j0' 3 2 0 -1 1", "j1' 1 3 1 0 -1", "j2' 2 1 -1 1 0",
        ),
    ),
}
# fmt: on
ALIASES = {name + "lattice": name for name in (*LATTICES, "ladder")}
ALIASES |= dict.fromkeys(("tetragonal", "tetragonallattice"), "square")
ALIASES |= dict.fromkeys(("orthorhombic", "simpleorthorhombic", "simplecubic"), "cubic")
