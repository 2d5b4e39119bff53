"""rollpack: a reinforcement-learning experience pipeline."""
