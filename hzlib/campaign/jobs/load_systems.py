"""Read the systems to solve."""

import logging
from pathlib import Path

from hzlib.campaign.jobs import Job
from hzlib.store.systems import save_systems
from hzlib.systems.load import load_systems

log = logging.getLogger(__name__)


def run(job: Job, output: Path) -> None:
    campaign = job.plan.campaign
    systems = load_systems(campaign.systems, campaign.read_options()) if campaign.systems else []
    for system in systems:
        for warning in system.warnings:
            log.warning("%s: %s", system.tag, warning)
    save_systems(output, systems)
    log.info("Read %d systems%s", len(systems), "" if systems else ": the report will be empty")
