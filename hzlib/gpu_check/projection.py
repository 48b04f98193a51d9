"""A projected state is optimised on the device, and then measured both there and on the CPU."""

import numpy as np

from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.gpu_check import Reading, Trial, require
from hzlib.solver.evaluate import evaluate
from hzlib.solver.finetune import finetune
from hzlib.store.states import load_state, save_state
from hzlib.systems.load import load_systems
from hzlib.vmc.state import ProjectedState

# The exact energies are VarBench's.
_LARGE, _SMALL = ("6x6", 16, -18.137148), ("4x4", 4, -8.457923)


def run(trial: Trial) -> dict[str, Reading]:
    (size, bond, exact), path = _LARGE if trial.large else _SMALL, trial.folder / "state.h5"
    (system,) = load_systems([f"square:{size},periodic,j1j2,J2=0.5"])
    if not trial.is_reference:
        settings = FinetuneSettings(symmetry=True, max_bond=bond, max_sweeps=2, seconds=300)
        save_state(path, finetune(system, settings))
    state = load_state(path)
    require(isinstance(state, ProjectedState), "the projection did not get below the plain tree")
    settings_of_measuring = EvaluateSettings(samples=1024, observables=True)
    result = evaluate(system, state, settings_of_measuring, seed=int(trial.is_reference))
    row, arrays = result.row, result.arrays
    require(row["energy"] > exact - 5 * row["energy_error"], "the energy is below the exact one")
    apart = abs(row["energy"] - row["mc_energy"]) / np.hypot(row["energy_error"], row["mc_error"])
    require(apart < 5, f"the weighted and the Markov-chain energy are {apart:.1f} errors apart")
    return {
        "the Markov-chain energy": Reading(row["mc_energy"], row["mc_error"]),
        "the exchange energy": Reading(row["exchange_energy"], row["exchange_energy_error"]),
        "the bonds' energies": Reading(arrays["bond_energies"], arrays["bond_energies_error"]),
    }
