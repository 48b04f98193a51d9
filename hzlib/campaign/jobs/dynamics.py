"""The dynamical structure factor of each system."""

from pathlib import Path

from hzlib.campaign.experiments import run_experiment
from hzlib.campaign.jobs import Job
from hzlib.experiments.dynamics import dynamics


def run(job: Job, systems: Path, output: Path) -> None:
    run_experiment(job, dynamics, systems, output)
