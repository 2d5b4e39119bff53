"""Gymnasium environments, single or vector, in any autoreset mode."""

import contextlib
import copy
import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from rollpack._arrays import Array
from rollpack._envs.errors import MisbehavedError, UnusableError
from rollpack._envs.group import Group, Joined, Source, Step
from rollpack._envs.layout import Part
from rollpack._envs.spaces import MASK, Spaces, parts_of, read

# Gives a single environment, or a vector one: of the size that it is asked for, if it can.
Factory = Callable[[int], Any]


@functools.cache
def _may_cast(given: np.dtype[Any], wanted: str) -> bool:
    return np.can_cast(given, wanted, "same_kind")


class _Checked(gymnasium.Wrapper):
    """Names a wrong array before a vector environment trips on it. Drops all info but the mask."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._parts = list(parts_of(env.observation_space))
        self._mask = Part((MASK,), (int(getattr(env.action_space, "n", 0)),), "bool")

    def _check(self, obs: Any, info: dict[str, Any]) -> dict[str, Any]:
        for part in self._parts:
            value = obs
            if type(obs) is not np.ndarray or part.path or obs.shape != part.shape:
                value = read(part._replace(choices=0), lambda own: own.of(obs), ())
            if part.dtype != "bool" and not _may_cast(value.dtype, part.dtype):
                raise MisbehavedError(
                    f'field "{part.name}": got {value.dtype}, but its space has {part.dtype}'
                )
        if info.get(MASK) is None or self._mask.shape == (0,):
            return {}
        return {MASK: read(self._mask, lambda _: info[MASK], ())}

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        return obs, self._check(obs, info)

    def step(self, action: Any) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not isinstance(reward, float | int):
            reward = _each("reward", reward, 1, np.float64)[0]
        info = self._check(obs, info)
        if terminated or truncated:  # The reset that follows may write to the same arrays.
            obs, info = copy.deepcopy((obs, info))
        return obs, reward, terminated, truncated, info


def _each(name: str, values: Any, count: int, dtype: type) -> Array:
    array: Array = np.array(values, dtype).reshape(-1)
    if len(array) != count:
        raise MisbehavedError(f'field "{name}": got {len(array)} values, expected {count}')
    return array


def _vector(factory: Factory, count: int) -> Any:
    env = factory(count)
    if isinstance(env, VectorEnv):
        return env
    if not isinstance(env, gymnasium.Env):
        raise UnusableError(
            f"env.name: the factory gave {type(env).__name__}, not a gymnasium.Env or VectorEnv"
        )
    makers = [lambda: _Checked(env)] + [lambda: _Checked(factory(1))] * (count - 1)
    return SyncVectorEnv(makers, copy=False, autoreset_mode=AutoresetMode.SAME_STEP)


def _frames_stacked(env: Any) -> int:
    """By a FrameStackObservation wrapper, if there is one."""
    inner = getattr(env.unwrapped, "envs", [None])[0]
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

    def _pack(self, obs: Any, info: dict[str, Any]) -> Array:
        return self._spaces.pack(lambda part: part.of(obs), self.size, _masks(info, slice(None)))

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

        return self._spaces.pack(get, len(which), _masks(self.info.get("final_info", {}), which))

    def step(self, actions: bytearray) -> Step:
        obs, rewards, terminated, truncated, self.info = self._env.step(
            self._spaces.actions(actions)
        )
        rewards = _each("reward", rewards, self.size, np.float32)
        terminated = _each("terminated", terminated, self.size, bool)
        truncated = _each("truncated", truncated, self.size, bool)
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


def _masks(info: dict[str, Any], which: Any) -> Any:
    """A vector environment keeps lists as objects, with None where an environment gave none."""
    masks = info.get(MASK)
    if masks is None or (masks := np.asarray(masks)[which]).dtype != object:
        return masks
    given = [mask for mask in masks if mask is not None]
    return [np.zeros_like(given[0]) if mask is None else mask for mask in masks] if given else None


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
    """Makes one environment and resets it, to see its spaces and whether its info has a mask."""
    with contextlib.closing(_vector(factory, 1)) as probe:
        spaces = Spaces(
            probe.single_observation_space,
            probe.single_action_space,
            mask_in_info=MASK in probe.reset(seed=0)[1],
            stack=stack or _frames_stacked(probe),
            flat=flat,
        )

    def make(size: int, seed: int) -> Group:
        groups = [wrap(GymGroup(_vector(factory, size), spaces, seed))]
        lot = groups[0].size
        for i in range(1, math.ceil(size / lot)):
            groups.append(wrap(GymGroup(_vector(factory, size), spaces, seed + i * lot)))
        return groups[0] if len(groups) == 1 else Joined(groups)

    return Source(spaces.spec, make)
