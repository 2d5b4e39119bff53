"""`rollpack bench replay`."""
