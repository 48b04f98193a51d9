"""The matrix-free kernel: finite-temperature Lanczos in both precisions, and a spectrum."""

import numpy as np

from hzlib import devices
from hzlib.config.experiments import DynamicsSettings, ThermalSettings
from hzlib.experiments.dynamics import dynamics
from hzlib.experiments.thermal import thermal
from hzlib.gpu_check import Reading, Trial, require
from hzlib.systems.load import load_systems


def run(trial: Trial) -> dict[str, Reading]:
    """The random vectors are the same on any devices, so only rounding may differ."""
    sizes = ("5x4", "4x4") if trial.large else ("4x3", "3x3")
    real, twisted = load_systems(
        [f"triangular:{sizes[0]},periodic", f"square:{sizes[1]},Dz=0.3,hx=0.2"]
    )
    settings = ThermalSettings(temperatures=(0.3, 1, 3), samples=16, seconds=1e4)
    spectrum = DynamicsSettings(
        q=((1, 1), (0.5, 0)), omega=(0.5, 1, 2), broadening=0.3, method="lanczos"
    )
    with devices.using_threads(1 if trial.is_reference else 2):
        results = {
            "in single precision": thermal(real, settings),
            "in complex double precision": thermal(twisted, settings),
            "of the spectrum": dynamics(twisted, spectrum),
        }
    readings = {}
    for kind, result in results.items():
        require(result.row["converged"], "; ".join(result.row["warnings"]))
        for name in {"specific_heat", "susceptibility", "structure_factor"} & result.arrays.keys():
            readings[f"{name} {kind}"] = Reading(np.ravel(result.arrays[name]), tolerance=2e-3)
    return readings
