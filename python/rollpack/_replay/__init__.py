"""The parts of the replay buffer that run in Python."""
