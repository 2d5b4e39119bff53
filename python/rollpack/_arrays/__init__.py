"""Converts users' arrays on their way into and out of a buffer or a block."""
