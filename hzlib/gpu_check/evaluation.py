"""A plain tree is sampled by the JAX kernels on the device, and by NumPy for the reference."""

import numpy as np

from hzlib.gpu_check import Reading, Trial, require
from hzlib.model.emit import model_states
from hzlib.model.weights import shipped_weights
from hzlib.network.state import isometric
from hzlib.systems.load import load_systems
from hzlib.vmc.energies import sampled_energies
from hzlib.vmc.statistics import chain_stats


def run(trial: Trial) -> dict[str, Reading]:
    (system,) = load_systems(["square:8x8" if trial.large else "chain:8,periodic"])
    ((tree, energy),) = model_states(shipped_weights(), [system], 16 if trial.large else 4)
    on_device, rng = not trial.is_reference, np.random.default_rng(0)
    samples = 2**17 if trial.large and on_device else 2**12
    local = sampled_energies(system, isometric(tree), samples, rng, with_jax=on_device)
    stats = chain_stats(local + system.offset)
    apart = abs(stats.mean - energy) / stats.error
    require(apart < 5, f"the sampled and the contracted energy are {apart:.1f} errors apart")
    return {
        "the sampled energy": Reading(stats.mean, stats.error),
        # E_loc has a heavy tail, so the variance's own error is only a guide.
        "its variance": Reading(stats.variance, stats.variance_error, tolerance=0.2),
    }
