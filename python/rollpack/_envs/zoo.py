"""Steps PettingZoo environments, parallel or turn-based, with a row for each possible agent."""

import dataclasses
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rollpack._arrays.convert import Array
from rollpack._envs.errors import STEP_RESULT, MisbehavedError, UnusableError, check_result
from rollpack._envs.group import Step, Use, close_all
from rollpack._envs.infos import Numbers, numbers_in
from rollpack._envs.singles import snapshot
from rollpack._envs.spaces import MASK, Spaces, parts_of, read
from rollpack._layout import Part
from rollpack._options import Field
from rollpack._run.pulse import Calls
from rollpack._service.env_spec import row_type

_STATE = "value_obs"


def is_zoo_env(env: Any) -> bool:
    """Decides without importing PettingZoo, which is optional."""
    return any(kind.__name__ in ("AECEnv", "ParallelEnv") for kind in type(env).__mro__)


class _View(NamedTuple):
    """What an agent sees at one moment."""

    obs: Any
    mask: Any
    state: Any


@dataclass
class _Tick:
    """What one step of a group comes to, by row."""

    rewards: dict[int, float] = field(default_factory=dict)
    completed: set[int] = field(default_factory=set)  # The rows whose last move has its outcome.
    ends: dict[int, tuple[bool, bool, _View]] = field(default_factory=dict)
    infos: dict[int, Numbers] = field(default_factory=dict)
    games_over: list[int] = field(default_factory=list)
    movers: dict[int, _View] = field(default_factory=dict)


class _Game:
    """One environment. It is reset in the step in which its last agent leaves."""

    def __init__(self, env: Any, number: int, has_state: bool) -> None:
        self.env, self._has_state = env, has_state
        agents = env.possible_agents
        self.rows = {agent: number * len(agents) + i for i, agent in enumerate(agents)}
        self._is_turn_based = hasattr(env, "last")
        self._moving: list[Any] = []
        self._numbers: list[Numbers] = []  # From the last info of each agent that has left.
        self._open: dict[Any, _View] = {}  # The agents whose last move has no outcome yet.

    def _row(self, agent: Any) -> int:
        if agent not in self.rows:
            raise MisbehavedError(f"the agent {agent!r} is not among the possible_agents")
        return self.rows[agent]

    def _state(self) -> Any:
        return snapshot(self.env.state()) if self._has_state else None

    def _ask(self, agent: Any, view: _View, tick: _Tick) -> None:
        self._moving.append(agent)
        tick.movers[self._row(agent)] = self._open[agent] = view

    def _complete(self, agent: Any, tick: _Tick) -> None:
        if self._open.pop(agent, None) is not None:
            tick.completed.add(self._row(agent))

    def _end(
        self, agent: Any, flags: tuple[bool, bool], view: _View | None, info: Any, tick: _Tick
    ) -> None:
        if agent in self._open:
            tick.ends[self._row(agent)] = (*flags, view or self._open[agent])
            self._numbers.append(numbers_in(info))
        self._complete(agent, tick)

    def reset(self, tick: _Tick, seed: int | None = None) -> None:
        result = self.env.reset(seed=seed)
        if self._is_turn_based:
            self._find_next_turn(tick)
        else:
            observations, infos = result
            state = self._state()
            for agent in self.env.agents:
                mask = snapshot(infos.get(agent, {}).get(MASK))
                self._ask(agent, _View(snapshot(observations[agent]), mask, state), tick)
        if not self._moving:
            raise MisbehavedError("no agent is to move after a reset")

    def _find_next_turn(self, tick: _Tick) -> None:
        while self.env.agents and not self._moving:
            agent, (obs, reward, terminated, truncated, info) = (
                self.env.agent_selection,
                self.env.last(),
            )
            row = self._row(agent)
            tick.rewards[row] = tick.rewards.get(row, 0) + reward
            view = _View(snapshot(obs), snapshot(info.get(MASK)), self._state())
            if terminated or truncated:
                self._end(agent, (terminated, truncated), None if obs is None else view, info, tick)
                self.env.step(None)
            else:
                self._complete(agent, tick)
                self._ask(agent, view, tick)

    def _step_together(self, actions: dict[Any, Any], tick: _Tick) -> None:
        result = self.env.step(actions)
        check_result("step", result, STEP_RESULT)
        observations, rewards, terminated, truncated, infos = result
        tick.rewards |= {self._row(agent): reward for agent, reward in rewards.items()}
        state = self._state()
        for agent in dict.fromkeys([*actions, *self.env.agents]):
            info, view = infos.get(agent, {}), None
            if agent in observations:
                view = _View(snapshot(observations[agent]), snapshot(info.get(MASK)), state)
            is_cut = bool(truncated.get(agent))
            has_left = bool(terminated.get(agent)) or not (is_cut or agent in self.env.agents)
            if has_left or is_cut:
                self._end(agent, (has_left, is_cut), view, info, tick)
            elif view is None:
                raise MisbehavedError(f"step gave no observation for the agent {agent!r}")
            else:
                self._complete(agent, tick)
                self._ask(agent, view, tick)

    def step(self, actions: Any, tick: _Tick) -> None:
        own = {agent: actions[self.rows[agent]] for agent in self._moving}
        self._moving = []
        if self._is_turn_based:
            self.env.step(*own.values())
            self._find_next_turn(tick)
        else:
            self._step_together(own, tick)
        if self._moving:
            return
        for agent in list(self._open):
            self._end(agent, (True, False), None, {}, tick)
        tick.games_over += self.rows.values()
        each, self._numbers = self._numbers, []
        names = {name for numbers in each for name in numbers}
        tick.infos[tick.games_over[-1]] = {
            name: statistics.fmean(numbers[name] for numbers in each if name in numbers)
            for name in names
        }
        self.reset(tick)


class ZooSpaces:
    """The spaces that all agents share. `env` is reset, with `seed`."""

    def __init__(self, env: Any, seed: int, use: Use) -> None:
        if not (agents := getattr(env, "possible_agents", None)):
            raise UnusableError("env.name: a PettingZoo environment needs possible_agents")
        observation, action = env.observation_space(agents[0]), env.action_space(agents[0])
        for agent in agents:
            if (env.observation_space(agent), env.action_space(agent)) != (observation, action):
                raise UnusableError(
                    f"env.name: {agents[0]!r} and {agent!r} have different spaces, and share one "
                    "policy; make them alike with env.wrappers, such as "
                    "supersuit:pad_observations_v0"
                )
        has_such_part = "state" in getattr(observation, "spaces", ())
        parts = parts_of(observation, [n for n in use.ignore if n != "state" or has_such_part])
        _Game(env, 0, has_state=False).reset(tick := _Tick(), seed)
        has_mask = any(view.mask is not None for view in tick.movers.values())
        self.own = Spaces(parts, action, mask_in_info=has_mask, stack=0, flat=use.flat)
        fields = self.own.spec.fields
        self.state = None if "state" in use.ignore or _STATE in fields else self._state_part(env)
        if self.state:
            fields = {**fields, _STATE: Field(self.state.shape, self.state.dtype)}
        self.spec = dataclasses.replace(self.own.spec, fields=fields, agents=len(agents))
        self._row = row_type(fields)

    @staticmethod
    def _state_part(env: Any) -> Part | None:
        try:
            state = env.state()
        except NotImplementedError:
            return None
        if not isinstance(state, np.ndarray) or state.dtype.kind not in "biuf":
            raise UnusableError(
                "state() must return an array of numbers; or leave it out with "
                "env.ignore='[\"state\"]'"
            )
        return Part((_STATE,), state.shape, state.dtype.name.replace("float64", "float32"))

    def pack(self, views: Sequence[_View], size: int, places: Any) -> Array:
        """Returns `size` rows. Those not at `places` hold zeros, and allow every action."""
        rows = np.zeros(size, self._row)
        own = self.own.pack_each([view.obs for view in views], [view.mask for view in views])
        if MASK in self.spec.fields:
            rows[MASK] = True
        for name in self.own.spec.fields:
            rows[name][places] = own[name]
        if self.state:
            rows[_STATE][places] = read(
                self.state, lambda _: [v.state for v in views], (len(views),)
            )
        return rows


class ZooGroup:
    """Resets `envs` with the seeds from `seed` on."""

    def __init__(self, envs: Sequence[Any], seed: int, spaces: ZooSpaces, calls: Calls) -> None:
        self._spaces, self._calls = spaces, calls
        self._games = [_Game(env, i, spaces.state is not None) for i, env in enumerate(envs)]
        self.size = len(envs) * spaces.spec.agents
        tick = _Tick()
        for i, game in enumerate(self._games):
            calls.beat()
            game.reset(tick, seed + i)
        self.first = self._request(tick)

    def _flags(self, rows: Any) -> Array:
        flags = np.zeros(self.size, bool)
        flags[list(rows)] = True
        return flags

    def _request(self, tick: _Tick) -> Step:
        rows = self._spaces.pack(list(tick.movers.values()), self.size, list(tick.movers))
        waits = len(tick.movers) < self.size
        return Step(rows, waiting=~self._flags(tick.movers) if waits else None)

    def step(self, actions: bytearray) -> Step:
        each, tick = self._spaces.own.actions.each(actions), _Tick()
        for game in self._games:
            self._calls.beat()
            game.step(each, tick)
        rewards = np.zeros(self.size, np.float32)
        rewards[list(tick.rewards)] = list(tick.rewards.values())
        ends = dict(sorted(tick.ends.items()))
        finals = [view for _, _, view in ends.values()]
        return self._request(tick)._replace(
            rewards=rewards,
            terminated=self._flags(row for row, end in ends.items() if end[0]),
            truncated=self._flags(row for row, end in ends.items() if end[1]),
            final_observations=self._spaces.pack(finals, len(ends), slice(None)) if ends else None,
            idle=~self._flags(tick.completed),
            game_goes_on=~self._flags(tick.games_over),
            infos=tick.infos,
        )

    def close(self) -> None:
        close_all([game.env for game in self._games], self._calls)
