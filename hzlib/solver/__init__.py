"""A Hamiltonian and options in, a result out. No paths. Internal."""
