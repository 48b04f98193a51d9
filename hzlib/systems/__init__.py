"""Hamiltonians: the type, lattices, random families, exact diagonalisation. Internal."""
