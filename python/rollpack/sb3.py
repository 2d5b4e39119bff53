"""A replay buffer for Stable-Baselines3. It needs the `sb3` extra."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common import buffers
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples

from rollpack import _buffer
from rollpack._options import Field, NStep
from rollpack._replay.to_device import to_device

__all__ = ["ReplayBuffer"]


class ReplayBuffer(buffers.ReplayBuffer):
    """Give this class as `replay_buffer_class=` to DQN, SAC, TD3 or DDPG.

    It follows the algorithm's seed, and sends each batch to a GPU in one copy. Its `buffer` is the
    `rollpack.ReplayBuffer` that holds the rows. The arguments after `optimize_memory_usage`, which
    changes nothing, go in `replay_buffer_kwargs`.

    Args:
        handle_timeout_termination: Whether a step that hit the time limit bootstraps.
        n_steps: The length of n-step returns.
        gamma: Their discount. Required if `n_steps` is above 1, and must equal the algorithm's.
        **options: For `rollpack.ReplayBuffer`, such as `sampler`, `path` or `fields`. The fields
            are `obs` (`obs.KEY` for a Dict), `action`, `reward`, `terminated` and `truncated`.
    """

    pos: int
    full: bool

    def __init__(
        self,
        buffer_size: int,
        observation_space: Any,
        action_space: Any,
        device: Any = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        n_steps: int = 1,
        gamma: float | None = None,
        **options: Any,
    ) -> None:
        # The parent's own constructor would allocate the arrays that this class replaces.
        buffers.BaseBuffer.__init__(
            self, max(buffer_size // n_envs, 1), observation_space, action_space, device, n_envs
        )
        if n_steps > 1 and gamma is None:
            raise ValueError("gamma: n_steps needs it in replay_buffer_kwargs, as the algorithm's")
        self.optimize_memory_usage = optimize_memory_usage
        self.handle_timeout_termination = handle_timeout_termination
        # With `optimize_memory_usage`, `learn` marks a cut episode here. No row depends on that.
        self.dones: dict[int, bool] = {}
        self._is_dict = isinstance(observation_space, spaces.Dict)
        self._keys = {f"obs.{key}": key for key in observation_space} if self._is_dict else {}
        observations = {
            name: Field(self.obs_shape[key], observation_space[key].dtype)
            for name, key in self._keys.items()
        } or {"obs": Field(self.obs_shape, observation_space.dtype)}
        self._shapes = {name: (n_envs, *field.shape) for name, field in observations.items()}
        fields = (
            observations
            | {
                "action": Field(self.action_dim, self._maybe_cast_dtype(action_space.dtype)),
                **dict.fromkeys(("reward", "terminated"), Field(1)),
                "truncated": Field(1, bool),
            }
            | options.pop("fields", {})
        )
        options.setdefault("seed", int(np.random.randint(2**31)))
        options.setdefault("reserve_frames", not any(field.stack for field in fields.values()))
        window = NStep(n_steps, gamma) if n_steps > 1 and gamma is not None else None
        self.buffer = _buffer.ReplayBuffer(
            self.buffer_size * n_envs, fields, window=window, **options
        )
        self._has_window = window is not None
        self._is_plain = not (self._is_dict or self._has_window)
        self._positions: list[int] = []  # Of a sample's parts among the buffer's fields.
        self._discounted_steps = sum((gamma or 0) ** step for step in range(n_steps))
        self._streams = np.arange(n_envs)
        self._no_ends = {
            "terminated": np.zeros((n_envs, 1), np.float32),
            "truncated": np.zeros((n_envs, 1), bool),
        }
        self._next_obs: list[list[bytes]] = [[]] * n_envs  # Of each unfinished episode.

    def add(
        self,
        obs: Any,
        next_obs: Any,
        action: Any,
        reward: Any,
        done: Any,
        infos: list[dict[str, Any]],
    ) -> None:
        """Stores one step of each environment."""
        if not (self._is_plain and self._add_plain(obs, next_obs, action, reward, done)):
            self._add_any(obs, next_obs, action, reward, done, infos)
        self.pos = (self.pos + 1) % self.buffer_size
        self.full = self.full or self.pos == 0

    def _add_plain(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any) -> bool:
        """Stores the usual step, which ends no episode. Returns False for any other step.

        A training step empties the caches, and then each layer of Python costs microseconds. So
        this method and `sample` call the C++ buffer directly.
        """
        try:
            if True in done.tolist():
                return False
            action, reward = action.reshape(self.n_envs, -1), reward.reshape(-1, 1)
        except (AttributeError, TypeError):  # They are not arrays of rows.
            return False
        rows = {
            "obs": obs,
            "next_obs": next_obs,
            "action": action,
            "reward": reward,
            **self._no_ends,
        }
        return self.buffer._core.add(rows, self._streams, None, None, False) is not None

    def _add_any(
        self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Any
    ) -> None:
        count = self.n_envs
        rows = {
            "action": np.asarray(action).reshape(count, -1),
            "reward": np.asarray(reward).reshape(count, 1),
            **self._no_ends,
        }
        for name, shape in self._shapes.items():
            key = self._keys.get(name)
            rows[name] = np.asarray(obs if key is None else obs[key]).reshape(shape)
            rows["next_" + name] = np.asarray(next_obs if key is None else next_obs[key]).reshape(
                shape
            )
        ends = np.asarray(done).reshape(count).tolist()
        if any(ends):
            cut = [False] * count
            if self.handle_timeout_termination:
                cut = [info.get("TimeLimit.truncated", False) for info in infos]
            rows["truncated"] = np.logical_and(ends, cut)[:, None]
            rows["terminated"] = np.logical_and(ends, np.logical_not(cut))[:, None]
        if self._has_window:
            self._notice_resets(rows, ends)
        self.buffer.add(rows, self._streams)

    def _notice_resets(self, rows: dict[str, Any], ends: list[bool]) -> None:
        """A new call of `learn` resets the environments, and no window may span that."""
        for stream, expected in enumerate(self._next_obs):
            if expected and expected != [rows[name][stream].tobytes() for name in self._shapes]:
                self.buffer.close_stream(stream, truncate=True)
            self._next_obs[stream] = (
                []
                if ends[stream]
                else [rows["next_" + name][stream].tobytes() for name in self._shapes]
            )

    def _observations(self, batch: Any, prefix: str, env: Any) -> Any:
        own = {key: batch[prefix + name] for name, key in self._keys.items()}
        return self._normalize_obs(own or batch[prefix + "obs"], env)

    def _rewards(self, rewards: Any, env: Any) -> Any:
        if env is None or not self._has_window:
            return self._normalize_reward(rewards, env)
        # VecNormalize's limit is for one step's reward, and these are sums of several.
        steps = self._discounted_steps
        return steps * self._normalize_reward(rewards / steps, env)

    def sample(self, batch_size: int, env: Any = None) -> Any:
        """Returns a batch as Stable-Baselines3's own buffers do. `env` is a VecNormalize."""
        if self._is_plain and self._positions and env is None and self.device.type == "cpu":
            array = self.buffer._core.sample(int(batch_size), 0, 0.0, None).array
            return ReplayBufferSamples(
                *[torch.from_numpy(array(i, False)) for i in self._positions]
            )
        try:
            batch = self.buffer.sample(batch_size, timeout=0)
        except TimeoutError:  # The first n steps are not complete yet.
            for stream in range(self.n_envs):
                self.buffer.close_stream(stream, truncate=True)
            batch = self.buffer.sample(batch_size, timeout=0)
        arrays = [
            self._observations(batch, "", env),
            batch["action"],
            self._observations(batch, "next_", env),
            batch["terminated"],
            self._rewards(batch["reward"], env),
        ]
        if self._has_window:
            arrays.append(batch["discount"])
        if self._is_plain:
            parts = ("obs", "action", "next_obs", "terminated", "reward")
            self._positions = [batch._layout.positions[name] for name in parts]
        kind = DictReplayBufferSamples if self._is_dict else ReplayBufferSamples
        return kind(*to_device(arrays, self.device))

    def reset(self) -> None:
        """Removes all rows."""
        super().reset()
        self.buffer.clear()
