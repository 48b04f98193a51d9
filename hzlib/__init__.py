"""Ground states of quadratic spin-½ Hamiltonians. Submodules are internal."""
