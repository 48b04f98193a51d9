"""Train a family's model, from the last checkpoint if there is one."""

from pathlib import Path

from hzlib import devices
from hzlib.campaign.jobs import Job
from hzlib.campaign.nodes import spread_over_nodes
from hzlib.family.layout import Unsuited
from hzlib.family.training import FamilyTrainer
from hzlib.store.digests import digest
from hzlib.store.families import START, load_trained, save_family
from hzlib.store.metrics import write_metrics
from hzlib.store.records import read_record
from hzlib.store.run import ModelFiles, opened_run
from hzlib.train.launch import start_devices
from hzlib.train.processes import ProcessGroup


def run(job: Job, output: Path) -> None:
    files, campaign, tag = job.plan.files, job.plan.campaign, job.family
    start = read_record(files.batch("burn_in", f"family-{tag}"), *START)
    metrics, train = output.with_name("metrics.csv"), campaign.train
    if "unsuited" in start:
        write_metrics(metrics)
        save_family(Unsuited(tag, start["unsuited"]), output)
        return
    spread_over_nodes(job)
    if train.devices is None:
        devices.ask_for_host_devices(job.cores)
    mesh, group = start_devices(train.devices), ProcessGroup.present()
    first = load_trained(files.results_of("burn_in") / start["file"])
    trainer = FamilyTrainer(first, start["samples"], campaign.seed, mesh)
    folder, steps = (
        files.family_runs(tag) / digest(trainer.identity),
        train.family.steps or start["steps"],
    )
    models = ModelFiles(load_trained, save_family)
    with opened_run(folder, metrics, group, trainer.identity, steps, models) as run:
        model = trainer.fit(run, steps, train.checkpoint_every)
        group.first(lambda: save_family(model, output))
