"""Variational Monte Carlo: samplers, statistics and projected trees. Internal."""
