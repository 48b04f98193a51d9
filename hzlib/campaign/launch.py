"""What the Snakefile calls: the plan, what each rule asks for, and the hooks. Imports no JAX."""

import contextlib
import logging
import os
import shlex
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from hzlib import devices
from hzlib.campaign import resources, shim, slurm, upkeep
from hzlib.campaign.files import family_in, job_module
from hzlib.campaign.plan import TRAINING_RULES, load_plan, make_plan
from hzlib.config.reading import asks_for_training, names_steps, read_campaign
from hzlib.errors import HzlibError
from hzlib.store.code import PACKAGE, code_digest
from hzlib.store.digests import digest, file_digest
from hzlib.store.lock import exclusive

_OUTDIR_VARIABLE = "HZLIB_JOB_OUTDIR"


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Snakemake prints its own kind of error without a traceback."""
    try:
        yield
    except (HzlibError, OSError) as error:
        raise WorkflowError(str(error)) from None


class Launch:
    """One start of Snakemake. `root` holds the Snakefile; `config` is what the user overrides."""

    @_plain_errors()
    def __init__(self, workflow: Any, config: Mapping[str, Any], root: object) -> None:
        self._workflow, self._running = workflow, contextlib.ExitStack()
        logging.raiseExceptions = False  # a full disk is told once, not by each line of a log
        self._stages: dict[str, Sequence[Any]] = {}
        self._forced: set[str] = set()
        self._kept_code: dict[str, str] = {}
        if shim.mode(workflow).in_a_job:
            # Not from the config files, which may be edited while the job waits in the queue.
            self.plan = load_plan(Path(os.environ[_OUTDIR_VARIABLE]))
        else:
            root, files = Path(str(root)), shim.config_files(workflow)
            defaults = root / "config" / "config.yaml"
            folders = [*(file.absolute().parent for file in files), root]
            campaign = read_campaign(defaults, config, files)
            asked = asks_for_training(defaults, config), names_steps(config)
            self.plan = make_plan(campaign, folders, *asked)
            if campaign.train.steps and not self.plan.trains:
                logger.warning(
                    "No training: the config names `systems`, and nothing under `pool`, `burn_in` "
                    "or `train`. The pretrained model is used; set `train.steps` to adapt it."
                )
        self._files = self.plan.files
        job = [sys.executable, "-P", "-m", "hzlib.campaign", str(self._files.outdir.absolute())]
        # Snakemake does not rerun for a change in a param that is derived from `threads`.
        self.command = lambda wildcards, threads: f"exec {shlex.join(job)}"
        shim.around_the_dag(workflow, self._before_the_dag, self._keep_records)

    def code(self, rule: str) -> Callable[[Any], str]:
        """A digest of the code that the rule runs, or that its training run began with."""

        def of(wildcards: Any) -> str:
            if family_in(part := "".join(wildcards or ())):
                return code_digest(job_module(rule, part))
            return self._kept_code.get(rule) or _present_code(rule)

        return of

    def for_the_general_model(self, value: Any) -> Callable[[Any], Any]:
        """An input or parameter that a family's job lacks."""
        return lambda wildcards: [] if family_in("".join(wildcards)) else value

    def for_a_family(self, of_tag: Callable[[str], Any]) -> Callable[[Any], Any]:
        """An input or parameter that only a family's job has."""
        return lambda wildcards: of_tag(tag) if (tag := family_in("".join(wildcards))) else []

    def threads(self, rule: str) -> Callable[[Any], int]:
        """On one machine, the jobs of a rule share its cores. Slurm's jobs have their own."""

        def count(wildcards: Any) -> int:
            if shim.mode(self._workflow).in_a_job:
                return resources.job_size(self.plan.campaign.cluster, rule).cpus
            jobs = 1 if family_in("".join(wildcards)) else len(self.plan.parts(rule))
            return max(1, self._workflow.cores // max(jobs, 1))

        return count

    def resources(self, rule: str) -> dict[str, Any]:
        """What each job of the rule asks of Slurm."""

        def uses_a_gpu(wildcards: Any) -> bool:
            mode = shim.mode(self._workflow)
            batch = wildcards.get("batch") if mode.submits and not mode.in_a_job else None
            return resources.computes_on_a_gpu(self.plan, rule, batch)

        return resources.requests(self.plan.campaign.cluster, rule, uses_a_gpu)

    def name_stages(self, **outputs: Sequence[Any]) -> None:
        self._stages |= outputs

    @_plain_errors()
    def _before_the_dag(self) -> None:
        workflow, outdir, mode = self._workflow, self._files.outdir, shim.mode(self._workflow)
        if not mode.in_a_job:
            self._forced = shim.name_stages(workflow, self._stages)
            if self.plan.trains and "train" not in self._forced:
                self._keep_training_code()
        if not mode.submits:
            return
        slurm.make_quotable([outdir, Path.cwd(), shim.snakefile(workflow)])
        if mode.in_a_job:
            shim.prepare_job_step(workflow, slurm.handed_on())
        else:
            os.environ[_OUTDIR_VARIABLE] = str(outdir)
            name = f"{slurm.job_prefix(outdir)}-{uuid.uuid4().hex[:8]}"
            shim.prepare_submission(
                workflow, name, slurm.Watch(self._files.notices, logger.warning)
            )

    def _keep_training_code(self) -> None:
        kept = self._kept_code = self.plan.training_code()
        if changed := [rule for rule in kept if kept[rule] != _present_code(rule)]:
            logger.warning(
                f"The code of {', '.join(changed)} has changed since this training run began. The "
                "run is kept; to train again from the start, add `--forcerun train`."
            )

    def _keep_records(self) -> None:
        if not shim.mode(self._workflow).in_a_job:
            is_current = upkeep.judge_of_outputs(self.plan, self._stages)
            shim.keep_records_in(self._workflow, self._files.outdir, is_current)

    @_plain_errors()
    def start(self) -> None:
        """Check the input, take the folder, and hand the settings to the jobs."""
        mode, plan, cluster = shim.mode(self._workflow), self.plan, self.plan.campaign.cluster
        if mode.touches:
            return
        jobs = shim.jobs_to_run(self._workflow)
        rules = {rule for rule, _ in jobs}
        upkeep.check_input(plan, rules)
        self._running.enter_context(exclusive(self._files.outdir, wait=False))
        if mode.submits:
            if any(resources.gpu_count(cluster, rule) for rule in rules):
                self._check_installation()
            slurm.stop_leftovers(self._files.outdir, logger.warning)
        for line in upkeep.set_aside(plan, self._forced & rules):
            logger.warning(line)
        shim.forget_records(self._workflow)
        upkeep.forget_stamps(self._files, jobs)
        code = {rule: self.code(rule)(None) for rule in TRAINING_RULES}
        nodes = cluster.nodes if mode.submits else 1
        plan.model_copy(update={"code": code, "nodes": nodes, "on_slurm": mode.submits}).save()

    def _check_installation(self) -> None:
        if problem := devices.installation_problem():
            message = (
                f"Jobs will ask for a GPU that they cannot use: {problem}. "
                "For a CPU-only cluster, set `cluster.gpus: 0`."
            )
            if self.plan.campaign.cluster.unusable_gpu == "stop":
                raise HzlibError(message)
            logger.warning(f"WARNING: {message}")

    @_plain_errors()
    def succeeded(self) -> None:
        self.failed()
        if not shim.mode(self._workflow).touches:
            upkeep.check_results(self._files.outdir, self._stages)

    def failed(self) -> None:
        slurm.relay(self._files.notices, logger.warning)
        self._running.close()


def _present_code(rule: str) -> str:
    code = code_digest(f"hzlib.campaign.jobs.{rule}")
    if rule != "report":
        return code
    return digest(code, [file_digest(path) for path in sorted(PACKAGE.glob("report/assets/*.*"))])
