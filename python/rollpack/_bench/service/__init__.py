"""`rollpack bench service`."""
