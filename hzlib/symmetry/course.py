"""How large a state a budget can optimise. It goes by a model of the cost, so that runs repeat."""

from typing import NamedTuple

# XLA's products are quickest at multiples of 8.
_BONDS = (8, 16, 24, 32, 48, 64)
GPU_CORES = 300


class Course(NamedTuple):
    bond: int
    elements: int  # of the group, while optimising
    samples: int  # in a step


def course_for(
    n_sites: int, elements: int, is_complex: bool, work: float, max_bond: int | None
) -> Course:
    """`work` is in seconds of one CPU core."""

    def affordable(bond: int) -> float:
        return work / (elements * image_seconds(n_sites, bond) * (4 if is_complex else 1))

    bond = max([bond for bond in _BONDS if affordable(bond) > 100 * bond**2], default=_BONDS[0])
    bond = min(bond, max_bond or bond)
    return Course(bond, elements, 128)


def image_seconds(n_sites: int, bond: int) -> float:
    """The cost of one image of one sample, with its local energy and derivatives."""
    return max(n_sites / 8 - 2.5, 0.5) * (0.6 + 1.8 * (bond / 16) ** 2.7) * 1e-6
