# A parameter sweep: the J1–J2 ring from the Heisenberg point, through the Majumdar–Ghosh point at
# J2 = 0.5, where the energy is −3/8 a site. `size` and `J2` become columns of summary.csv.
#
#   snakemake --configfile config/sweep.yaml

outdir: results-sweep

systems:
  - tag: j1j2_ring
    lattice: chain
    periodic: true
    model: j1j2
    size: [12, 16]
    J2: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]

# Refinement needs no trained model, and contracts the observables with no sampling.
train:
  steps: 0

# Each point starts from its neighbour in J2, which adds the fidelity susceptibility.
finetune:
  along: J2

evaluate:
  samples: 0
  observables: true
