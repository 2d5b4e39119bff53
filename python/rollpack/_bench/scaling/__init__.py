"""`rollpack bench scaling`."""
