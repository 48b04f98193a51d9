"""Typed settings of a campaign. Internal."""
