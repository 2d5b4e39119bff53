"""An environment and a network that the benchmarks name in their runs."""

from typing import Any

import gymnasium
import numpy as np


def cartpole_without_velocities(num_envs: int) -> Any:
    return gymnasium.wrappers.vector.TransformObservation(
        gymnasium.make_vec("CartPole-v1", num_envs),
        lambda obs: obs[:, ::2],
        single_observation_space=gymnasium.spaces.Box(-np.inf, np.inf, (2,)),
        observation_space=gymnasium.spaces.Box(-np.inf, np.inf, (num_envs, 2)),
    )


def wide_mlp(fields: Any) -> Any:
    from torch import nn  # noqa: PLC0415 (actors import this module too)

    inputs = fields["obs"].shape[0]
    return nn.Sequential(nn.Linear(inputs, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh())
