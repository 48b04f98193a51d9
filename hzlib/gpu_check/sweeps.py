"""Sweeps on the GPU, through CuPy: under SU(2), under U(1), and complex with no symmetry."""

import dataclasses

import numpy as np

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.solver import refine
from hzlib.gpu_check import Reading, Trial, require
from hzlib.systems.load import load_systems


def run(trial: Trial) -> dict[str, Reading]:
    (square,) = load_systems([f"square:{'6x5' if trial.large else '5x4'}"])
    twisted = [[1, 0.3, 0], [-0.3, 0.9, 0], [0, 0, 1]]
    field = np.tile([0.1, 0.2, 0.3], (square.n_sites, 1))
    cases = {
        "SU(2)": (square, 400),
        "U(1)": (dataclasses.replace(square, exchange=square.exchange * [1, 1, 0.5], sz=0), 200),
        "none": (dataclasses.replace(square, exchange=square.exchange @ twisted, field=field), 40),
    }
    device, readings = "gpu" if trial.large and not trial.is_reference else "cpu", {}
    for group, (system, bond) in cases.items():
        budgets = {"max_bond": bond if trial.large else bond // 5, "max_sweeps": 7, "seconds": 600}
        # At a small χ, a state that breaks the symmetry could win the race.
        chosen = {"device": device, "total_spin": 0 if group == "SU(2)" else None}
        state = refine(system, FinetuneSettings.model_validate(budgets | chosen))
        require(state.device == device, f"the sweeps ran on the {state.device}")
        require(state.state.group.name == group, f"the state keeps {state.state.group}")
        readings[f"the energy under {group}"] = Reading(state.energy, tolerance=1e-3)
    return readings
