"""OpenSpiel's Monte Carlo tree search, as the opponent of `rollpack eval --against mcts`."""

from collections.abc import Callable

from rollpack import _toml
from rollpack._envs.errors import UnusableError
from rollpack._envs.find import import_support

_SPIEL_NAMES = {"connect-four": "connect_four", "tic-tac-toe": "tic_tac_toe"}
# Apart from the number of rollouts, these are the settings of OpenSpiel's own examples.
_ROLLOUTS, _EXPLORATION, _MEMORY_MB = 1000, 2, 1000


def mcts_player(env_name: str, kwargs: str, seed: int) -> Callable[[list[int]], int]:
    """Returns a function from a game's moves so far to the next move.

    python/bindings/service/actor.cc calls this function by name.
    """
    unsuited = UnusableError(f"mcts needs a board game with no chance or secrets, not {env_name}")
    if env_name not in _SPIEL_NAMES and not env_name.startswith("spiel:"):
        raise unsuited
    spiel = import_support("spiel", "pyspiel", "spiel", key="mcts")
    pyspiel, name = spiel.pyspiel, _SPIEL_NAMES.get(env_name, env_name.removeprefix("spiel:"))
    game = spiel.load_game(name, _toml.loads(kwargs))
    kind = game.get_type()
    if (kind.chance_mode, kind.information) != (
        pyspiel.GameType.ChanceMode.DETERMINISTIC,
        pyspiel.GameType.Information.PERFECT_INFORMATION,
    ):
        raise unsuited
    seed %= 2**31
    rollout = pyspiel.RandomRolloutEvaluator(1, seed)
    bot = pyspiel.MCTSBot(
        game, rollout, _EXPLORATION, _ROLLOUTS, _MEMORY_MB, solve=True, seed=seed, verbose=False
    )

    def choose(moves: list[int]) -> int:
        state = game.new_initial_state()
        for move in moves:
            state.apply_action(move)
        return int(bot.step(state))

    return choose
