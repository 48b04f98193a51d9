# The smallest campaign that runs every stage. All systems pad to 4 spins, so it compiles once.
systems:
  - { tag: ring, lattice: chain, size: 4, periodic: true }
  - systems.json
pool:
  size: 5
  shard_size: 2
  min_sites: 3
  max_sites: 4
  include: [included.json]
  include_share: 0
model: { width: 8, layers: 1 }
router: { routes: 2, beam: 2 }
sampler: { walkers: 4, replicas: 2, steps: 1 }
burn_in: { steps: 2 }
train:
  init: random
  bond_dimension: 2
  steps: 6
  checkpoint_every: 2
  batch: 1
  estimator: vmc
  optimizer: { name: adamw }
finetune: { seconds: 600 }
evaluate: { samples: 256 }
batches: 1
