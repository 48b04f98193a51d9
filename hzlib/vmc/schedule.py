"""How large a state a budget can optimise. It goes by a model of the cost, so that runs repeat."""

from typing import NamedTuple

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.problem import is_real
from hzlib.vmc.group import Symmetries

# XLA's products are quickest at multiples of 8.
_BONDS = (8, 16, 24, 32, 48, 64)
_CORES_IN_A_GPU = 300
# A larger group pays better than more samples do, until there are fewer than this many in all.
_LEAST_SAMPLES = 1500
_STEP_SAMPLES = {False: (16, 256), True: (128, 1024)}  # on a CPU and on a GPU
_MOST_DERIVATIVES = {False: 2**27, True: 2**30}  # numbers in one step


class Schedule(NamedTuple):
    bond: int
    permutations: int  # the most that are used
    samples: int  # in a step


def schedule_for(
    symmetries: Symmetries, settings: FinetuneSettings, devices: int, on_gpu: bool
) -> Schedule:
    """The largest χ that gets enough samples to pay, and about as many steps as samples in each."""
    n_sites, order = symmetries.system.n_sites, len(symmetries.permutations)
    work = max(settings.seconds - compile_seconds(n_sites), settings.seconds / 4)
    work *= speed(symmetries, devices, on_gpu)

    def affordable(bond: int) -> float:
        """Samples in all, with the whole group."""
        return work / sample_seconds(symmetries, bond)

    def pays(bond: int) -> bool:
        # More sites need a larger χ, and their start gains less from each sample.
        wanted = 15_000 * (bond / 24) ** 2 * (36 / n_sites) ** 2
        sweeping = 0.2 * n_sites * (bond / 32) ** 3.5
        return affordable(bond) > max(wanted, _LEAST_SAMPLES) and sweeping < settings.seconds / 6

    bond = max(filter(pays, _BONDS), default=_BONDS[0])
    bond = min(bond, settings.max_bond or bond)
    total = affordable(bond)
    # On a subgroup, a chosen sector could slide into a lower one with the same characters.
    if total < _LEAST_SAMPLES and not settings.fixes_sector:
        order, total = max(int(order * total / _LEAST_SAMPLES), 2), _LEAST_SAMPLES
    least, most = _STEP_SAMPLES[on_gpu]
    most = min(most, int(_MOST_DERIVATIVES[on_gpu] / parameters(n_sites, bond)))
    samples = max(least, min(int(0.4 * total**0.5), most))
    return Schedule(bond, order, samples // least * least)


def compile_seconds(n_sites: int) -> float:
    """About what starting JAX and compiling the kernels takes."""
    return 3 + 0.15 * n_sites


def speed(symmetries: Symmetries, devices: int, on_gpu: bool) -> float:
    """Against one CPU core that works on a real Hamiltonian."""
    return devices * (_CORES_IN_A_GPU if on_gpu else 1) / (1 if is_real(symmetries.system) else 4)


def sample_seconds(symmetries: Symmetries, bond: int) -> float:
    """What one sample of a step costs that core."""
    n_sites = symmetries.system.n_sites
    images = len(symmetries.permutations) * (1 if symmetries.mirrored(0) is None else 2)
    return images * _image_seconds(n_sites, bond) + 5e-9 * parameters(n_sites, bond)


def _image_seconds(n_sites: int, bond: int) -> float:
    """What one image of one sample costs a CPU core, with its local energy and derivatives."""
    return max(n_sites / 10 - 1.6, 0.5) * (0.9 + 1.8 * (bond / 16) ** 2.7) * 1e-6


def parameters(n_sites: int, bond: int) -> float:
    return n_sites / 10 * min(1500, 2 ** (n_sites / 2)) * bond + max(n_sites / 10 - 2, 0) * bond**3
