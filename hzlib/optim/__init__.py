"""Sharded optimisers; see only pytrees. Internal."""
