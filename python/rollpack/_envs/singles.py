"""Gymnasium's single environments as a group.

Its own SyncVectorEnv costs as much for each step as a cheap environment does, and trips on a wrong
array without naming it. Here a step's values are checked together, and one by one only to say why
they failed.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from rollpack._arrays import Array
from rollpack._envs.errors import MisbehavedError
from rollpack._envs.group import Step
from rollpack._envs.spaces import MASK, Spaces, each, read
from rollpack._layout import Part

_NUMBER = (float, int, np.number)


def _kept(value: Any) -> Any:
    """A reset, or another environment's step, may write to the same arrays."""
    if type(value) is np.ndarray:
        return value.copy()
    if type(value) is dict:
        return {key: _kept(inner) for key, inner in value.items()}
    return None if value is None else copy.deepcopy(value)


def _read_one(part: Part, obs: Any) -> Array:
    return read(part, lambda own: own.of(obs), ())


def stack(part: Part, observations: list[Any]) -> Array:
    """The part of each observation, as one array. Floats are rounded to the space's type."""
    plain = part._replace(choices=0)
    try:
        values = [part.of(obs) for obs in observations] if part.path else observations
        stacked = read(plain, lambda _: values, (len(values),))
    except (MisbehavedError, IndexError, KeyError, TypeError):
        stacked = np.stack([_read_one(plain, obs) for obs in observations])
    if part.dtype != "bool" and not np.can_cast(stacked.dtype, part.dtype, "same_kind"):
        raise MisbehavedError(
            f'field "{part.name}": got {stacked.dtype}, but its space has {part.dtype}'
        )
    return stacked.astype(part.dtype) if part.dtype == "float16" else stacked


class Singles:
    """An environment whose episode ends is reset in the same step."""

    def __init__(self, envs: Sequence[Any], spaces: Spaces, seed: int) -> None:
        self._envs, self._spaces = envs, spaces
        self.size = len(envs)
        observations, masks = [], []
        for i, env in enumerate(envs):
            obs, info = env.reset(seed=seed % 2**30 + i)
            observations.append(_kept(obs))
            masks.append(_kept(info.get(MASK)))
        self.first = Step(self._pack(observations, masks))

    def _pack(self, observations: list[Any], masks: list[Any]) -> Array:
        return self._spaces.pack(
            lambda part: stack(part, observations), len(masks), self._spaces.stack_masks(masks)
        )

    def step(self, actions: bytearray) -> Step:
        rewards: list[Any] = []
        observations, masks, finals, final_masks = [], [], [], []
        ends = np.zeros((2, self.size), bool)
        for env, action in zip(self._envs, self._spaces.actions(actions), strict=True):
            obs, reward, terminated, truncated, info = env.step(action)
            if not isinstance(reward, _NUMBER):
                reward = each("reward", reward, 1, np.float64)[0]
            if terminated or truncated:
                ends[:, len(rewards)] = bool(terminated), bool(truncated)
                finals.append(_kept(obs))
                final_masks.append(_kept(info.get(MASK)))
                obs, info = env.reset()
            observations.append(_kept(obs))
            masks.append(_kept(info.get(MASK)))
            rewards.append(reward)
        self._spaces.expect_mask(any(mask is not None for mask in masks), can_lack=False)
        return Step(
            self._pack(observations, masks),
            np.array(rewards, np.float32),
            ends[0],
            ends[1],
            self._pack(finals, final_masks) if finals else None,
        )

    def close(self) -> None:
        for env in self._envs:
            env.close()
