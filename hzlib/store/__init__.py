"""Files on disk: pools, checkpoints, states and results. Internal."""
