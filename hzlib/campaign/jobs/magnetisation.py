"""The magnetisation curve of each system."""

from pathlib import Path

from hzlib.campaign.experiments import run_experiment
from hzlib.campaign.jobs import Job
from hzlib.experiments.magnetisation import magnetisation


def run(job: Job, systems: Path, output: Path) -> None:
    run_experiment(job, magnetisation, systems, output)
