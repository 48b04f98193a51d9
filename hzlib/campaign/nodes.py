"""A training job on several nodes."""

import os
import sys

from hzlib.campaign import slurm
from hzlib.campaign.jobs import Job


def spread_over_nodes(job: Job) -> None:
    """Run the same command as a task on each node, and exit. A task, or a lone node, returns."""
    if job.is_task:
        return
    if (nodes := job.plan.nodes) > 1:
        task = [sys.executable, "-P", "-m", "hzlib.campaign", *sys.argv[1:], "--task"]
        raise SystemExit(slurm.run_on_each_node(task, nodes, job.plan.campaign.cluster.train.cpus))
    # Snakemake itself may have been started by `srun --ntasks`; those tasks are not ours.
    os.environ.pop("SLURM_STEP_NUM_TASKS", None)
