"""The workflow as it is installed, for the folders that `hzlib init` writes."""
