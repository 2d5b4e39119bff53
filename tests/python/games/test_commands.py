"""Training, matches and play, on hold'em and the board games."""

import json
import signal
import subprocess

import pytest
from conftest import REPEATABLE, Commands, alive, children, metrics, summary, wait_until
from rollpack import load_policy

SMALL_SEARCH = (
    *("connect-four", "env.name=tic-tac-toe", "model.hidden=[32]", "actors.envs=32"),
    *("search.simulations=8", "search.min_size=20", "search.capacity=5000"),
    *("search.samples_per_insert=4", "learner.batch_size=144", "learner.learning_rate=0.01"),
)


def result_of(rollpack, *arguments):
    said = rollpack("eval", *arguments, "--json", "result.json")
    return said, json.loads((rollpack.folder / "result.json").read_text())


@pytest.fixture(scope="module")
def holdem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holdem")
    keys = ("run.steps=3e5", "regret.average_rate=0.1", "eval.episodes=100", "eval.every_steps=2e5")
    Commands(folder)("train", "holdem", *keys, REPEATABLE, "learner.device=cpu", "--out", "run")
    return folder / "run"


def test_holdem_is_scored_by_local_best_response_and_by_matches(rollpack, holdem):
    result = summary(holdem)
    assert result["lbr_mbb_low"] < result["lbr_mbb"] < result["lbr_mbb_high"]
    assert result["lbr_mbb"] == pytest.approx(-1000 * sum(result["eval_returns"]) / 100)
    assert sum("lbr_mbb" in line for line in metrics(holdem)) == 2
    assert rollpack("plot", holdem).strip().endswith("plot.png")

    said, match = result_of(rollpack, holdem, "--against", "random", "eval.episodes=20000")
    assert 0 < match["eval_mbb_low"] < match["eval_mbb"]
    assert f"{match['eval_mbb']:+,.0f} mbb a hand (95%: " in said
    _, match = result_of(rollpack, holdem, "--against", "fold", "eval.episodes=201")
    assert (match["eval_opponent"], len(match["eval_returns"])) == ("fold", 201)
    assert max(match["eval_returns"]) == 1, "a player who folds to any bet loses a blind at most"
    # With the likeliest actions, the two games of a pair are the same, so they cancel.
    alike = ("eval.deterministic=true", "eval.episodes=101")
    _, match = result_of(rollpack, holdem, "--against", holdem, *alike)
    assert (match["eval_mbb"], match["eval_mbb_low"]) == (0, None)
    assert match["eval_opponent"] == str(holdem)
    assert match["eval_return_std"] > 0

    assert "cut at eval.max_steps" in rollpack(
        "eval", holdem, "--against", "call", "eval.max_steps=1"
    )
    said = play(rollpack, holdem, "nonsense\nfold\n")
    assert '"nonsense" is not one of these moves' in said
    assert "You lose 0.5." in said
    assert "no chance or secrets" in rollpack("eval", holdem, "--against", "mcts", status=2)
    assert "nor one of call" in rollpack("eval", holdem, "--against", "cal", status=2)
    rollpack("train", "kuhn", "run.steps=1000", "learner.device=cpu", "--out", "kuhn")
    assert 'the other run plays "kuhn"' in rollpack("eval", holdem, "--against", "kuhn", status=2)
    assert "and not of kuhn" in rollpack("eval", "kuhn", "--against", "call", status=2)


def play(rollpack, run, typed):
    process = rollpack.start("play", run, stdin=subprocess.PIPE)
    said, errors = process.communicate(typed, timeout=120)
    assert (process.returncode, errors) == (0, "")
    return said


def test_search_learns_tic_tac_toe_and_resumes(rollpack, run):
    keys = (*SMALL_SEARCH, REPEATABLE, "learner.device=cpu", "--out", run)
    rollpack("train", *keys, "run.steps=4e4", "learner.anneal=false")
    assert "resuming" in rollpack("train", *keys, "run.steps=1.5e5", "--resume")
    result = summary(run)
    assert (result["eval_opponent"], result["eval_episodes"]) == ("random", 100)
    assert result["warnings"] == []
    assert result["eval_wins"] > 0.7 > 0.1 > result["eval_losses"]

    # The network alone blocks a line: the mover has the centre, and the opponent cells 0 and 1.
    obs = [[[0, 0, 0], [0, 1, 0], [0, 0, 0]], [[1, 1, 0], [0, 0, 0], [0, 0, 0]]]
    assert load_policy(run)(obs, [0, 0, 1, 1, 0, 1, 1, 1, 1]).argmax() == 2

    pytest.importorskip("pyspiel")
    strong = ("search.simulations=400", "eval.episodes=10")
    _, match = result_of(rollpack, run, "--against", "mcts", *strong)
    assert match["eval_draws"] >= 0.8

    process = rollpack.start("play", run, stdin=subprocess.PIPE)
    while "You are X" not in process.stdout.readline():
        assert process.poll() is None
    (actor,) = wait_until(lambda: children(process).get("actor"))
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert not alive(actor)


@pytest.mark.parametrize(
    "keys",
    [
        (*SMALL_SEARCH, "search.simulations=2", "run.steps=600"),
        ("holdem", "actors.envs=8", "learner.batch_size=1", "model.hidden=[8]", "run.steps=300"),
    ],
    ids=["search", "holdem"],
)
def test_both_train_on_a_gpu(rollpack, run, gpu, keys):
    rollpack("train", *keys, "eval.episodes=2", f"learner.device={gpu}", "--out", run)
    result = summary(run)
    assert (result["device"], result["eval_episodes"]) == ("cuda:0", 2)
    assert result["batches"] > 0


def test_what_is_not_a_game_says_so(rollpack, run):
    said = rollpack("train", "cartpole", "learner.algorithm=search", status=2)
    assert "env.name must be connect-four or tic-tac-toe" in said
    assert "env.kwargs.raises" in rollpack("train", "holdem", "env.kwargs.raises=101", status=2)
    rollpack("train", "cartpole", "run.steps=2048", "eval.episodes=0", "--out", run)
    assert "a turn-based game for two" in rollpack("eval", run, "--against", "random", status=2)
    assert "can play only holdem, kuhn, leduc" in rollpack("play", run, status=2)


def test_the_benchmark_measures_each_part(rollpack, tmp_path):
    pytest.importorskip("pyspiel")
    pytest.importorskip("mctx")
    said = rollpack("bench", "games", "--quick", "--device", "cpu", "--json", "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert [len(report[part]) for part in ("holdem", "pipeline")] == [3, 3]
    assert (
        min(*report["holdem"].values(), *report["pipeline"].values(), report["search"][0]["mctx"])
        > 0
    )
    assert "rollpack is" in said
