"""The speed of hold'em beside OpenSpiel's universal_poker, alone and through the pipeline."""

import random
import time
from collections.abc import Callable

from rollpack._bench.pipeline.runs import timed_run
from rollpack._run import programs

# The parameters with which universal_poker is the built-in game, in chips of one small blind.
SAME_GAME = {
    "betting": "nolimit",
    "bettingAbstraction": "fullgame",
    "numPlayers": 2,
    "numRounds": 4,
    "numSuits": 4,
    "numRanks": 13,
    "numHoleCards": 2,
    "numBoardCards": "0 3 1 1",
    "blind": "1 2",
    "firstPlayer": "1 2 2 2",
    "stack": "100 100",
}


def _decisions_per_second(play_hand: Callable[[], int], seconds: float) -> float:
    decisions, start = 0, time.perf_counter()
    while (took := time.perf_counter() - start) < seconds:
        decisions += play_hand()
    return decisions / took


def measure_environments(seconds: float) -> dict[str, float]:
    """Decisions a second on one core, with uniformly random legal actions."""
    import pyspiel  # noqa: PLC0415 (optional)

    game, choose = pyspiel.load_game("universal_poker", SAME_GAME), random.Random(0).choice
    bots = [pyspiel.make_uniform_random_bot(seat, seat) for seat in (0, 1)]

    def with_observations() -> int:
        state, decisions = game.new_initial_state(), 0
        while not state.is_terminal():
            if not state.is_chance_node():
                state.observation_tensor()  # The smaller of its two tensors.
                decisions += 1
            state.apply_action(choose(state.legal_actions()))
        return decisions

    def in_its_own_loop() -> int:
        state = game.new_initial_state()
        pyspiel.evaluate_bots(state, bots, choose(range(2**30)))
        return sum(move.player >= 0 for move in state.full_history())

    return {
        "rollpack": float(programs.output_of("bench-games", ["holdem", str(seconds)])),
        "OpenSpiel, with observations": _decisions_per_second(with_observations, seconds),
        "OpenSpiel, its C++ loop, no observations": _decisions_per_second(in_its_own_loop, seconds),
    }


def measure_pipelines(device: str, seconds: float, quick: bool) -> dict[str, float]:
    """Steps trained a second by the holdem preset, on each environment."""

    def speed(*overrides: str) -> float:
        sizes = ["actors.envs=8", "learner.batch_size=1"] if quick else []
        return float(
            timed_run("holdem", seconds, f"learner.device={device}", *overrides, *sizes)[
                "steps_per_second"
            ]
        )

    def spiel(abstraction: str) -> float:
        # Its episodes are padded to another length, so the environments alone size the batch.
        kwargs = SAME_GAME | {"bettingAbstraction": abstraction}
        return speed(
            "env.name=spiel:universal_poker", f"env.kwargs={kwargs}", "learner.batch_size=1"
        )

    return {
        "rollpack": speed(),
        "OpenSpiel, the same game": spiel("fullgame"),
        "OpenSpiel, with 4 actions": spiel("fcpa"),
    }
