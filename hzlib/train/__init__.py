"""Training of the network. Internal."""
