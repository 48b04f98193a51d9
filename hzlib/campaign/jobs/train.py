"""Train the network on the pool, from the last checkpoint if there is one."""

from pathlib import Path

from hzlib.campaign.jobs import Job
from hzlib.campaign.nodes import spread_over_nodes
from hzlib.config.training import ModelSettings, RouterSettings, SamplerSettings, TrainSettings
from hzlib.store.burn_in import read_burn_in
from hzlib.store.models import save_model, starting_model
from hzlib.store.pool_reader import PoolReader
from hzlib.store.run import opened_run
from hzlib.train.launch import start_devices
from hzlib.train.processes import ProcessGroup
from hzlib.train.trainer import Trainer


def run(job: Job, output: Path) -> None:
    plan, campaign, files = job.plan, job.plan.campaign, job.plan.files
    if not job.is_task:
        plan.note_training_code()
    spread_over_nodes(job)
    names = "seed", "model", "router", "sampler", "train"
    train(
        files.pool,
        files.burn_in if plan.parts("burn_in") else None,
        files.training_state(plan.trajectory),
        output,
        files.metrics,
        **{name: getattr(campaign, name) for name in names},
    )


def train(
    pool: Path,
    burn_in: Path | None,
    state: Path,
    model_out: Path,
    metrics_out: Path,
    *,
    seed: int,
    model: ModelSettings,
    router: RouterSettings,
    sampler: SamplerSettings,
    train: TrainSettings,
) -> None:
    """Train until step `train.steps`, with checkpoints in the folder `state`.

    Under srun, every task calls this with the same arguments. On SIGTERM it saves and exits.
    """
    mesh = start_devices(train.devices)
    group = ProcessGroup.present()
    burnt_in = Path(train.reuse_mcmc) if train.reuse_mcmc else burn_in
    with PoolReader(pool, seed, train.batch) as reader:
        trainer = Trainer(
            reader, mesh, seed=seed, model=model, router=router, sampler=sampler, train=train
        )
        with opened_run(state, metrics_out, group, trainer.identity, train.steps) as run:
            network = trainer.fit(
                run,
                lambda: starting_model(model, train.init, seed),
                lambda draw: read_burn_in(burnt_in, draw, router, sampler) if burnt_in else None,
            )
            group.first(lambda: save_model(network, model_out) if network else None)
