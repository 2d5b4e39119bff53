"""Steps a Gymnasium vector environment as a group, in any autoreset mode."""

from typing import Any

import numpy as np

from rollpack._arrays.convert import Array
from rollpack._envs.autoreset import AutoresetMode, declared_mode
from rollpack._envs.errors import STEP_RESULT, MisbehavedError, UnusableError, check_result, warn
from rollpack._envs.group import Step
from rollpack._envs.infos import Numbers, numbers_in
from rollpack._envs.spaces import MASK, Spaces, per_env
from rollpack._envs.wrappers import (
    TrueReturns,
    has_episodic_life,
    has_vector_statistics,
    reported_return,
)

_FINAL_KEYS = ("final_obs", "final_observation")  # The second is Gymnasium's before 1.0.
_DECLARE = 'set its metadata["autoreset_mode"] to a gymnasium.vector.AutoresetMode'


def _select(batch: Any, which: Any) -> Any:
    """Some environments' entries of a batch, which may be nested in dicts and tuples."""
    if isinstance(batch, dict):
        return {key: _select(inner, which) for key, inner in batch.items()}
    if isinstance(batch, tuple) and not isinstance(batch[0], str):
        return tuple(_select(inner, which) for inner in batch)
    return np.asarray(batch)[which]


class VectorGroup:
    """A Gymnasium vector environment as a group. `info` is from its latest step or reset."""

    def __init__(self, env: Any, first: tuple[Any, Any], spaces: Spaces) -> None:
        self._env, self._spaces = env, spaces
        declared = declared_mode(env)
        self._is_declared = declared is not None
        self._mode = AutoresetMode(declared or AutoresetMode.NEXT_STEP)
        self.size: int = env.num_envs
        self._ended = np.zeros(self.size, bool)
        self._returns = TrueReturns(self.size)
        self._has_lives = has_episodic_life(env)
        # Resetting some environments makes such a wrapper forget the sums of all.
        is_disabled = self._mode == AutoresetMode.DISABLED
        self._reads_statistics = not (is_disabled and has_vector_statistics(env))
        obs, self.info = first
        self.first = Step(self._pack(obs, self.info))

    def _masks(self, info: dict[str, Any], which: Any) -> Any:
        """The action masks in `info` of the environments that `which` selects, or None.

        A vector environment puts masks that were lists in an object array, with None for an
        environment that gave no mask.
        """
        masks = info.get(MASK)
        if isinstance(masks, dict):
            return self._spaces.stack_masks(
                [_select(masks, i) for i in np.arange(self.size)[which]]
            )
        if masks is None or (masks := np.asarray(masks)[which]).dtype != object:
            return masks
        return self._spaces.stack_masks(list(masks))

    def _pack(self, obs: Any, info: dict[str, Any]) -> Array:
        return self._spaces.pack(obs, self.size, self._masks(info, slice(None)))

    def _pack_finals(self, ended: Array) -> Array:
        finals = next((self.info[key] for key in _FINAL_KEYS if key in self.info), None)
        if finals is None:
            raise MisbehavedError(
                'an episode ended in same-step mode, but the info has no "final_obs"'
            )
        which = np.flatnonzero(ended)
        masks = self._masks(self._final_info(), which)
        if isinstance(finals, dict):
            return self._spaces.pack(_select(finals, which), len(which), masks)
        each_mask = [None] * len(which) if masks is None else list(masks)
        return self._spaces.pack_each([finals[i] for i in which], each_mask)

    def _final_info(self) -> dict[str, Any]:
        info = self.info.get("final_info")
        return info if isinstance(info, dict) else {}

    def _check_next_step_mode(self, rewards: Array, ended: Array) -> None:
        """Next-step mode is the default, so an environment may have it by mistake."""
        if ended.any() and any(key in self.info for key in _FINAL_KEYS):
            self._mode = AutoresetMode.SAME_STEP
        elif self._is_declared:
            return
        elif (self._ended & (ended | (rewards != 0))).any():
            raise UnusableError(
                "the vector environment declares no autoreset mode, and does not use the step "
                f"after an episode's end only to reset; {_DECLARE}"
            )
        elif ended.any():
            warn(
                "the vector environment declares no autoreset mode, so it is taken to reset in "
                f"the step after an episode's end; {_DECLARE}"
            )

    def _reported_returns(self, ended: Array) -> dict[int, Any]:
        returns: dict[int, Any] = dict.fromkeys(np.flatnonzero(ended).tolist())
        for info in (self.info, self._final_info()) if self._reads_statistics else ():
            if returns and (reported := reported_return(info)) is not None:
                has_one = info.get("_episode", ended)
                returns |= {env: reported[env] for env in returns if has_one[env]}
        return returns

    def _numbers(self, ended: Array) -> dict[int, Numbers] | None:
        info = self._final_info() or self.info
        return {i: numbers_in(info, i) for i in np.flatnonzero(ended).tolist()} if info else None

    def _lost_lives(self, terminated: Array) -> Array:
        if terminated.any():
            terminated &= ~np.array(
                self._env.unwrapped.call("get_wrapper_attr", "was_real_done"), bool
            )
        return terminated

    def step(self, actions: bytearray) -> Step:
        result = self._env.step(self._spaces.actions.batched(actions))
        check_result("step", result, STEP_RESULT)
        obs, rewards, terminated, truncated, self.info = result
        rewards = per_env("reward", rewards, self.size, np.float32)
        terminated = per_env("terminated", terminated, self.size, bool)
        truncated = per_env("truncated", truncated, self.size, bool)
        ended = terminated | truncated
        self._spaces.expect_mask(MASK in self.info, can_lack=bool(ended.all()))
        rows, finals, idle = self._pack(obs, self.info), None, None
        if self._mode == AutoresetMode.NEXT_STEP:
            self._check_next_step_mode(rewards, ended)
        if self._mode == AutoresetMode.NEXT_STEP:
            idle, self._ended = self._ended, ended
            rewards[idle] = 0
        goes_on = self._lost_lives(terminated & ~truncated) if self._has_lives else None
        games_over = ended if goes_on is None else ended & ~goes_on
        scores = self._returns.scores(rewards, self._reported_returns(games_over))
        if ended.any() and self._mode == AutoresetMode.SAME_STEP:
            finals = self._pack_finals(ended)
        elif ended.any():
            finals = rows[ended]
            if self._mode == AutoresetMode.DISABLED:
                rows[ended] = self._pack(*self._env.reset(options={"reset_mask": ended.copy()}))[
                    ended
                ]
            elif MASK in self._spaces.spec.fields:
                rows[MASK][ended] = True  # The policy is asked for an action that will be ignored.
        infos = self._numbers(games_over)
        return Step(
            rows, rewards, terminated, truncated, finals, idle, scores, goes_on, infos=infos
        )

    def close(self) -> None:
        self._env.close()
