"""The thermodynamics of each system."""

from pathlib import Path

from hzlib.campaign.experiments import run_experiment
from hzlib.campaign.jobs import Job
from hzlib.experiments.data import read_data
from hzlib.experiments.thermal import thermal


def run(job: Job, systems: Path, output: Path) -> None:
    data = job.plan.campaign.thermal.data
    run_experiment(job, thermal, systems, output, data=read_data(Path(data)) if data else None)
