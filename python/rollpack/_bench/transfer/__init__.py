"""`rollpack bench transfer`."""
