"""Large sweeps, which move to the GPU through CuPy."""

from hzlib.config.refinement import FinetuneSettings
from hzlib.gpu_check import Reading, Trial, require
from hzlib.solver.finetune import finetune
from hzlib.systems.load import load_systems


def run(trial: Trial) -> dict[str, Reading]:
    size, bond = ("6x6", 192) if trial.large else ("4x4", 48)
    (system,) = load_systems([f"square:{size}"])
    state = finetune(system, FinetuneSettings(max_bond=bond, max_sweeps=8, seconds=600))
    require(state.bond_dimension > bond / 2, f"χ stopped at {state.bond_dimension}")
    return {"the energy": Reading(state.energy, tolerance=1e-4)}
