"""The hzlib command. Internal."""
