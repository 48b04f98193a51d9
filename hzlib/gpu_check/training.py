"""Burn-in, then training with a resume, through the jobs that the rules call."""

import csv
from typing import Any

import jax
import numpy as np

from hzlib.campaign.jobs import Job, burn_in, pool, train
from hzlib.campaign.plan import TRAINING_RULES, make_plan
from hzlib.config.campaign import Campaign
from hzlib.gpu_check import Reading, Trial, require
from hzlib.store.models import load_model, starting_model

_STEPS = 6
_SMALL: dict[str, Any] = {
    "model": {"width": 8, "layers": 1},
    "router": {"routes": 2, "beam": 2},
    "sampler": {"walkers": 16, "replicas": 2, "steps": 2},
}


def run(trial: Trial) -> dict[str, Reading]:
    rows, step = trained(trial, "vmc")
    energies, errors = (
        np.array([float(row[k]) for row in rows]) for k in ("energy", "energy_error")
    )
    return {
        "the energy after burn-in": Reading(energies[0], errors[0]),
        "the energy of each step": Reading(energies, errors),
        "the moves' acceptance": Reading([float(row["acceptance"]) for row in rows], tolerance=0.1),
        "the weights' change": Reading(np.linalg.norm(step), tolerance=0.05),
    }


def trained(trial: Trial, estimator: str) -> tuple[list[dict[str, str]], np.ndarray]:
    """The rows of metrics.csv, and the change of the weights. Only the reference runs unbroken."""
    outdir = trial.folder / str(trial.is_reference)
    manifest, model = outdir / "pool" / "manifest.json", outdir / "train" / "model.eqx"
    sites, bond = (16, 8) if trial.large else (4, 2)
    # Systems with no symmetry, since rounding chooses among degenerate states.
    settings = {
        "pool": {"size": 2, "families": ["general"], "min_sites": sites, "max_sites": sites}
    }
    settings |= {} if trial.large else _SMALL
    for steps in [_STEPS] if trial.is_reference else [_STEPS // 2, _STEPS]:
        course = {"init": "random", "steps": steps, "estimator": estimator, "bond_dimension": bond}
        campaign = Campaign.model_validate(settings | {"outdir": str(outdir), "train": course})
        code = dict.fromkeys(TRAINING_RULES, "")
        job = Job(make_plan(campaign).model_copy(update={"code": code}), "0")
        if not manifest.exists():
            pool.run(job, manifest)
            if job.plan.parts("burn_in"):
                burn_in.run(job, job.plan.files.batch("burn_in", "0"))
        train.run(job, model)
    with job.plan.files.metrics.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    require([row["skipped"] for row in rows] == ["0"] * _STEPS, "steps were skipped or repeated")
    first, last = starting_model(campaign.model, "random", 0), load_model(model)
    changes = jax.tree.map(lambda old, new: np.ravel(new - old), first, last)
    return rows, np.concatenate(jax.tree.leaves(changes))
