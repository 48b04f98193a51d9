"""What Snakemake's main process does before a campaign's first job and after its last."""

import shutil
import time
from collections.abc import Set

from snakemake.logging import logger

from hzlib.campaign.plan import Plan
from hzlib.errors import HzlibError
from hzlib.store.lock import exclusive

FAILURES_SHOWN = 10


def check_input(plan: Plan, rules: Set[str]) -> None:
    """Jobs would refuse bad input too, but later, and with their old outputs deleted."""
    from hzlib.campaign.jobs import read_entries
    from hzlib.solver.following import check_along

    along = plan.campaign.finetune.along
    if "load_systems" in rules or (along and "finetune" in rules):
        check_along(read_entries(plan, plan.campaign.systems), along)
    if "pool" in rules:
        read_entries(plan, plan.campaign.pool.include)


def forget(plan: Plan, rules: Set[str]) -> None:
    """Make these rules do their work anew, where they would go on from what they kept."""
    files = plan.files
    kept = {
        "burn_in": [files.burnt_in],
        "finetune": [files.states, files.stages],
        "evaluate": [files.results],
    }
    for rule in rules & set(kept):
        for folder in kept[rule]:
            shutil.rmtree(folder, ignore_errors=True)
    if "train" not in rules:
        return
    state = files.training_state(plan.trajectory)
    with exclusive(files.job("train"), wait=False):
        if state.exists():
            aside = files.replaced / f"{state.name}-{time.strftime('%Y%m%d-%H%M%S')}"
            files.replaced.mkdir(exist_ok=True)
            state.rename(aside)
            logger.warning(f"Training starts again. The earlier run is kept in {aside}.")
        files.training_code(plan.trajectory).unlink(missing_ok=True)


def check_results(plan: Plan) -> None:
    """If systems failed, see that the next run tries them again, and say which they are."""
    from hzlib.campaign.batches import read_batch

    failures: dict[str, str] = {}
    for rule in "finetune", "evaluate":
        for part in plan.parts(rule):
            stamp = plan.stamp(rule, part)
            batch = read_batch(plan.files.batch(rule, part)) if stamp.exists() else []
            if failed := {entry["tag"]: entry["error"] for entry in batch if "error" in entry}:
                failures |= failed
                stamp.unlink()
    if failures:
        lines = [f"{tag}: {error}" for tag, error in failures.items()][:FAILURES_SHOWN]
        raise HzlibError(
            f"{len(failures)} of the systems failed. The results of the others are kept, and "
            "the next run tries only these again.\n" + "\n".join(lines)
        )
