"""The optimisers' memory on each device, the cost of checkpoints, and a race on held-out systems.

python -m benchmarks.optimizers [memory] [race]
"""

import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from hzlib.config.optimizer import ELEMENTWISE, OptimizerSettings
from hzlib.config.pool import PoolSettings
from hzlib.config.training import ModelSettings, RouterSettings, SamplerSettings, TrainSettings
from hzlib.ed.exact import lowest_energies
from hzlib.model.emit import model_states
from hzlib.model.network import Network
from hzlib.optim.optimizer import Optimizer
from hzlib.optim.sharding import bytes_on_devices, device_mesh, placed, replicated
from hzlib.store.models import starting_model
from hzlib.store.pool import write_pool
from hzlib.store.pool_reader import PoolReader
from hzlib.store.run import Run
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.train.loop import as_type, training_steps
from hzlib.train.processes import ProcessGroup
from hzlib.train.roles import parameter_roles
from hzlib.train.step import Stepper

DEVICES = 8
RIVALS, ESTIMATORS, SEEDS = ("kfac", "muon", "adamw"), ("vmc", "exact"), (0, 1)
MARKS = 50, 100, 200
# One padded size, so that each program is compiled once.
SITES = {"min_sites": 9, "max_sites": 16}
POOL_SIZE, HELD_OUT, HELD_OUT_SEED = 240, 96, 2001

HeldOut = Sequence[tuple[Hamiltonian, float]]


class Curve(NamedTuple):
    """One training run, at each of the marks."""

    seconds: list[float]  # of CPU time in training, without compilation
    gaps: list[np.ndarray]  # of each held-out system
    checkpoint_share: float  # of the wall time


def memory() -> None:
    """The fullest device's share of the state, against an eighth of the state on one device."""
    print(
        "| Optimiser | State on one device, MB | Fullest of 8 devices / one eighth |\n|---|---|---|"
    )
    cases = [(name, "float32") for name in (*ELEMENTWISE, "muon", "lbfgs", "kfac")]
    for name, dtype in [*cases, ("adamw", "bfloat16")]:
        network = as_type(starting_model(ModelSettings(), "random", 0), dtype)
        settings, fullest = OptimizerSettings(name=name, parameter_type=dtype), []
        for count in 1, DEVICES:
            mesh = device_mesh(jax.devices()[:count])
            optimizer = Optimizer(settings, network, parameter_roles(network), mesh)
            state = optimizer.init(placed(network, replicated(mesh)))
            fullest.append(max(bytes_on_devices(state).values()))
        ratio = fullest[1] / (fullest[0] / DEVICES)
        print(f"| {name}, {dtype} | {fullest[0] / 1e6:.2f} | {ratio:.4f} |", flush=True)


def held_out_systems(folder: Path, seed: int) -> HeldOut:
    """Systems of the pool's families from another seed, with their exact energies."""
    write_pool(folder, PoolSettings(size=HELD_OUT, **SITES), seed=seed)
    with PoolReader(folder, seed, HELD_OUT) as reader:
        return [(draw.system, float(lowest_energies(draw.system)[0])) for draw in reader.batch(0)]


def gaps_of(network: Network, held_out: HeldOut) -> np.ndarray:
    """The relative gap of the model's own tree for each system, contracted in float64."""
    systems, exact = zip(*held_out, strict=True)
    energies = [state.energy for state in model_states(jax.device_get(network), systems)]
    return (np.array(energies) - exact) / np.abs(exact)


def optimizer_for(settings: OptimizerSettings) -> Optimizer:
    network = starting_model(ModelSettings(), "random", 0)
    return Optimizer(settings, network, parameter_roles(network), device_mesh(jax.devices()[:1]))


def curve(
    optimizer: Optimizer,
    estimator: str,
    seed: int,
    pool: Path,
    held_out: HeldOut,
    marks: Sequence[int],
) -> Curve:
    """Train the default model from random weights, with checkpoints at the default interval."""
    stepper = Stepper(
        router=RouterSettings(),
        sampler=SamplerSettings(),
        estimator=estimator,
        bond_dimension=TrainSettings().bond_dimension,
        seed=seed,
        mesh=optimizer.mesh,
        probing=optimizer.settings["name"] == "kfac",
    )
    seconds, gaps, cpu, wall = [], [], 0.0, 0.0
    with tempfile.TemporaryDirectory() as folder, PoolReader(pool, seed, 1) as reader:
        run = Run(Path(folder, "state"), Path(folder, "metrics.csv"), ProcessGroup(), {}, marks[-1])
        network = starting_model(ModelSettings(), "random", seed)
        state = run.start(optimizer, lambda: network)

        def source(step: int) -> tuple:
            draws = reader.batch(step)
            return draws, run.walkers(draws, lambda _: None)

        reports = training_steps(state, stepper, optimizer, source)
        with closing(run):
            for mark in marks:
                started = time.process_time(), time.perf_counter()
                while state.step < mark:
                    run.record(report := next(reports), False)
                    state = report.state
                    if state.step % TrainSettings().checkpoint_every == 0:
                        run.save(state)
                cpu += time.process_time() - started[0]
                wall += time.perf_counter() - started[1]
                seconds.append(cpu)
                gaps.append(gaps_of(state.network, held_out))
    return Curve(seconds, gaps, run.saving_seconds / wall)


def race() -> None:
    """Each optimiser with its defaults. They were tuned on other held-out systems than these."""
    with tempfile.TemporaryDirectory() as folder:
        pool = Path(folder, "pool")
        write_pool(pool, PoolSettings(size=POOL_SIZE, **SITES), seed=0)
        held_out = held_out_systems(Path(folder, "held_out"), HELD_OUT_SEED)
        optimizers = {name: optimizer_for(OptimizerSettings(name=name)) for name in RIVALS}
        for estimator in ESTIMATORS:
            curves = {}
            for name, optimizer in optimizers.items():
                curve(optimizer, estimator, 0, pool, held_out[:1], [2])  # compiles
                curves[name] = [
                    curve(optimizer, estimator, s, pool, held_out, MARKS) for s in SEEDS
                ]
            _print_race(estimator, curves)


def _print_race(estimator: str, curves: dict[str, list[Curve]]) -> None:
    budget = min(run.seconds[-1] for runs in curves.values() for run in runs)
    heads = [*(f"{mark} steps" for mark in MARKS), f"{budget:.0f} CPU s"]
    print(f"\n{estimator}: held-out gaps in %, ± the standard error over seeds\n")
    print(f"| Optimiser | Measure | {' | '.join(heads)} |\n{'|---' * (len(heads) + 2)}|")
    for name, runs in curves.items():
        for average in np.median, np.mean:
            gaps = [average(run.gaps, axis=1) for run in runs]
            timed = [np.interp(budget, run.seconds, g) for run, g in zip(runs, gaps, strict=True)]
            cells = map(_percent, [*np.transpose(gaps), timed])
            print(f"| {name} | {average.__name__} gap | {' | '.join(cells)} |")
        seconds = np.mean([run.seconds for run in runs], axis=0)
        print(f"| {name} | CPU s | {' | '.join(f'{value:.0f}' for value in seconds)} | |")
    shares = (f"{k} {max(run.checkpoint_share for run in runs):.1%}" for k, runs in curves.items())
    print(f"\nCheckpoints' share of the time, at most: {', '.join(shares)}", flush=True)


def _percent(values: Sequence[float]) -> str:
    error = np.std(values, ddof=1) / len(values) ** 0.5
    return f"{100 * np.mean(values):.2f} ± {100 * error:.2f}"


def main(names: Sequence[str] = ()) -> None:
    parts = {"memory": memory, "race": race}
    if unknown := set(names) - set(parts):
        sys.exit(f"No part is called {unknown.pop()}. Choose from {', '.join(parts)}.")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    for name in names or parts:
        parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
