# Trains the model that hzlib ships. docs/model.md gives its cost and its results.
#
#   snakemake --configfile config/pretrain.yaml --until train
#   cp results-pretrain/train/model.eqx hzlib/model/pretrained.eqx
#
# A run that is stopped goes on from its last checkpoint.

outdir: results-pretrain
seed: 0

systems:
  - config/systems/varbench.yaml
  - config/systems/disordered.yaml

# All the random families, each system drawn once, relabelled and rotated. Nothing else is included.
pool:
  size: 0
  on_the_fly: true
  min_sites: 2
  max_sites: 64
  augment: true
  include: []
  include_share: 0

router:
  routes: 3
  beam: 1 # the exact estimator needs no baseline route

train:
  init: random
  estimator: exact
  bond_dimension: 8
  batch: 2
  steps: 11000
  checkpoint_every: 500
  optimizer:
    name: muon
    learning_rate: 0.006
    weight_decay: 0.02
    warmup_steps: 50
    decay_steps: 11000
