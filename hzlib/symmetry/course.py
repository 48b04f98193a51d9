"""How large a state a budget can optimise. It goes by a model of the cost, so that runs repeat."""

from typing import NamedTuple

from hzlib.config.refinement import FinetuneSettings
from hzlib.refine.problem import is_real
from hzlib.symmetry.group import Symmetries

# XLA's products are quickest at multiples of 8.
_BONDS = (8, 16, 24, 32, 48, 64)
_CORES_IN_A_GPU = 300
# A larger group pays better than more samples do, until there are fewer than this many in all.
_LEAST_SAMPLES = 2000


class Course(NamedTuple):
    bond: int
    permutations: int  # the most that are used
    samples: int  # in a step


def course_for(
    symmetries: Symmetries, settings: FinetuneSettings, devices: int, on_gpu: bool
) -> Course:
    system, order = symmetries.system, len(symmetries.permutations)
    flips = symmetries.mirrored(0) is not None
    work = settings.seconds * devices * (_CORES_IN_A_GPU if on_gpu else 1)
    work /= (1 + flips) * (1 if is_real(system) else 4)

    def affordable(bond: int) -> float:
        """Samples in all, with the whole group."""
        return work / (order * _image_seconds(system.n_sites, bond))

    bond = max([one for one in _BONDS if affordable(one) > 20 * one**2], default=_BONDS[0])
    bond = min(bond, settings.max_bond or bond)
    samples = affordable(bond)
    # On a subgroup, a chosen sector could slide into a lower one with the same characters.
    if samples < _LEAST_SAMPLES and not settings.fixes_sector:
        order, samples = max(int(order * samples / _LEAST_SAMPLES), 2), _LEAST_SAMPLES
    return Course(bond, order, 128)


def _image_seconds(n_sites: int, bond: int) -> float:
    """What one image of one sample costs a CPU core, with its local energy and derivatives."""
    return max(n_sites / 8 - 2.5, 0.5) * (0.8 + 1.8 * (bond / 16) ** 2.7) * 1e-6
