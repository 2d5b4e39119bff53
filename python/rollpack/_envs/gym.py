"""Gymnasium environments, single or vector, in any autoreset mode."""

import contextlib
import importlib
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rollpack._arrays import Array
from rollpack._envs import singles
from rollpack._envs.errors import MisbehavedError, UnusableError
from rollpack._envs.group import Group, Joined, Source, Step
from rollpack._envs.spaces import MASK, Spaces, each, parts_of
from rollpack._layout import Part

# Gives a single environment, or a vector one: of the size that it is asked for, if it can.
Factory = Callable[[int], Any]


def _make(factory: Factory, count: int) -> Any:
    env = factory(count)
    if not isinstance(env, gymnasium.Env | VectorEnv):
        raise UnusableError(
            f"env.name: the factory gave {type(env).__name__}, not a gymnasium.Env or VectorEnv"
        )
    return env


def _spaces_of(env: Any) -> tuple[Any, Any]:
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def _frames_stacked(env: Any) -> int:
    """By a FrameStackObservation wrapper, if there is one."""
    inner = getattr(env.unwrapped, "envs", [None])[0] if isinstance(env, VectorEnv) else env
    while isinstance(inner, gymnasium.Wrapper):
        if isinstance(inner, gymnasium.wrappers.FrameStackObservation):
            return int(inner.stack_size)
        inner = inner.env
    return 0


class GymGroup:
    """One vector environment. `info` is that of its latest step."""

    def __init__(self, env: Any, spaces: Spaces, seed: int) -> None:
        self._env, self._spaces = env, spaces
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.size: int = env.num_envs
        self._ended = np.zeros(self.size, bool)
        obs, self.info = env.reset(seed=seed % 2**30)  # ale-py's seeds, and those after, are int32.
        self.first = Step(self._pack(obs, self.info))

    def _masks(self, info: dict[str, Any], which: Any) -> Any:
        """A vector environment keeps lists as objects, with None where an environment gave none."""
        masks = info.get(MASK)
        if masks is None or (masks := np.asarray(masks)[which]).dtype != object:
            return masks
        return self._spaces.stack_masks(list(masks))

    def _pack(self, obs: Any, info: dict[str, Any]) -> Array:
        return self._spaces.pack(
            lambda part: part.of(obs), self.size, self._masks(info, slice(None))
        )

    def _pack_finals(self, ended: Array) -> Array:
        if "final_obs" not in self.info:
            raise MisbehavedError(
                'an episode ended in same-step mode, but the info has no "final_obs"'
            )
        finals, which = self.info["final_obs"], np.flatnonzero(ended)

        def get(part: Part) -> Any:
            if isinstance(finals, dict):
                return part.of(finals)[which]
            return [part.of(finals[i]) for i in which]

        return self._spaces.pack(
            get, len(which), self._masks(self.info.get("final_info", {}), which)
        )

    def step(self, actions: bytearray) -> Step:
        obs, rewards, terminated, truncated, self.info = self._env.step(
            self._spaces.actions(actions)
        )
        rewards = each("reward", rewards, self.size, np.float32)
        terminated = each("terminated", terminated, self.size, bool)
        truncated = each("truncated", truncated, self.size, bool)
        ended = terminated | truncated
        self._spaces.expect_mask(MASK in self.info, can_lack=bool(ended.all()))
        rows, finals, idle = self._pack(obs, self.info), None, None
        if self._mode == AutoresetMode.NEXT_STEP:
            idle, self._ended = self._ended, ended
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
        return Step(rows, rewards, terminated, truncated, finals, idle)

    def close(self) -> None:
        self._env.close()


def registered(gym_id: str, kwargs: dict[str, Any]) -> Factory:
    """Uses the id's own vector environment if it has one."""
    if gym_id not in gymnasium.registry:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module("ale_py")  # Importing registers its games.

    def make(count: int) -> Any:
        spec = gymnasium.registry.get(gym_id)
        try:
            if (spec and spec.vector_entry_point) or "vectorization_mode" in kwargs:
                return gymnasium.make_vec(gym_id, count, **kwargs)
            return gymnasium.make(gym_id, disable_env_checker=True, **kwargs)
        except gymnasium.error.Error as error:
            raise UnusableError(f"env.name: {error}") from None
        except TypeError as error:
            if "keyword argument" not in str(error):
                raise
            if spec is None:
                raise UnusableError(
                    f"env.name: {gym_id!r} needs its version, such as -v5"
                ) from None
            raise UnusableError(f"env.kwargs: {error}") from None

    return make


def gym_source(
    factory: Factory,
    flat: bool,
    stack: int = 0,
    wrap: Callable[[GymGroup], Group] = lambda group: group,
) -> Source:
    """Makes one environment and resets it, to see its spaces and whether its info has a mask.

    `wrap` is for vector environments.
    """
    with contextlib.closing(_make(factory, 1)) as probe:
        is_vector = isinstance(probe, VectorEnv)
        own = _spaces_of(probe)
        obs, info = probe.reset(seed=0)
        parts = list(parts_of(own[0]))  # A space that is refused says more than its values do.
        for part in [] if is_vector else parts:
            singles.stack(part, [obs])
        spaces = Spaces(
            *own,
            mask_in_info=info.get(MASK) is not None,
            stack=stack or _frames_stacked(probe),
            flat=flat,
        )

    def another(size: int) -> Any:
        env = _make(factory, size)
        if _spaces_of(env) != own:
            raise UnusableError(
                f"env.name: the factory gave the spaces {own}, then {_spaces_of(env)}"
            )
        return env

    def make(size: int, seed: int) -> Group:
        if not is_vector:
            return singles.Singles([another(1) for _ in range(size)], spaces, seed)
        groups = [wrap(GymGroup(another(size), spaces, seed))]
        lot = groups[0].size
        for i in range(1, math.ceil(size / lot)):
            groups.append(wrap(GymGroup(another(size), spaces, seed + i * lot)))
        return groups[0] if len(groups) == 1 else Joined(groups)

    return Source(spaces.spec, make)
