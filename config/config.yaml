# The default campaign, sized for six minutes on two cores. `snakemake --configfile mine.yaml`
# replaces only the keys that mine.yaml names. docs/campaigns.md describes them all.

outdir: results
seed: 0

# What to solve: files, globs or lattice specs.
systems:
  - config/systems/varbench.yaml
  - config/systems/disordered.yaml
  # A small phase diagram, from one model that is trained for it: see docs/sweeps.md.
  - { tag: j1j2_6x6, lattice: square, size: 6x6, periodic: true, J2: 0.3..0.55..0.05, train: true }

# What the general model trains on. `systems` count only if they are listed under `include` too, as
# the two files are, so the gaps of this campaign's `model_energy` are in-sample.
pool:
  size: 24
  shard_size: 24
  min_sites: 9 # with max_sites, one padded size: each takes half a minute to compile
  max_sites: 16
  include:
    - config/systems/varbench.yaml
    - config/systems/disordered.yaml
  include_share: 0.5

burn_in:
  steps: 16

train:
  init: pretrained
  steps: 100
  checkpoint_every: 100
  estimator: vmc
  family:
    seconds: 120 # for each entry of `systems` that has `train: true`

# Budgets for each system.
finetune:
  method: sweep
  seconds: 10

evaluate:
  samples: 2048

# Each of these sections adds an experiment on every system: see docs/experiments.md.
# magnetisation: { axis: z }
# thermal: { temperatures: 0.1..2..0.1 }
# dynamics: { q: [0.5, 1], broadening: 0.1 }

# How many jobs share burn_in, finetune and evaluate. One job already uses all of a machine's cores.
batches: 1

# Used only with `--profile slurm`: see docs/cluster.md.
cluster:
  account: null
  partition: null
  gpu_partition: null
  gpus: 1 # on each training node; 0 for a CPU-only cluster
  gpu_model: null
  nodes: 1
  unusable_gpu: warn
  burn_in: { cpus: 2, memory_mb: 3000, minutes: 30 }
  train: { cpus: 2, memory_mb: 4000, minutes: 60 }
  finetune: { cpus: 2, memory_mb: 4000, minutes: 60 }
  evaluate: { cpus: 2, memory_mb: 4000, minutes: 30 }
  magnetisation: { cpus: 2, memory_mb: 4000, minutes: 60 }
  thermal: { cpus: 2, memory_mb: 4000, minutes: 60 }
  dynamics: { cpus: 2, memory_mb: 4000, minutes: 60 }
  other: { cpus: 1, memory_mb: 2000, minutes: 20 }
