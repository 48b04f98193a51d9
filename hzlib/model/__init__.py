"""The network that maps a Hamiltonian to a route and a tree. Internal."""
