"""One function for each rule: paths and settings in, files out. Internal."""
