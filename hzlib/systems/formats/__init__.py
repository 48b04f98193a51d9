"""One reader for each input format. Internal."""
