"""The outputs of a training of no steps."""

from pathlib import Path

from hzlib.campaign.jobs import Job
from hzlib.store.metrics import write_metrics
from hzlib.store.models import save_model, starting_model


def run(job: Job, output: Path) -> None:
    campaign = job.plan.campaign
    save_model(starting_model(campaign.model, campaign.train.init, campaign.seed), output)
    write_metrics(job.plan.files.metrics)
