"""One projected model for all the points of a sweep."""
