"""The first steps of a family from one start, and a point of the model that the device trained."""

import itertools

import jax
import numpy as np

from hzlib.config.training import FamilySettings
from hzlib.family.budget import Machine
from hzlib.family.points import measured
from hzlib.family.starts import Start, start_of
from hzlib.family.training import FamilyTrainer
from hzlib.gpu_check import Reading, Trial, require
from hzlib.optim.sharding import device_mesh
from hzlib.store.families import load_trained, save_family
from hzlib.systems.load import load_systems
from hzlib.train.state import TrainState

_LARGE, _SMALL = ("square:6x4", 16), ("chain:10", 6)
_SAMPLES, _STEPS, _COMPARED = 16, 40, 2


def run(trial: Trial) -> dict[str, Reading]:
    lattice, bond = _LARGE if trial.large else _SMALL
    points = load_systems([f"{lattice},periodic,J2=0.2,0.25,0.3"])
    first, last = trial.folder / "start.eqx", trial.folder / "model.eqx"
    if not trial.is_reference:
        settings = FamilySettings(seconds=1, bond_dimension=bond)
        start = start_of("check", points, settings, Machine(1, False), 0)
        require(isinstance(start, Start), str(start))
        save_family(start.model, first)  # type: ignore[union-attr]
    trainer = FamilyTrainer(model := load_trained(first), _SAMPLES, 0, device_mesh())
    state = TrainState(0, trainer.prepared(model), trainer.init(model))
    steps = _COMPARED if trial.is_reference else _STEPS
    reports = list(itertools.islice(trainer.steps(state), steps))
    energies, spreads = (
        np.array([[row[name] for row in one.rows] for one in reports])
        for name in ("energy", "energy_std")
    )
    if not trial.is_reference:
        require(spreads[-10:].mean() < spreads[:10].mean(), "training did not lower the variance")
        save_family(jax.device_get(reports[-1].state.network), last)
    point = measured(load_trained(last), points[1], int(trial.is_reference))
    assert point.estimate is not None
    names = "energy_derivative", "fidelity_susceptibility", "structure_factor_peak"
    return {
        # Both draw the same strings, but for a rare one that rounding decides.
        "the first steps' energies": Reading(np.median(energies[:_COMPARED], 1), tolerance=2e-3),
        "a point's energy": Reading(point.estimate.mean, point.estimate.error),
        **{name: Reading(point.columns[name], point.columns[f"{name}_error"]) for name in names},
    }
