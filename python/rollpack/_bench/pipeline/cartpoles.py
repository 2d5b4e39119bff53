"""Forms of Gymnasium's CartPole for `rollpack bench pipeline`."""

from typing import Any

import gymnasium
import numpy as np

from rollpack._arrays.convert import Array


def single() -> Any:
    """One environment, made as the scripts for the other libraries make it."""
    return gymnasium.make("CartPole-v1", disable_env_checker=True)


def padded(num_envs: int, floats: int) -> Any:
    """The vector CartPole, with each observation padded with zeros to `floats` values."""

    def pad(obs: Array) -> Array:
        padded = np.zeros((num_envs, floats), np.float32)
        padded[:, :4] = obs
        return padded

    return gymnasium.wrappers.vector.TransformObservation(
        gymnasium.make_vec("CartPole-v1", num_envs),
        pad,
        single_observation_space=gymnasium.spaces.Box(-np.inf, np.inf, (floats,)),
    )
