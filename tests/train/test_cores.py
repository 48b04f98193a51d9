"""No count of host devices may hang, however few the cores."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.train.trainer import energies, make_pool

PROGRAM = """
import os, sys
folder, pool, cores, devices = sys.argv[1:]
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])

from pathlib import Path
from hzlib.campaign.jobs.train import train
from hzlib.config.training import ModelSettings, RouterSettings, SamplerSettings, TrainSettings

train(
    Path(pool), None, *(Path(folder, name) for name in ("state", "model.eqx", "metrics.csv")),
    seed=0, model=ModelSettings(), router=RouterSettings(), sampler=SamplerSettings(),
    train=TrainSettings(steps=2, devices=int(devices)),
)
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cores cannot be pinned here")
@pytest.mark.parametrize("devices", [1, 2, 4])
def test_the_default_model_trains_on_one_core_and_on_two(tmp_path, devices):
    # From 9 spins on there are batches of eigenproblems, which wait for XLA's own threads.
    pool = make_pool(tmp_path / "pool", size=2, min_sites=12, max_sites=14)
    # The size of that pool of threads must be the trainer's own choice, not this process's.
    environment = {name: value for name, value in os.environ.items() if "NPROC" not in name}
    for cores in "12":
        subprocess.run(
            [sys.executable, "-c", PROGRAM, tmp_path / cores, pool, cores, str(devices)],
            cwd=Path(__file__).parents[2],
            env=environment | {"JAX_PLATFORMS": "cpu"},
            check=True,
            timeout=900,
        )
    assert np.isfinite(energies(tmp_path / "1")).sum() == 2
    np.testing.assert_allclose(energies(tmp_path / "1"), energies(tmp_path / "2"), rtol=1e-2)
