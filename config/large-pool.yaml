# A campaign for a cluster: 5,000 generated systems of 2–64 spins to train on, with 8 GPUs, and
# 5,000 disordered chains to solve.
#
#   snakemake --profile slurm --configfile config/large-pool.yaml
#
# Fill in the account and the partitions first. docs/cluster.md says how to size the rest.

outdir: results-large-pool

systems:
  - tag: disordered_chain
    lattice: chain
    size: [2, 4, 6, 8, 12, 16, 24, 32, 48, 64]
    J_disorder: 0.6
    h_disorder: 0.5
    seed: 1..500

pool:
  size: 5000
  shard_size: 250
  min_sites: 2
  max_sites: 64
  include: []

model:
  width: 256
  layers: 6

burn_in:
  steps: 64

train:
  init: random
  steps: 100000
  checkpoint_every: 500
  batch: 8
  optimizer:
    decay_steps: 100000

finetune:
  seconds: 30

batches: 8

cluster:
  account: null
  partition: null
  gpu_partition: null
  gpu_model: null
  nodes: 2
  gpus: 4
  cpu_only: [] # evaluate computes on the CPU; list it here to spare its GPUs
  unusable_gpu: stop
  burn_in: { cpus: 4, memory_mb: 16000, minutes: 240 }
  train: { cpus: 16, memory_mb: 64000, minutes: 720 }
  finetune: { cpus: 8, memory_mb: 16000, minutes: 240 }
  evaluate: { cpus: 8, memory_mb: 16000, minutes: 240 }
  other: { cpus: 1, memory_mb: 4000, minutes: 30 }
