"""A module for each rule. Its `run` takes a Job, and the paths that the rule's command names."""

import dataclasses
from pathlib import Path

from hzlib.campaign.files import family_in
from hzlib.campaign.plan import Plan


@dataclasses.dataclass(frozen=True)
class Job:
    plan: Plan
    part: str = ""  # the shard, batch or family
    cores: int = 1
    log: Path | None = None
    is_task: bool = False  # one node of a training job

    @property
    def family(self) -> str:
        return family_in(self.part)
