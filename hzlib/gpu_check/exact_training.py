"""Training on contracted energies, where no sample can hide a loss of precision."""

import numpy as np

from hzlib.gpu_check import Reading, Trial
from hzlib.gpu_check.training import trained


def run(trial: Trial) -> dict[str, Reading]:
    rows, step = trained(trial, "exact")
    energies = [float(row["energy"]) for row in rows]
    return {
        "the first energy": Reading(energies[0], tolerance=1e-4),
        "the energy of each step": Reading(energies, tolerance=1e-3),
        "the weights' change": Reading(np.linalg.norm(step), tolerance=0.01),
    }
