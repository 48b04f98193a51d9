# A Heisenberg ring with random bonds and random z fields. The report diagonalises it for reference.
tag: disordered_ring_14
lattice: chain
size: 14
periodic: true
J_disorder: 0.6
h_disorder: 0.5
seed: 1
