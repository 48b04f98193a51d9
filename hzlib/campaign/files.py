"""What a campaign keeps beside the outputs that its rules declare."""

import re
from pathlib import Path

from hzlib.store.records import CAMPAIGN


class Files:
    """The paths under `outdir`."""

    def __init__(self, outdir: Path) -> None:
        self.outdir = outdir
        self.plan = outdir / CAMPAIGN
        self.systems = outdir / "systems.h5"
        self.pool = outdir / "pool"
        self.burn_in = outdir / "burn_in"
        self.metrics = outdir / "train" / "metrics.csv"
        self.history = outdir / "train" / "history.log"
        self.states = outdir / "finetune" / "states"
        self.stages = outdir / "finetune" / "stages"
        self.reports = [
            outdir / "report" / name for name in ("summary.csv", "results.h5", "index.html")
        ]
        self.burnt_in = outdir / ".jobs" / "burnt_in"
        self.notices = outdir / ".jobs" / "notices"

    def batch(self, rule: str, part: str) -> Path:
        return self.outdir / rule / f"batch-{part}.json"

    def results_of(self, rule: str) -> Path:
        return self.outdir / rule / "results"

    def training_state(self, trajectory: str) -> Path:
        return self.outdir / "train" / "state" / trajectory

    def family_model(self, tag: str) -> Path:
        return self.outdir / "train" / "families" / tag / "model.eqx"

    def family_runs(self, tag: str) -> Path:
        return self.training_state(f"family-{tag}")

    def training_code(self, trajectory: str) -> Path:
        return self.training_state(trajectory).with_suffix(".json")

    def job(self, name: str) -> Path:
        """A folder for the job's lock. Jobs that write the same file share one."""
        return self.outdir / ".jobs" / name.replace("initial_model", "train")


def job_name(rule: str, part: str) -> str:
    """A rule's jobs are told apart by `part`: a shard, a batch or a family."""
    return f"{rule}-{part.strip('/').replace('/', '-')}" if part else rule


def family_in(part: str) -> str:
    """The tag in burn_in's `family-<tag>` or in train's `families/<tag>/`; else nothing."""
    found = re.fullmatch(r"family-(.+)|families/(.+)/", part)
    return found[1] or found[2] if found else ""


def job_module(rule: str, part: str) -> str:
    return f"hzlib.campaign.jobs.{rule}{'_family' if family_in(part) else ''}"
