"""Compilations during training, and the default campaign from an empty compilation cache."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import jax
import pandas as pd
import psutil

from hzlib.campaign.jobs.train import train
from hzlib.config.pool import PoolSettings
from hzlib.config.training import ModelSettings, RouterSettings, SamplerSettings, TrainSettings
from hzlib.devices import configure
from hzlib.model.bonds import padded_size
from hzlib.store.pool import write_pool
from hzlib.train.step import Stepper

ROOT = Path(__file__).parents[1]
STEPS = 60


def count_compilations(folder: Path, job: str) -> Counter[str]:
    """Train in this process, and count programs by whether the step's padded size was new."""
    counts: Counter[str] = Counter()
    seen, phase, step = set(), ["first"], Stepper.__call__

    def watched(stepper, network, draws, *rest):
        sizes = {padded_size(draw.system.n_sites) for draw in draws}
        phase[0] = "later" if sizes <= seen else "first"
        seen.update(sizes)
        return step(stepper, network, draws, *rest)

    def on_duration(event: str, seconds: float, **_: object) -> None:
        if event.endswith("backend_compile_duration"):
            counts.update({phase[0]: 1, "milliseconds": round(1000 * seconds)})

    jax.monitoring.register_event_duration_secs_listener(on_duration)
    jax.monitoring.register_event_listener(lambda event, **_: counts.update([Path(event).name]))
    with mock.patch.object(Stepper, "__call__", watched):
        train(
            folder / "pool",
            None,
            *(folder / job / name for name in ("state", "model.eqx", "metrics.csv")),
            seed=0,
            model=ModelSettings(),
            router=RouterSettings(),
            sampler=SamplerSettings(),
            train=TrainSettings(init="random", steps=STEPS, checkpoint_every=20),
        )
    return counts


def compilations(folder: Path) -> None:
    write_pool(folder / "pool", PoolSettings(size=24, min_sites=5, max_sites=16), seed=0)
    # The jobs inherit these settings, which JAX reads when it is imported.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "cache")
    configure()
    for job in ("first job", "second job"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            counts = process.submit(count_compilations, folder, job).result()
        print(
            f"{job}, {STEPS} steps: {counts['first']} programs for new padded sizes, "
            f"{counts['later']} later (target 0); {counts['cache_hits']} came from the cache; "
            f"{counts['milliseconds'] / 1000:.1f} s in the compiler"
        )


def default_campaign(folder: Path, init: str) -> None:
    (folder / "init.yaml").write_text(f"train: {{init: {init}}}")
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "empty cache")}
    command = [sys.executable, "-m", "snakemake", "--configfile", str(folder / "init.yaml")]
    command += ["--quiet", "--config", f"outdir={folder}/results"]
    start, peak = time.monotonic(), 0
    snakemake = psutil.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.DEVNULL)
    while snakemake.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [snakemake, *snakemake.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family))
        time.sleep(0.5)
    if snakemake.returncode:
        sys.exit("The default campaign failed: run `make run` to see why.")
    seconds = time.monotonic() - start
    summary = pd.read_csv(folder / "results/report/summary.csv")
    summary["model_gap"] = 1 - summary.model_energy / summary.reference_energy
    shown = ["tag", "energy", "relative_gap", "model_gap", "mc_energy", "mc_error", "seconds"]
    print(summary[shown].to_string(index=False))
    print(
        f"default campaign from {init} weights: {seconds:.0f} s (target 300), "
        f"{peak / 1e9:.2f} GB (target 4), "
        f"median in-sample gap of model_energy {summary.model_gap.median():.1%} (target 10%)"
    )


def main() -> None:
    campaigns = (partial(default_campaign, init=init) for init in ("pretrained", "random"))
    for measure in (compilations, *campaigns):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))


if __name__ == "__main__":
    main()
