"""Trees summed over the symmetries of their Hamiltonian. Internal; see docs/symmetry.md."""
