"""Find a family's branches and their starts, unless they were found before."""

import logging
from pathlib import Path

from hzlib import devices
from hzlib.campaign.families import points_of
from hzlib.campaign.jobs import Job
from hzlib.campaign.resources import gpu_count
from hzlib.family.budget import Machine
from hzlib.family.layout import Unsuited
from hzlib.family.starts import start_of
from hzlib.store.families import START, save_family
from hzlib.store.records import read_record, write_record

log = logging.getLogger(__name__)


def run(job: Job, output: Path) -> None:
    plan, campaign, tag = job.plan, job.plan.campaign, job.family
    family = plan.families[tag]
    note = plan.files.results_of("burn_in") / f"{family.key}.json"
    file = note.with_suffix(".eqx")
    if not (note.exists() and file.exists()):
        points = dict(points_of(campaign, family.entry))[tag]
        points = [point.in_sector(campaign.finetune.sz) for point in points]
        start = start_of(tag, points, campaign.train.family, _machine(job), campaign.seed)
        if isinstance(start, Unsuited):
            log.warning("%s", start)
            write_record(output, *START, {"unsuited": start.reason})
            return
        save_family(start.model, file)
        write_record(note, *START, {"samples": start.samples, "steps": start.steps})
    write_record(output, *START, read_record(note, *START) | {"file": file.name})


def _machine(job: Job) -> Machine:
    """What the training will have."""
    campaign = job.plan.campaign
    if job.plan.on_slurm:
        gpus = gpu_count(campaign.cluster, "train")
        count, on_gpu = job.plan.nodes * (gpus or campaign.cluster.train.cpus), gpus > 0
    else:
        found = devices.local_devices(job.cores)
        count, on_gpu = len(found), found[0].platform != "cpu"
    return Machine(campaign.train.devices or count, on_gpu)
