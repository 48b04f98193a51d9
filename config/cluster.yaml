# A campaign for a cluster: the phase diagram of the periodic 10×10 J1–J2 model, from one model
# that 8 GPUs train together. docs/sweeps.md describes it.
#
#   snakemake --profile slurm --configfile config/cluster.yaml
#
# Fill in the account and the partitions first. docs/cluster.md says how to size the rest.

outdir: results-cluster

systems:
  - tag: j1j2_10x10
    lattice: square
    size: 10x10
    periodic: true
    J2: 0.3..0.7..0.01
    train: true

train:
  steps: 0 # of the general model, which this campaign does not use
  checkpoint_every: 100
  family:
    seconds: 14400
    refine: [{ J2: 0.5 }]

# The budget of each point that is refined.
finetune:
  seconds: 3600

evaluate:
  observables: true

batches: 8

cluster:
  account: null
  partition: null
  gpu_partition: null
  gpu_model: null
  nodes: 2
  gpus: 4
  unusable_gpu: stop
  burn_in: { cpus: 8, memory_mb: 32000, minutes: 240 }
  train: { cpus: 16, memory_mb: 64000, minutes: 720 }
  finetune: { cpus: 8, memory_mb: 32000, minutes: 480 }
  evaluate: { cpus: 8, memory_mb: 32000, minutes: 240 }
  other: { cpus: 1, memory_mb: 4000, minutes: 30 }
