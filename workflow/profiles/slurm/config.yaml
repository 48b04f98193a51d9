# `snakemake --profile slurm`. The account, partitions, GPUs, memory and time are the `cluster`
# section of the campaign's config: see docs/cluster.md.
executor: slurm
jobs: 100
# A job that meets its time limit saves, and is submitted again with more time and memory.
retries: 8
# Slurm itself puts a preempted job back in the queue.
slurm-requeue: true
# sacct hangs on clusters without accounting, and misses jobs that were cancelled from outside.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
# Otherwise the job's command passes through a second shell, which would expand a $ in a path.
slurm-pass-command-as-script: true
latency-wait: 60
keep-going: true
show-failed-logs: true
rerun-incomplete: true
nolock: true
