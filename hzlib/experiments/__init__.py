"""What experiments measure. Each chooses its method: a Hamiltonian in, a Result out. Internal."""
