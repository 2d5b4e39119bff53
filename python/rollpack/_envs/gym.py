"""Makes groups from a factory of Gymnasium, Stable-Baselines3 or PettingZoo environments."""

import contextlib
import importlib
import os
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from rollpack._envs import singles, video, wrappers, zoo
from rollpack._envs.errors import RESET_RESULT, UnusableError, check_result
from rollpack._envs.group import Group, JoinedGroup, Source, Use, close_all
from rollpack._envs.spaces import MASK, Spaces, parts_of, stack
from rollpack._envs.vec_env import FromVecEnv, is_vec_env
from rollpack._envs.vectors import VectorGroup
from rollpack._run.pulse import NUMBER_VARIABLE

# Takes the number of environments wanted, and the index of the first. Returns a single environment,
# or a vector environment, which has that size if the factory can choose its size.
Factory = Callable[[int, int], Any]


def _spaces_of(env: Any) -> tuple[Any, Any]:
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def registered(gym_id: str, kwargs: dict[str, Any], prefers_vector: bool = True) -> Factory:
    """A factory for a registered id, or with `prefers_vector` for its own vector environment."""
    if gym_id not in gymnasium.registry:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module("ale_py")  # Importing ale_py registers the Atari games.

    def make(count: int, _index: int) -> Any:
        spec = gymnasium.registry.get(gym_id)
        try:
            if (
                prefers_vector and spec and spec.vector_entry_point
            ) or "vectorization_mode" in kwargs:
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


class _GroupMaker:
    """Learns the spaces from the first environment that it makes. It makes that group at once."""

    def __init__(
        self, factory: Factory, use: Use, frames: int, wrap: Callable[[VectorGroup], Group]
    ) -> None:
        self._factory, self._use, self._frames, self._wrap = factory, use, frames, wrap
        actor = int(os.environ.get(NUMBER_VARIABLE, "0"))
        self._next_index = actor * use.envs if use.role == "train" else 0
        self._declared: tuple[Any, Any] | None = None
        self._spaces: Spaces | None = None
        self._zoo_spaces: zoo.ZooSpaces | None = None
        self._first: Group | None = self._make(use.first_size, use.first_seed)

    def source(self) -> Source:
        spaces = self._spaces or self._zoo_spaces
        assert spaces is not None
        return Source(spaces.spec, self._take, self._close_first)

    def _take(self, size: int, seed: int) -> Group:
        if self._first is None or (size, seed) != (self._use.first_size, self._use.first_seed):
            self._close_first()
            return self._make(size, seed)
        first, self._first = self._first, None
        return first

    def _close_first(self) -> None:
        first, self._first = self._first, None
        if first is not None:
            first.close()

    def _new(self, size: int, made: list[Any]) -> Any:
        """Makes one environment, and appends it to `made`."""
        self._use.calls.beat()
        env = self._factory(size, self._next_index)
        if is_vec_env(env):
            env = FromVecEnv(env)
        if not isinstance(env, gymnasium.Env | VectorEnv) and not zoo.is_zoo_env(env):
            raise UnusableError(
                f"env.name: the factory gave {type(env).__name__}, not a gymnasium.Env or "
                "VectorEnv, a VecEnv or a PettingZoo environment"
            )
        made.append(env)
        self._next_index += env.num_envs if isinstance(env, VectorEnv) else 1
        return env

    def _reset(self, env: Any, seed: int) -> tuple[Any, Any]:
        self._declared = self._declared or _spaces_of(env)
        if _spaces_of(env) != self._declared:
            raise UnusableError(
                f"env.name: the factory gave the spaces {self._declared}, then {_spaces_of(env)}"
            )
        first = env.reset(seed=seed)
        check_result("reset", first, RESET_RESULT)
        self._spaces = self._spaces or self._learn_spaces(env, *first)
        return first[0], first[1]

    def _learn_spaces(self, env: Any, obs: Any, info: Any) -> Spaces:
        observation, action = _spaces_of(env)
        # Refuse an unsupported space before checking values: that error is the clearer.
        parts = parts_of(observation, self._use.ignore)
        for part in [] if isinstance(env, VectorEnv) else parts:
            if part.name != MASK:
                stack(part, [obs])
        wrappers.warn_of_wrappers(env)
        return Spaces(
            parts,
            action,
            mask_in_info=info.get(MASK) is not None,
            stack=self._frames or wrappers.frames_stacked(env),
            flat=self._use.flat,
        )

    def _make(self, size: int, seed: int) -> Group:
        made: list[Any] = []
        try:
            # ale-py needs this seed, and the next one for each environment, to fit in int32.
            group = self._start_group(size, seed % 2**30, made)
            rows = self._zoo_spaces.spec.agents if self._zoo_spaces else 1
            return video.FilmedGroup(group, made[0], rows) if video.PATH else group
        except BaseException:
            with contextlib.suppress(Exception):  # The first error is the one to report.
                close_all(made, self._use.calls)
            raise

    def _start_group(self, size: int, seed: int, made: list[Any]) -> Group:
        if zoo.is_zoo_env(env := self._new(size, made)):
            self._zoo_spaces = self._zoo_spaces or zoo.ZooSpaces(env, seed, self._use)
            envs = [env, *(self._new(1, made) for _ in range(1, size))]
            return zoo.ZooGroup(envs, seed, self._zoo_spaces, self._use.calls)
        obs, info = self._reset(env, seed)
        assert self._spaces is not None
        if isinstance(made[0], VectorEnv):
            groups = [self._wrap(VectorGroup(made[0], (obs, info), self._spaces))]
            for first in range(groups[0].size, size, groups[0].size):
                reset = self._reset(self._new(size, made), seed + first)
                groups.append(self._wrap(VectorGroup(made[-1], reset, self._spaces)))
            return groups[0] if len(groups) == 1 else JoinedGroup(groups, self._use.calls)
        firsts = [(singles.snapshot(obs), singles.snapshot(info.get(MASK)))]
        for i in range(1, size):
            obs, info = self._reset(self._new(1, made), seed + i)
            firsts.append((singles.snapshot(obs), singles.snapshot(info.get(MASK))))
        return singles.SingleEnvGroup(made, firsts, self._spaces, self._use.calls)


def gym_source(
    factory: Factory,
    use: Use,
    frames: int = 0,
    wrap: Callable[[VectorGroup], Group] = lambda group: group,
) -> Source:
    """`wrap` is applied to the group of each vector environment, and not to single environments."""
    return _GroupMaker(factory, use, frames, wrap).source()
