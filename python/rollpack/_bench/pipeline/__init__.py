"""`rollpack bench pipeline`, `atari` and `learner`."""
