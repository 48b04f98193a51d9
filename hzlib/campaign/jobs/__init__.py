"""A module for each rule. Its `run` takes a Job, and the paths that the rule's command names."""

import dataclasses
from pathlib import Path

from hzlib.campaign.plan import Plan


@dataclasses.dataclass(frozen=True)
class Job:
    plan: Plan
    part: str = ""  # the shard or batch
    cores: int = 1
    log: Path | None = None
    is_task: bool = False  # one node of a training job
