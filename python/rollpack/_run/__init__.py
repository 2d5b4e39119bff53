"""Launches a run's processes, and watches them."""
