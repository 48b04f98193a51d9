"""Hamiltonians: the type, lattices, random families and readers. Internal."""
