"""Exact diagonalisation on state vectors. Internal."""
