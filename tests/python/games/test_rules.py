"""The built-in games' rules, against OpenSpiel's."""

import json
import subprocess

import pytest
from conftest import ROOT
from rollpack._bench.games.holdem import SAME_GAME

pyspiel = pytest.importorskip("pyspiel")


def games(name, count, kwargs=""):
    command = [ROOT / "build/bin/probe", "games", name, str(count), kwargs]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as probe:
        yield from map(json.loads, probe.stdout)
    assert probe.returncode == 0


def listed(ranges):
    return [action for first, end in ranges for action in range(first, end)]


@pytest.mark.parametrize(("stack", "count"), [(50, 100_000), (7, 2000)])
def test_holdem_is_universal_poker(stack, count):
    game = pyspiel.load_game("universal_poker", SAME_GAME | {"stack": f"{2 * stack} {2 * stack}"})
    hands = showdowns = ties = rivers = 0
    for cards, moves, result in games("holdem", count, f"stack={stack}"):
        state, deck = game.new_initial_state(), iter(cards)
        for player, ranges, action in moves:
            while state.is_chance_node():
                state.apply_action(next(deck))
            # OpenSpiel numbers a raise by its amount, and our action 2 is a raise to 1.
            legal = [a - (a > 1) for a in listed(ranges)]
            assert (state.current_player(), state.legal_actions()) == (player, legal)
            state.apply_action(action - (action > 1))
        rivers += len(state.history()) - len(moves) == 9
        while state.is_chance_node():
            state.apply_action(next(deck))
        assert state.is_terminal()
        assert state.returns() == [2 * result, -2 * result]
        hands, showdowns, ties = hands + 1, showdowns + (action != 0), ties + (result == 0)
    assert hands == count
    assert min(showdowns, count - showdowns, 3 * rivers, 30 * ties) > count / 5


@pytest.mark.parametrize("name", ["connect-four", "tic-tac-toe"])
def test_a_board_game_is_openspiels(name):
    game, results = pyspiel.load_game(name.replace("-", "_")), set()
    for _, moves, result in games(name, 5000):
        state = game.new_initial_state()
        for player, ranges, action in moves:
            assert (state.current_player(), state.legal_actions()) == (player, listed(ranges))
            state.apply_action(action)
        assert state.is_terminal()
        assert state.returns()[0] == result
        results.add(result)
    assert results == {-1, 0, 1}
