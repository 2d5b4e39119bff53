"""OpenSpiel's turn-based games, for one player or as self-play for two."""

import random
from typing import Any

import numpy as np
import pyspiel

from rollpack._arrays.convert import Array
from rollpack._envs.errors import UnusableError
from rollpack._envs.group import Source, Step
from rollpack._options import Field
from rollpack._service.env_spec import EnvSpec, row_type

_Type = pyspiel.GameType


class _SpielGroup:
    def __init__(self, game: Any, spec: EnvSpec, size: int, seed: int) -> None:
        self._game, self._row = game, row_type(spec.fields)
        self._names = set(spec.fields)
        has_information_state = game.get_type().provides_information_state_tensor
        self._tensor = "information_state_tensor" if has_information_state else "observation_tensor"
        self._random = random.Random(seed)
        self._states = [self._play_chance_moves(game.new_initial_state()) for _ in range(size)]
        self.size, self.first = size, Step(self._pack(self._states))

    def _play_chance_moves(self, state: Any) -> Any:
        """Samples chance outcomes until a player is to move or the game is over."""
        while state.is_chance_node():
            outcomes, chances = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(self._random.choices(outcomes, chances)[0])
        return state

    def _pack(self, states: list[Any]) -> Array:
        rows = np.zeros(len(states), self._row)
        seats = [(state, max(state.current_player(), 0)) for state in states]
        rows["obs"] = [getattr(state, self._tensor)(mover) for state, mover in seats]
        if "value_obs" in self._names:
            others = [getattr(state, self._tensor)(1 - mover) for state, mover in seats]
            rows["value_obs"] = np.hstack([rows["obs"], others])
        if "player" in self._names:
            rows["player"] = [mover for _, mover in seats]
        for mask, state in zip(rows["action_mask"], states, strict=True):
            mask[state.legal_actions()] = True
        return rows

    def step(self, actions: bytearray) -> Step:
        rewards, ended, finals = np.empty(self.size, np.float32), np.zeros(self.size, bool), []
        for i, action in enumerate(np.frombuffer(actions, np.int64).tolist()):
            state = self._states[i]
            mover = state.current_player()
            before = state.player_return(mover)
            state.apply_action(action)
            rewards[i] = self._play_chance_moves(state).player_return(mover) - before
            if state.is_terminal():
                ended[i] = True
                finals.append(state)
                self._states[i] = self._play_chance_moves(self._game.new_initial_state())
        last = self._pack(finals) if finals else None
        return Step(self._pack(self._states), rewards, ended, np.zeros_like(ended), last)

    def close(self) -> None:
        self._states.clear()


def _unsupported_reason(game: Any) -> str:
    kind = game.get_type()
    if kind.dynamics != _Type.Dynamics.SEQUENTIAL:
        return "is not turn-based; turn_based_simultaneous_game(game=NAME()) converts one"
    if game.num_players() > 2:
        return f"has {game.num_players()} players, and the most are 2"
    if game.num_players() == 2 and kind.utility != _Type.Utility.ZERO_SUM:
        return "is not zero-sum"
    if not (kind.provides_information_state_tensor or kind.provides_observation_tensor):
        return "gives no tensors"
    return ""


def load_game(name: str, parameters: dict[str, Any]) -> Any:
    if name.split("(", maxsplit=1)[0] not in pyspiel.registered_names():
        raise UnusableError(
            f"env.name: OpenSpiel has no game {name!r}; see pyspiel.registered_names()"
        )
    try:
        return pyspiel.load_game(name, parameters) if parameters else pyspiel.load_game(name)
    except (pyspiel.SpielError, IndexError, TypeError) as error:
        raise UnusableError(f"env.kwargs: {error}") from None


def spiel_source(name: str, parameters: dict[str, Any]) -> Source:
    """`obs` is the mover's information state, or the mover's observation if the game has none."""
    game = load_game(name, parameters)
    if why := _unsupported_reason(game):
        raise UnusableError(f"env.name: {name} {why}")
    kind = game.get_type()
    has_information_state = kind.provides_information_state_tensor
    try:
        size = (
            game.information_state_tensor_size()
            if has_information_state
            else game.observation_tensor_size()
        )
    except pyspiel.SpielError as error:
        raise UnusableError(f"env.name: {name} gives no tensors: {error}") from None
    fields = {"obs": Field(size)}
    if game.num_players() == 2 and kind.information == _Type.Information.IMPERFECT_INFORMATION:
        fields["value_obs"] = Field(2 * size)
    fields["action_mask"] = Field(game.num_distinct_actions(), "bool")
    if game.num_players() == 2:
        fields["player"] = Field((), "uint8")
    spec = EnvSpec(fields, game.num_distinct_actions(), longest_episode=game.max_game_length())
    return Source(spec, lambda count, seed: _SpielGroup(game, spec, count, seed))
