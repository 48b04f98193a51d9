"""What a campaign keeps beside the outputs that its rules declare."""

from pathlib import Path


class Files:
    """The paths under `outdir`."""

    def __init__(self, outdir: Path) -> None:
        self.outdir = outdir
        self.plan = outdir / "campaign.json"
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

    def training_code(self, trajectory: str) -> Path:
        return self.training_state(trajectory).with_suffix(".json")

    def job(self, name: str) -> Path:
        """A folder for the job's lock. Jobs that write the same file share one."""
        return self.outdir / ".jobs" / name.replace("initial_model", "train")


def job_name(rule: str, part: str) -> str:
    """A rule's jobs are told apart by `part`: a shard or a batch."""
    return f"{rule}-{part}" if part else rule
