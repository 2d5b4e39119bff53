"""Presents a Stable-Baselines3 VecEnv as a Gymnasium vector environment."""

import contextlib
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from rollpack._envs.autoreset import AutoresetMode
from rollpack._envs.errors import warn
from rollpack._envs.spaces import MASK


def is_vec_env(env: Any) -> bool:
    """Decides without importing Stable-Baselines3, which takes seconds."""
    return any(kind.__name__ == "VecEnv" for kind in type(env).__mro__)


class FromVecEnv(VectorEnv):
    """A VecEnv resets in the step that ends an episode, and gives a list of infos."""

    def __init__(self, env: Any) -> None:
        self._env, self.num_envs = env, env.num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, env.num_envs)
        self.action_space = batch_space(env.action_space, env.num_envs)
        if getattr(env, "norm_obs", False):
            warn(
                "VecNormalize keeps its statistics in each environment, so evaluations, resumed "
                "runs and the saved policy lack them; use ppo.normalize_obs=true instead"
            )

    def _batch(self, infos: list[dict[str, Any]]) -> dict[str, Any]:
        batched: dict[str, Any] = {}
        for i, info in enumerate(infos):
            batched = self._add_info(batched, info, i)
        return batched

    def _first_masks(self) -> list[dict[str, Any]]:
        infos = self._env.unwrapped.reset_infos
        return [{MASK: info[MASK]} if MASK in info else {} for info in infos]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._env.seed(seed)
        return self._env.reset(), self._batch(self._first_masks())

    def step(self, actions: Any) -> tuple[Any, ...]:
        obs, rewards, ended, infos = self._env.step(actions)
        truncated = ended & [bool(info.get("TimeLimit.truncated")) for info in infos]
        own = [{MASK: info[MASK]} if MASK in info else {} for info in infos]
        firsts = self._first_masks() if ended.any() else []
        for i in np.flatnonzero(ended):
            final = dict(infos[i])
            own[i] = {
                **firsts[i],
                "final_obs": final.pop("terminal_observation"),
                "final_info": final,
            }
        return obs, rewards, ended & ~truncated, truncated, self._batch(own)

    def has_wrapper_attr(self, name: str) -> bool:
        """False for a VecEnv that is no collection of Gymnasium environments."""
        with contextlib.suppress(AttributeError, NotImplementedError):
            return bool(self._env.has_attr(name))
        return False

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Calls a method of each environment, as Gymnasium's own vector environments do."""
        return list(self._env.env_method(method, *arguments))

    def render(self) -> Any:
        return self._env.get_images()

    def close(self, **kwargs: Any) -> None:
        self._env.close()
