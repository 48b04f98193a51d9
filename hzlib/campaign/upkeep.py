"""What is done to a campaign's folder before its first job and after its last."""

import json
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from hzlib.campaign.files import Files, job_name
from hzlib.campaign.plan import TRAINING_RULES, Plan
from hzlib.config.experiments import EXPERIMENTS
from hzlib.errors import HzlibError
from hzlib.store.digests import digest
from hzlib.store.lock import exclusive

_FAILURES_SHOWN = 10
Stages = Mapping[str, Sequence[Any]]  # each stage's outputs


def judge_of_outputs(plan: Plan, stages: Stages) -> Callable[[Path, bool], bool]:
    """Tells whether an output can stand, given whether Snakemake has a record of it."""
    ours = {Path(path) for path in (*plan.files.reports, *sum(map(list, stages.values()), []))}
    stamped = set(_stamped(plan, stages))

    def is_current(output: Path, recorded: bool) -> bool:
        if output not in ours or not plan.files.plan.exists():
            return True
        return output.exists() and (recorded or output in stamped) and not _failures(output)

    return is_current


def _stamped(plan: Plan, stages: Stages) -> Iterator[Path]:
    """In a folder of format 1, a stamp stands for the record. Its training must not be redone."""
    for rule in TRAINING_RULES:
        parts = plan.parts(rule)
        for part, output in zip(parts, stages[rule], strict=False):
            key = digest(plan.keys[rule], plan.shards[part] if rule == "pool_shard" else len(parts))
            if (plan.files.job(job_name(rule, part)) / f"{key}.done").exists():
                yield Path(output)


def forget_stamps(files: Files, jobs: Set[tuple[str, str]]) -> None:
    for job in jobs:
        for stamp in files.job(job_name(*job)).glob("*.done"):
            stamp.unlink()


def check_input(plan: Plan, rules: Set[str]) -> None:
    """Jobs would refuse bad input too, but later, and with their old outputs deleted."""
    from hzlib.store.experiments import ExperimentFolder
    from hzlib.systems.lines import check_along
    from hzlib.systems.load import load_systems

    files, along = plan.files, plan.campaign.finetune.along
    if not files.plan.exists() and (taken := next(filter(Path.exists, files.reports), None)):
        raise HzlibError(
            f"`outdir`: no campaign wrote {taken}, and it would be replaced. "
            "Move it, or choose another `outdir`."
        )
    campaign, options = plan.campaign, plan.campaign.read_options()
    if campaign.systems and ("load_systems" in rules or (along and "finetune" in rules)):
        check_along(load_systems(campaign.systems, options), along)
    for folder in (ExperimentFolder(files.outdir, name) for name in EXPERIMENTS if name in rules):
        if not files.job(folder.path.name).exists() and (
            folder.table.exists() or folder.results.exists()
        ):
            raise HzlibError(
                f"`outdir`: no campaign wrote {folder.path}, which would be replaced. Move it."
            )
    if campaign.pool.include and "pool" in rules:
        load_systems(campaign.pool.include, options)


def set_aside(plan: Plan, rules: Set[str]) -> Iterator[str]:
    """Make these rules start anew, where they would go on from what they kept. Says what moved."""
    files, now = plan.files, time.strftime("%Y%m%d-%H%M%S")
    if "burn_in" in rules:
        shutil.rmtree(files.burnt_in, ignore_errors=True)
    for rule in sorted(rules):
        runs = [files.training_state(plan.trajectory), *map(files.family_runs, plan.families)]
        kept = {"train": runs, "finetune": [files.states, files.stages]}
        for folder in filter(Path.exists, kept.get(rule, [files.results_of(rule)])):
            aside = files.outdir / rule / "replaced" / f"{folder.name}-{now}"
            with exclusive(files.job(rule), wait=False):
                aside.parent.mkdir(exist_ok=True)
                folder.rename(aside)
            yield f"{rule} starts again. The earlier run is kept in {aside}, until `hzlib clean`."
    if "train" in rules:
        files.training_code(plan.trajectory).unlink(missing_ok=True)


def clean(outdir: Path) -> dict[Path, int]:
    """Delete what `--forcerun` has set aside. Returns the bytes that each folder held."""
    if not Files(outdir).plan.exists():
        raise HzlibError(f"{outdir} is no campaign's folder. Give an `outdir`, such as results.")
    freed = {}
    with exclusive(outdir, wait=False):
        for folder in sorted(outdir.glob("*/replaced/*-????????-??????")):
            freed[folder] = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            shutil.rmtree(folder)
    return freed


def check_results(outdir: Path, stages: Stages) -> None:
    """If systems failed, say which they are."""
    failures: dict[str, str] = {}
    for outputs in stages.values():
        for output in outputs:
            failures |= _failures(Path(output))
    if failures:
        lines = [f"{tag}: {error}" for tag, error in failures.items()][:_FAILURES_SHOWN]
        raise HzlibError(
            f"{len(failures)} of the systems failed. The results of the others are kept in "
            f"{outdir}, and the next run tries only these again.\n" + "\n".join(lines)
        )


def _failures(output: Path) -> dict[str, str]:
    """The error of each system that a batch lists as failed, by its tag."""
    if output.match("batch-*.json"):
        with suppress(FileNotFoundError, ValueError):
            entries = json.loads(output.read_bytes()).get("systems", [])
            return {entry["tag"]: entry["error"] for entry in entries if "error" in entry}
    return {}
