"""All that touches the internals of Snakemake and of its Slurm plugins.

tests/campaign/test_shim.py states what each function relies on.
"""

import functools
import os
import subprocess
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from snakemake.persistence import RECORD_FORMAT_VERSION, MetadataRecord

from hzlib.errors import HzlibError
from hzlib.store.atomic import written_aside


class Mode(NamedTuple):
    """How Snakemake was started."""

    in_a_job: bool  # a Slurm job reads the Snakefile again
    submits: bool  # to a cluster; not known until the DAG is prepared
    touches: bool


def mode(workflow: Any) -> Mode:
    runs = workflow.executor_plugin is not None
    return Mode(workflow.remote_exec, runs and workflow.non_local_exec, runs and workflow.touch)


def config_files(workflow: Any) -> list[Path]:
    """In the order in which they override each other."""
    given = workflow.overwrite_configfiles
    return sorted(map(Path, workflow.configfiles), key=lambda file: file in given)


def jobs_to_run(workflow: Any) -> set[tuple[str, str]]:
    """Each one's rule, and the value of its wildcard if it has one."""
    return {(job.rule.name, "".join(job.wildcards)) for job in workflow.dag.needrun_jobs()}


def forget_records(workflow: Any) -> None:
    """Of the jobs to run, which may outlive this Snakemake and leave outputs that it never saw."""
    for job in workflow.dag.needrun_jobs():
        for output in job.output:
            workflow.persistence._delete_record(str(output))


def snakefile(workflow: Any) -> str:
    return workflow.main_snakefile


def around_the_dag(workflow: Any, before: Callable[[], None], after: Callable[[], None]) -> None:
    """Call these when the command line is known, and when the DAG is ready to be worked out."""
    prepare = workflow._prepare_dag

    def prepared(*arguments: Any, **options: Any) -> None:
        before()
        prepare(*arguments, **options)
        after()

    workflow._prepare_dag = prepared


def name_stages(workflow: Any, stages: Mapping[str, Sequence[Any]]) -> set[str]:
    """Put the outputs of each stage in place of its name. Returns the names that are forced."""
    asked = workflow.dag_settings
    if workflow.execution_settings and workflow.execution_settings.no_hooks:
        raise HzlibError("Jobs get their settings from a hook. Leave out --no-hooks.")
    forced = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}

    def outputs(names: Iterable[str]) -> frozenset[str]:
        return frozenset(str(path) for name in names for path in stages.get(name, [name]))

    asked.forcerun, asked.omit_from = outputs(asked.forcerun), outputs(asked.omit_from)
    # Left empty, these two would mean the whole campaign.
    asked.until = outputs(asked.until) or frozenset(["nothing"] if asked.until else [])
    asked.targets = outputs(asked.targets) or frozenset(["nothing"] if asked.targets else [])
    # A Snakefile that includes ours does not inherit its default target.
    workflow.default_target = workflow.default_target or "all"
    return {rule.name for rule in workflow.rules} if asked.forceall else forced


def keep_records_in(workflow: Any, outdir: Path, is_current: Callable[[Path, bool], bool]) -> None:
    """Keep Snakemake's records of the outputs in `outdir` there, not in the working directory.

    is_current(output, whether it has a record) can have any output made again. Snakemake itself
    would trust one that it has no record of, and not miss one that a later rule has used.
    """
    store = workflow.persistence
    read, write, delete = store._read_record, store._write_record, store._delete_record
    here = f"{outdir}{os.sep}" if outdir.parts else ""

    def place(key: str) -> Path | None:
        ours = key.startswith(here) and not Path(key.removeprefix(here)).is_absolute()
        return outdir / ".jobs" / "records" / f"{key.removeprefix(here)}.json" if ours else None

    def moved(record: Any, old: str, new: str) -> Any:
        def path(name: str) -> str:
            return new + name.removeprefix(old) if name.startswith(old) else name

        checksums = {path(name): value for name, value in record.input_checksums.items()}
        inputs = sorted(map(path, record.input))
        return record.model_copy(update={"input": inputs, "input_checksums": checksums})

    @functools.cache
    def read_record(key: str) -> Any:
        if (file := place(key)) is None:
            return read(key)
        if not is_current(Path(key), file.exists()):
            return MetadataRecord(
                record_format_version=RECORD_FORMAT_VERSION, params=["unfinished"]
            )
        stored = file.exists() and MetadataRecord.model_validate_json(file.read_bytes())
        return moved(stored, "{outdir}/", here) if stored else None

    def write_record(key: str, record: Any) -> None:
        if (file := place(key)) is None:
            write(key, record)
            return
        with written_aside(file) as aside:
            aside.write_text(moved(record, here, "{outdir}/").model_dump_json(), encoding="utf-8")
        read_record.cache_clear()

    def delete_record(key: str) -> bool:
        if (file := place(key)) is None or not file.exists():
            return delete(key)
        file.unlink()
        read_record.cache_clear()
        return True

    store._read_record, store._write_record = read_record, write_record
    store._delete_record = delete_record


def prepare_submission(workflow: Any, name: str, corrected: Callable[..., Any]) -> None:
    """Name the Slurm jobs, and let corrected(the active ids, their states) revise each poll."""
    # Snakemake does not quote these reliably, and the files may change while a job waits.
    workflow.config_settings.config_args = workflow.config_settings.configfiles = ()
    if not hasattr(workflow.executor_settings, "jobname_prefix"):
        return
    import snakemake_executor_plugin_slurm as plugin

    workflow.executor_settings.jobname_prefix = name
    check, query, active = plugin.Executor.check_active_jobs, plugin.query_job_status, list[str]()

    def noting_check(executor: Any, jobs: list[Any]) -> AsyncIterator[Any]:
        active[:] = [job.external_jobid for job in jobs]
        return check(executor, jobs)

    async def corrected_query(*arguments: Any) -> tuple[Any, Any]:
        states, seconds = await query(*arguments)
        return None if states is None else corrected(active, states), seconds

    def leave_the_allocation() -> None:
        for variable in [name for name in os.environ if name.startswith("SLURM_")]:
            if variable != "SLURM_CONF":
                del os.environ[variable]

    plugin.Executor.check_active_jobs, plugin.query_job_status = noting_check, corrected_query
    plugin.delete_slurm_environment = leave_the_allocation


def prepare_job_step(workflow: Any, kept: Iterable[str]) -> None:
    """In a Slurm job: hand on these variables, which the plugin drops before it calls srun."""
    import snakemake_executor_plugin_slurm_jobstep as plugin

    def start(command: str, env: dict[str, str], **options: Any) -> Any:
        env = env | {name: os.environ[name] for name in kept if name in os.environ}
        return subprocess.Popen(command, env=env, **options)

    plugin.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start})
    # As a script, the step would be a shell. That dies of SIGTERM at once, whereupon Slurm kills
    # what it started, and the trainer has no time to save.
    workflow.executor_settings.pass_command_as_script = False
