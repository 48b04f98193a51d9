"""Refinement of one system's tree. Internal."""
