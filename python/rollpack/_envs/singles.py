"""Steps several single Gymnasium environments as a group.

Gymnasium's SyncVectorEnv costs as much for each step as a cheap environment does, and fails on a
wrong array without naming the array. Here a step's values are checked together, and are checked one
by one only to explain a failure.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from rollpack._envs.errors import STEP_RESULT, check_result
from rollpack._envs.group import Step, close_all
from rollpack._envs.infos import numbers_in
from rollpack._envs.spaces import MASK, Spaces, per_env
from rollpack._envs.wrappers import TrueReturns, has_episodic_life, reported_return
from rollpack._run.pulse import Calls

_NUMBER = (float, int, np.number)


def snapshot(value: Any) -> Any:
    """Copies `value`, because a reset or another environment's step may reuse its arrays."""
    if type(value) is np.ndarray:
        return value.copy()
    if type(value) is dict:
        return {key: snapshot(inner) for key, inner in value.items()}
    if type(value) is tuple:
        return tuple(map(snapshot, value))
    return None if value is None else copy.deepcopy(value)


class SingleEnvGroup:
    """A group of single environments. Each is reset in the same step that ends its episode.

    `firsts` holds the observation and the action mask from each one's first reset.
    """

    def __init__(
        self, envs: Sequence[Any], firsts: list[tuple[Any, Any]], spaces: Spaces, calls: Calls
    ) -> None:
        self._envs, self._spaces, self._calls = envs, spaces, calls
        self.size = len(envs)
        self._returns = TrueReturns(self.size)
        self._has_lives = has_episodic_life(envs[0])
        self.first = Step(
            spaces.pack_each([obs for obs, _ in firsts], [mask for _, mask in firsts])
        )

    def step(self, actions: bytearray) -> Step:
        rewards: list[Any] = []
        observations, masks, finals, final_masks = [], [], [], []
        ends = np.zeros((3, self.size), bool)  # Terminated, truncated, and the game goes on.
        games_over, infos = {}, {}
        beat = self._calls.beat
        for env, action in zip(self._envs, self._spaces.actions.each(actions), strict=True):
            beat()
            result = env.step(action)
            if not rewards:
                check_result("step", result, STEP_RESULT)
            obs, reward, terminated, truncated, info = result
            if not isinstance(reward, _NUMBER):
                reward = per_env("reward", reward, 1, np.float64)[0]
            if terminated or truncated:
                goes_on = self._has_lives and not (
                    truncated or env.get_wrapper_attr("was_real_done")
                )
                ends[:, len(rewards)] = bool(terminated), bool(truncated), goes_on
                if not goes_on:
                    games_over[len(rewards)] = reported_return(info)
                    infos[len(rewards)] = numbers_in(info)
                finals.append(snapshot(obs))
                final_masks.append(snapshot(info.get(MASK)))
                obs, info = env.reset()
            observations.append(snapshot(obs))
            masks.append(snapshot(info.get(MASK)))
            rewards.append(reward)
        self._spaces.expect_mask(any(mask is not None for mask in masks), can_lack=False)
        reward_array = np.array(rewards, np.float32)
        return Step(
            self._spaces.pack_each(observations, masks),
            reward_array,
            ends[0],
            ends[1],
            self._spaces.pack_each(finals, final_masks) if finals else None,
            scores=self._returns.scores(reward_array, games_over),
            game_goes_on=ends[2] if self._has_lives else None,
            infos=infos,
        )

    def close(self) -> None:
        close_all(self._envs, self._calls)
