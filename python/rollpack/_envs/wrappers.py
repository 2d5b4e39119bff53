"""What an environment's wrappers mean for a run: stacked frames, hidden state and true returns."""

import re
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorRewardWrapper, VectorWrapper

from rollpack._arrays.convert import Array
from rollpack._envs.errors import warn
from rollpack._envs.vec_env import FromVecEnv


def _layers(env: Any) -> Iterator[Any]:
    """Yields the wrappers from the outside in, and on into a vector's first environment."""
    while isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield env
        env = env.env
    if isinstance(env, gymnasium.vector.SyncVectorEnv):
        yield from _layers(env.envs[0])


def _has(env: Any, attribute: str) -> bool:
    if any(hasattr(layer, attribute) for layer in _layers(env)):
        return True
    inner = env.unwrapped
    if isinstance(inner, FromVecEnv):
        return inner.has_wrapper_attr(attribute)
    is_remote = isinstance(inner, gymnasium.vector.AsyncVectorEnv)
    return is_remote and any(inner.call("has_wrapper_attr", attribute))


def frames_stacked(env: Any) -> int:
    """The stack size of the environment's FrameStackObservation wrapper, or 0 without one."""
    kind = gymnasium.wrappers.FrameStackObservation
    return next((int(layer.stack_size) for layer in _layers(env) if isinstance(layer, kind)), 0)


def has_episodic_life(env: Any) -> bool:
    """Whether a wrapper ends an episode at each lost life, as those of SB3 and CleanRL do."""
    return _has(env, "was_real_done")


def has_vector_statistics(env: Any) -> bool:
    """Whether a wrapper of the whole vector, and not of each environment, sums the returns."""
    layers = (layer for layer in _layers(env) if isinstance(layer, VectorWrapper))
    return any("episode_returns" in vars(layer) for layer in layers)


def _reward_wrapper_without_statistics(env: Any) -> str | None:
    """The name of a wrapper that changes the rewards before any wrapper has summed them."""
    if isinstance(env.unwrapped, gymnasium.vector.AsyncVectorEnv):
        # Of a worker's wrappers, only the names can be had.
        for name in reversed(re.findall(r"<(\w+)(?=<)", env.unwrapped.call("__str__")[0])):
            if name in ("RecordEpisodeStatistics", "Monitor"):
                return None
            if "Reward" in name:
                return str(name)
    for layer in reversed(list(_layers(env))):
        if "episode_returns" in vars(layer):
            return None
        is_reward_wrapper = isinstance(layer, gymnasium.RewardWrapper | VectorRewardWrapper)
        if is_reward_wrapper or "return_rms" in vars(layer):
            return type(layer).__name__
    return None


def warn_of_wrappers(env: Any) -> None:
    """Says so if a wrapper makes an evaluation, a saved policy or a reported return misleading."""
    if _has(env, "obs_rms"):
        warn(
            "NormalizeObservation keeps its statistics in each environment, so evaluations, "
            "resumed runs and the saved policy lack them; use ppo.normalize_obs=true instead"
        )
    if name := _reward_wrapper_without_statistics(env):
        warn(
            f"the returns that are reported are those after {name}; put "
            "gymnasium.wrappers.RecordEpisodeStatistics inside it to get the true returns"
        )


class TrueReturns:
    """Makes each episode's scores add up to the return that RecordEpisodeStatistics reports."""

    def __init__(self, size: int) -> None:
        self._sums = np.zeros(size)

    def scores(self, rewards: Array, ends: dict[int, Any]) -> Array | None:
        """Returns the scores of a step, or None if they are its rewards.

        `ends` has an entry for each environment whose game is over: the return that its info
        reports, or None.
        """
        self._sums += rewards
        scores = None
        for env, reported in ends.items():
            if reported is not None:
                scores = rewards.copy() if scores is None else scores
                scores[env] += np.asarray(reported, float).item() - self._sums[env]
            self._sums[env] = 0
        return scores


def reported_return(info: Any) -> Any:
    """The return in an info's episode statistics, or None. A vector's info has an array."""
    statistics = info.get("episode") if isinstance(info, dict) else None
    return statistics.get("r") if isinstance(statistics, dict) else None
