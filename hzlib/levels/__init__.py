"""The lowest levels, the ground space, and what is measured on it. Internal."""
