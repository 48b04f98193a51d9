"""A tiny training run, in this process or in one of its own that can be made to die."""

import contextlib
import csv
import json
import logging
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from hzlib.campaign.jobs.train import train
from hzlib.config.pool import PoolSettings
from hzlib.config.training import TrainSettings
from hzlib.errors import HzlibError
from hzlib.optim.optimizer import Optimizer
from hzlib.store.models import load_model
from hzlib.store.pool import write_pool
from tests.optim.problem import flat
from tests.train.tiny import BOND, MODEL, ROUTER, SAMPLER
from tests.train.toy import ToyStepper

POOL = {"size": 5, "shard_size": 3, "min_sites": 3, "max_sites": 4}
TRAIN = {
    "init": "random",
    "bond_dimension": BOND,
    "steps": 20,
    "checkpoint_every": 3,
    "devices": 1,
    "optimizer": {"name": "muon"},
}
FILE_EVENTS = "open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"


_optimizers = {}


def known_optimizer(settings, shapes, roles, mesh):
    """Tracing an update takes longer than a toy run, so runs with equal settings share one."""
    key = settings, tuple(jax.tree.leaves(shapes)), mesh
    if key not in _optimizers:
        _optimizers[key] = Optimizer(settings, shapes, roles, mesh)
    return _optimizers[key]


def make_pool(folder, **changes):
    write_pool(folder, PoolSettings(**POOL | changes), seed=0)
    return folder


def train_in(folder, pool, *, real=False, burn_in=None, model=MODEL, sampler=SAMPLER, **changes):
    """The whole stage, with the toy step unless the `real` one is asked for."""
    paths = (Path(folder, name) for name in ("state", "model.eqx", "metrics.csv"))
    settings = {"model": model, "router": ROUTER, "sampler": sampler, "seed": 0}
    toy = mock.patch.multiple("hzlib.train.trainer", Stepper=ToyStepper, Optimizer=known_optimizer)
    with contextlib.nullcontext() if real else toy:
        train(Path(pool), burn_in, *paths, train=TrainSettings(**TRAIN | changes), **settings)
    return Path(folder)


def rows_of(folder):
    with (folder / "metrics.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def results(folder):
    """The model's bytes, and the metrics without their times."""
    rows = [{k: v for k, v in row.items() if "walltime" not in k} for row in rows_of(folder)]
    return (folder / "model.eqx").read_bytes(), rows


def weights(folder):
    return flat(load_model(folder / "model.eqx"))


def energies(folder):
    return np.array([float(row["energy"]) for row in rows_of(folder)])


def spawn(folder, pool, *, fate=None, environment=None, **changes):
    """`fate` is (what, when): at a path's name, or at the n-th file operation after a step."""
    job = json.dumps([str(folder), str(pool), fate, changes])
    return subprocess.Popen(
        [sys.executable, "-m", "tests.train.trainer", job],
        cwd=Path(__file__).parents[2],
        env=os.environ | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(*processes):
    """Each process's exit status and output. None outlives the call."""
    try:
        outputs = [process.communicate(timeout=400)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [(process.wait(), text) for process, text in zip(processes, outputs, strict=True)]


def strike(what):
    if what == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif what == "kill soon":
        threading.Timer(0.003, strike, ["kill"]).start()
    elif what == "terminate twice":
        os.kill(os.getpid(), signal.SIGTERM)
        os.kill(os.getpid(), signal.SIGTERM)
    else:
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


def await_fate(folder, what, when):
    seen, struck = 0, False

    def watch(event, arguments):
        nonlocal seen, struck
        if event in FILE_EVENTS and str(arguments[0]).startswith(folder) and not struck:
            # Each step ends by appending to the metrics.
            seen += bool(seen or arguments[1] == "a")
            if struck := seen == when or str(arguments[0]).endswith(f"/{when}"):
                strike(what)

    sys.addaudithook(watch)


def main():
    folder, pool, fate, changes = json.loads(sys.argv[1])
    logging.basicConfig()
    if fate:
        await_fate(folder, *fate)
    opened = set()
    sys.addaudithook(lambda event, given: event == "open" and opened.add(str(given[0])))
    try:
        train_in(folder, pool, **changes)
    except HzlibError as error:
        print(error)
        sys.exit(2)
    finally:
        print("opened:", *sorted(Path(name).name for name in opened if name.startswith(folder)))


if __name__ == "__main__":
    main()
