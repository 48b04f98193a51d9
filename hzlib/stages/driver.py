"""The Snakefile's view of a campaign, so that its rules hold no logic. Never imports JAX."""

import contextlib
import functools
import os
import shlex
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from hzlib.config.reading import read_campaign
from hzlib.errors import HzlibError
from hzlib.stages import runtime, slurm
from hzlib.stages.plan import (
    CODE,
    TRAINING_RULES,
    Plan,
    code_of_training_run,
    load_plan,
    make_plan,
    present_code,
)
from hzlib.store.lock import exclusive

# The stages whose results each stage needs.
NEEDS = {
    "pool": ("pool_shard",),
    "burn_in": ("pool",),
    "train": ("pool", "burn_in"),
    "finetune": ("load_systems", "train"),
    "evaluate": ("finetune",),
    "report": ("evaluate",),
}
FAILURES_SHOWN = 10


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Snakemake prints its own kind of error without a traceback."""
    try:
        yield
    except HzlibError as error:
        raise WorkflowError(str(error)) from None


class Driver:
    """`root` holds the Snakefile and config/config.yaml; `config` is what the user overrides."""

    def __init__(self, workflow: Any, config: Mapping[str, Any], root: Path) -> None:
        self._workflow = workflow
        self._forced: set[str] = set()
        self._running = contextlib.ExitStack()
        with _plain_errors():
            self.plan = self._plan(config, root)
        self.files = self.plan.files
        self.trains = self.plan.campaign.train.steps > 0
        # The command line's targets are known only after the Snakefile has been read.
        workflow._prepare_dag = functools.partial(self._prepare_dag, workflow._prepare_dag)

    def _plan(self, config: Mapping[str, Any], root: Path) -> Plan:
        defaults = root / "config" / "config.yaml"
        if self._workflow.remote_exec:
            # The config may have been edited while this job was waiting in the queue.
            return load_plan(_outdir(config.get("outdir") or read_campaign(defaults).outdir))
        sources = [Path(file) for file in self._workflow.configfiles]
        campaign = read_campaign(defaults, config, sources)
        campaign = campaign.model_copy(update={"outdir": str(_outdir(campaign.outdir))})
        return make_plan(campaign, [*(file.absolute().parent for file in sources), root])

    # What the rules are made of

    def outputs(self, rule: str, part: str = "") -> list[Path]:
        """The declared outputs of one job."""
        files = self.files
        if rule == "pool_shard":
            return [files.shard(part)]  # the rule `pool` checks whose they are
        products = {
            "load_systems": [files.systems],
            "pool": [files.manifest],
            "train": [files.model],
            "initial_model": [files.model],
            "report": files.reports,
        }
        return [*products.get(rule, [files.batch(rule, part)]), self.plan.stamp(rule, part)]

    def products(self, rule: str) -> list[Path]:
        """The main output of each job of a rule that the campaign uses."""
        return [self.outputs(rule, part)[0] for part in self._parts(rule)]

    def up_to(self, stage: str) -> list[Path]:
        """All the outputs of a stage and of those before it.

        Snakemake would not miss an intermediate file: a killed training would go unnoticed.
        """
        rule = "initial_model" if stage == "train" and not self.trains else stage
        parts = self._parts(rule)
        earlier = [path for need in NEEDS.get(rule, ()) for path in self.up_to(need)]
        own = [path for part in parts for path in self.outputs(rule, part)]
        return list(dict.fromkeys(earlier + own))

    def params(self, rule: str) -> dict[str, Callable[..., str]]:
        command = [sys.executable, "-P", "-m", "hzlib.stages", str(self.files.outdir.absolute())]
        return {
            "settings": lambda wildcards: self.plan.key(rule, wildcards.get("part", "")),
            "code": lambda wildcards: self.plan.code[rule],
            # Snakemake does not rerun for a change in a param that is derived from `threads`.
            "hzlib": lambda wildcards, threads: f"exec {shlex.join(command)}",
        }

    def threads(self, rule: str) -> Callable[[Any], int]:
        """On one machine, the jobs of a rule share its cores. Slurm's jobs have their own."""

        def count(wildcards: Any) -> int:
            cores = self._workflow.cores
            if self._workflow.remote_exec:
                return cores
            return max(1, cores // len(self.plan.parts(rule))) if rule in slurm.GPU_RULES else 1

        return count

    def resources(self, rule: str) -> dict[str, Any]:
        return slurm.resources(self.plan.campaign.cluster, rule)

    def _parts(self, rule: str) -> list[str]:
        unused = rule in TRAINING_RULES and not self.trains
        return (
            []
            if unused or (rule == "burn_in" and not self.plan.burns_in)
            else self.plan.parts(rule)
        )

    # Before the DAG is built

    def _prepare_dag(self, prepare: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        if not self._workflow.remote_exec:
            asked = self._workflow.dag_settings
            forced = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
            self._forced = set(CODE) if asked.forceall else forced
            with _plain_errors():
                self._choose_code()
            asked.targets = self._targets(asked)
        prepare(*args, **kwargs)

    def _targets(self, asked: Any) -> frozenset[str]:
        """Stages named as targets become their files: Snakemake refuses rules with wildcards."""
        targets = set(asked.targets)
        for stage in targets & set(CODE):
            paths = self.products(stage) if asked.forcetargets else self.up_to(stage)
            # No target at all would mean the whole campaign.
            targets = targets - {stage} | set(map(str, paths or ["nothing"]))
        return frozenset(targets)

    def _choose_code(self) -> None:
        """Unless `train` is forced, a training run counts as made by the code it began with."""
        code = present_code()
        kept = (
            code_of_training_run(self.plan) if self.trains and "train" not in self._forced else {}
        )
        if changed := [rule for rule in kept if kept[rule] != code[rule]]:
            logger.warning(
                f"The code of {', '.join(changed)} has changed since this training run began. The "
                "run is kept; to train again from the start, add `--forcerun train`."
            )
        self.plan = self.plan.model_copy(update={"code": code | kept})
        if self._workflow.execution_settings and self._workflow.execution_settings.no_hooks:
            raise HzlibError("The jobs get their settings from a hook. Leave out --no-hooks.")

    # The hooks

    def start(self) -> None:
        """Check the input, and hand the settings to the jobs."""
        from hzlib.stages.jobs import read_entries

        if self._workflow.touch:
            return
        rules = {job.rule.name for job in self._workflow.dag.needrun_jobs()}
        campaign = self.plan.campaign
        with _plain_errors():
            self._running.enter_context(exclusive(self.files.outdir, wait=False))
            # A job would find this too, but by then its old outputs would have been deleted.
            if "load_systems" in rules:
                read_entries(self.plan, campaign.systems)
            if "pool" in rules:
                read_entries(self.plan, campaign.pool.include)
            if self._workflow.non_local_exec and rules & set(slurm.GPU_RULES):
                self._check_installation()
                self._running.enter_context(self._relaying_notices())
            self._forget(self._forced & rules)
            self.plan.save()

    def succeeded(self) -> None:
        """If systems failed, say which, see that the next run tries them again, and fail."""
        from hzlib.stages.batches import read_batch

        if self._workflow.touch:
            return
        failures = {}
        with self._running, _plain_errors():
            for rule in "finetune", "evaluate":
                for part in filter(lambda p: self.plan.stamp(rule, p).exists(), self._parts(rule)):  # noqa: B023
                    batch = read_batch(self.files.batch(rule, part))
                    if failed := {one["tag"]: one["error"] for one in batch if "error" in one}:
                        failures |= failed
                        self.plan.stamp(rule, part).unlink()
        if failures:
            lines = [f"{tag}: {error}" for tag, error in failures.items()][:FAILURES_SHOWN]
            raise WorkflowError(
                f"{len(failures)} of the systems failed. The results of the others are kept, and "
                "the next run tries only these again.\n" + "\n".join(lines)
            )

    def failed(self) -> None:
        self._running.close()

    def _forget(self, rules: set[str]) -> None:
        """Make forced rules do their work anew, where they would go on from what they kept."""
        files = self.files
        kept = {
            "burn_in": [files.burnt_in],
            "finetune": [files.states, files.stages],
            "evaluate": [files.results],
        }
        for rule in rules & set(kept):
            for folder in kept[rule]:
                shutil.rmtree(folder, ignore_errors=True)
        state = files.training_state(self.plan.trajectory)
        if "train" in rules and state.exists():
            with exclusive(files.job("train"), wait=False):
                aside = state.with_name(f"{state.name}-until-{time.strftime('%Y%m%d-%H%M%S')}")
                state.rename(aside)
                logger.warning(f"Training starts again. The earlier run is kept in {aside}.")
        if "train" in rules:
            files.training_code(self.plan.trajectory).unlink(missing_ok=True)

    def _check_installation(self) -> None:
        cluster = self.plan.campaign.cluster
        if cluster.gpus and (problem := runtime.installation_problem()):
            message = (
                f"Jobs will ask for a GPU that they cannot use: {problem}. "
                "For a CPU-only cluster, set `cluster.gpus: 0`."
            )
            if cluster.unusable_gpu == "stop":
                raise HzlibError(message)
            logger.warning(f"WARNING: {message}")

    @contextlib.contextmanager
    def _relaying_notices(self) -> Iterator[None]:
        """Print what jobs on other nodes want the user to know, as they go."""
        ended = threading.Event()

        def relay() -> None:
            last = False
            while not last:
                last = ended.wait(5)
                for notice in sorted(self.files.notices.glob("*.txt")):
                    logger.warning(f"WARNING: {notice.read_text(encoding='utf-8')}")
                    notice.unlink()

        shutil.rmtree(self.files.notices, ignore_errors=True)
        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        yield
        ended.set()
        thread.join()


def _outdir(written: object) -> Path:
    return Path(os.path.normpath(Path(str(written)).expanduser()))
