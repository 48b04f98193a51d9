# VarBench's models of up to 20 spins (github.com/varbench/varbench, Apache-2.0).
# VarBench writes H with Pauli matrices; couplings and energies here are for S = σ/2, and H is
# a quarter of theirs.
systems:
  - tag: Heisenberg_chain_20_O
    lattice: chain
    size: 20
    reference:
      energy: -8.682473334398967
      kind: exact
      source: varbench/varbench@390a21e Heisenberg/chain_20_O.md
  - tag: Heisenberg_chain_20_P
    lattice: chain
    size: 20
    periodic: true
    reference:
      energy: -8.904386529876447
      kind: exact
      source: varbench/varbench@390a21e Heisenberg/chain_20_P.md
  - tag: Heisenberg_square_16_P
    lattice: square
    size: 4x4
    periodic: true
    reference:
      energy: -11.2284832
      kind: exact
      source: varbench/varbench@390a21e Heisenberg/square_16_P.md
  - tag: Heisenberg_triangular_16_P
    lattice: triangular
    size: 4x4
    periodic: true
    reference:
      energy: -8.555514917516255
      kind: exact
      source: varbench/varbench@390a21e Heisenberg/triangular_16_P.md
  - tag: J1J2_square_16_P_0.5
    lattice: square
    size: 4x4
    periodic: true
    model: j1j2
    J2: 0.5
    reference:
      energy: -8.45792335139484
      kind: exact
      source: varbench/varbench@390a21e J1J2/square_16_P_0.5.md
  - tag: TFIsing_chain_10_O_1
    lattice: chain
    size: 10
    model: tfi
    h: 0.5
    reference:
      energy: -3.0953724999136836
      kind: exact
      source: varbench/varbench@390a21e TFIsing/chain_10_O_1.md
