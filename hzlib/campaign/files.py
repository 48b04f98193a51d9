"""Where a campaign keeps what."""

from pathlib import Path

from hzlib.store.manifest import MANIFEST, shard_file


class Files:
    """The paths under `outdir`. A rule's jobs are told apart by `part`: a shard or a batch."""

    def __init__(self, outdir: Path) -> None:
        self.outdir = outdir
        self.plan = outdir / "campaign.json"
        self.systems = outdir / "systems.h5"
        self.pool = outdir / "pool"
        self.manifest = self.pool / MANIFEST
        self.burn_in = outdir / "burn_in"
        self.model = outdir / "train" / "model.eqx"
        self.metrics = outdir / "train" / "metrics.csv"
        self.history = outdir / "train" / "history.log"
        self.replaced = outdir / "train" / "replaced"
        self.states = outdir / "finetune" / "states"
        self.stages = outdir / "finetune" / "stages"
        self.results = outdir / "evaluate" / "results"
        self.report = outdir / "report"
        self.reports = [self.report / name for name in ("summary.csv", "results.h5", "index.html")]
        self.burnt_in = outdir / ".jobs" / "burnt_in"
        self.notices = outdir / ".jobs" / "notices"

    def shard(self, part: str) -> Path:
        return self.pool / shard_file(part)

    def batch(self, rule: str, part: str) -> Path:
        return self.outdir / rule / f"batch-{part}.json"

    def training_state(self, trajectory: str) -> Path:
        """Not an output of any rule, since Snakemake deletes those of a job that fails."""
        return self.outdir / "train" / "state" / trajectory

    def training_code(self, trajectory: str) -> Path:
        return self.training_state(trajectory).with_suffix(".json")

    def log(self, rule: str, part: str = "") -> Path:
        return self.outdir / "logs" / f"{job_name(rule, part)}.log"

    def job(self, rule: str, part: str = "") -> Path:
        """A folder for the job's lock and stamp. Jobs that write the same file share one."""
        return self.outdir / ".jobs" / job_name(rule.replace("initial_model", "train"), part)


def job_name(rule: str, part: str) -> str:
    return f"{rule}-{part}" if part else rule
