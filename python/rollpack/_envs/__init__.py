"""Environments that are written in Python, for the C++ actor loop."""
