"""Whether a system's work would run on a GPU, so that a job asks for one only then."""

from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.systems.hamiltonian import Hamiltonian

# Sweeps of fewer sites, or at a smaller χ, end before they are worth moving to a GPU.
_LEAST_SITES, _LEAST_BOND = 25, 64


def refines_on_a_gpu(
    system: Hamiltonian | None, refinement: FinetuneSettings, evaluation: EvaluateSettings
) -> bool:
    """A system that is not known counts as large."""
    if refinement.symmetry or refinement.device != "auto":
        return refinement.symmetry or refinement.device == "gpu"
    if refinement.max_sweeps == 0 or (refinement.max_bond or _LEAST_BOND) < _LEAST_BOND:
        return False
    if system is None:
        return True
    from hzlib.dmrg.product import classical_axes

    return sum(site.dimension - 1 for site in system.sites) >= _LEAST_SITES and (
        classical_axes(system) is None
    )


def evaluates_on_a_gpu(
    system: Hamiltonian | None, refinement: FinetuneSettings, evaluation: EvaluateSettings
) -> bool:
    """A projected state is measured by the JAX kernels, and a plain one if the work is large."""
    if refinement.symmetry:
        return bool(evaluation.samples or evaluation.observables or evaluation.pairs)
    if system is None:  # a dry run need not import the samplers
        return False
    from hzlib.vmc.energies import samples_with_jax

    return samples_with_jax(system, evaluation.samples, gpu=True)
