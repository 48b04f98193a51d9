"""The Snakefile's view of a campaign, so that its rules hold no logic. Never imports JAX."""

import contextlib
import functools
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from hzlib.campaign import slurm, submission, supervision
from hzlib.campaign.plan import (
    CODE,
    TRAINING_RULES,
    Plan,
    code_of_training_run,
    load_plan,
    make_plan,
    present_code,
)
from hzlib.config.reading import read_campaign
from hzlib.errors import HzlibError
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


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Snakemake prints its own kind of error without a traceback."""
    try:
        yield
    except (HzlibError, OSError) as error:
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
        if self._workflow.remote_exec:
            return load_plan(submission.outdir_of_this_job())
        given = self._workflow.overwrite_configfiles
        sources = sorted(map(Path, self._workflow.configfiles), key=lambda file: file in given)
        campaign = read_campaign(root / "config" / "config.yaml", config, sources)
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
        rule = self._rule_of(stage)
        earlier = [path for need in NEEDS.get(rule, ()) for path in self.up_to(need)]
        own = [path for part in self._parts(rule) for path in self.outputs(rule, part)]
        return list(dict.fromkeys(earlier + own))

    def params(self, rule: str) -> dict[str, Callable[..., str]]:
        command = [
            submission.PYTHON,
            "-P",
            "-m",
            "hzlib.campaign",
            str(self.files.outdir.absolute()),
        ]
        return {
            "settings": lambda wildcards: self.plan.key(rule, wildcards.get("part", "")),
            "code": lambda wildcards: self.plan.code[rule],
            # Snakemake does not rerun for a change in a param that is derived from `threads`.
            "hzlib": lambda wildcards, threads: f"exec {shlex.join(command)}",
        }

    def threads(self, rule: str) -> Callable[[Any], int]:
        """On one machine, the jobs of a rule share its cores. Slurm's jobs have their own."""

        def count(wildcards: Any) -> int:
            if self._workflow.remote_exec:
                return slurm.job_size(self.plan.campaign.cluster, rule).cpus
            share = max(1, self._workflow.cores // len(self.plan.parts(rule)))
            return share if rule in slurm.GPU_RULES else 1

        return count

    def resources(self, rule: str) -> dict[str, Any]:
        return slurm.resources(self.plan.campaign.cluster, rule)

    def _rule_of(self, stage: str) -> str:
        if stage in ("train", "initial_model"):
            return "train" if self.trains else "initial_model"
        return stage

    def _parts(self, rule: str) -> list[str]:
        if rule in TRAINING_RULES and not self.trains:
            return []
        return [] if rule == "burn_in" and not self.plan.burns_in else self.plan.parts(rule)

    # Before the DAG is built

    def _prepare_dag(self, prepare: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        workflow, asked = self._workflow, self._workflow.dag_settings
        if not workflow.remote_exec:
            self._translate(asked)
            with _plain_errors():
                self._choose_code()
                if workflow.execution_settings and workflow.execution_settings.no_hooks:
                    raise HzlibError("Jobs get their settings from a hook. Leave out --no-hooks.")
        if workflow.executor_plugin and workflow.non_local_exec:
            with _plain_errors():
                submission.prepare(workflow, self.files.outdir)
        prepare(*args, **kwargs)

    def _translate(self, asked: Any) -> None:
        """Let every stage be named, even one that has wildcards or that the campaign skips."""
        targets = set(map(self._rule_of, asked.targets))
        if not targets and self._workflow.default_target is None:
            targets = {"all"}  # a Snakefile that includes ours does not inherit its default
        asked.forcerun = self._used(asked.forcerun)
        asked.omit_from = self._used(asked.omit_from)
        # Without a name, these two would mean the whole campaign.
        asked.until = self._used(asked.until) or frozenset(["nothing"] if asked.until else ())
        forced = {*asked.forcerun, *(targets if asked.forcetargets else ())}
        self._forced = set(CODE) if asked.forceall else forced
        for stage in targets & set(CODE):
            paths = self.products(stage) if asked.forcetargets else self.up_to(stage)
            targets = targets - {stage} | (set(map(str, paths)) or {"nothing"})
        asked.targets = frozenset(targets)

    def _used(self, names: Iterable[str]) -> frozenset[str]:
        rules = map(self._rule_of, names)
        return frozenset(rule for rule in rules if rule not in CODE or self._parts(rule))

    def _choose_code(self) -> None:
        """Unless `train` is forced, a training run counts as made by the code it began with."""
        code = present_code()
        keeps = self.trains and "train" not in self._forced
        kept = code_of_training_run(self.plan) if keeps else {}
        if changed := [rule for rule in kept if kept[rule] != code[rule]]:
            logger.warning(
                f"The code of {', '.join(changed)} has changed since this training run began. The "
                "run is kept; to train again from the start, add `--forcerun train`."
            )
        self.plan = self.plan.model_copy(update={"code": code | kept})

    # The hooks

    def start(self) -> None:
        """Check the input, take the folder, and hand the settings to the jobs."""
        workflow, plan = self._workflow, self.plan
        if workflow.touch:
            return
        rules = {job.rule.name for job in workflow.dag.needrun_jobs()}
        with _plain_errors():
            supervision.check_input(plan, rules)
            self._running.enter_context(exclusive(self.files.outdir, wait=False))
            if workflow.non_local_exec:
                plan = plan.model_copy(update={"nodes": plan.campaign.cluster.nodes})
                self._running.enter_context(submission.submitting(plan, rules))
            supervision.forget(plan, self._forced & rules)
            plan.save()

    def succeeded(self) -> None:
        if not self._workflow.touch:
            with self._running, _plain_errors():
                supervision.check_results(self.plan)

    def failed(self) -> None:
        self._running.close()
