"""What `hzlib` exports. Import it from there; these modules may move."""
