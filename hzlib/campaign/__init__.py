"""One function for each rule: paths in, files out. No physics. Internal."""
