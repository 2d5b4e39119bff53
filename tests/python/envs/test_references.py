"""Our environments and exploitability, against Gymnasium's and OpenSpiel's."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import REPEATABLE, metrics, summary
from rollpack import load_policy

PROBE = Path(__file__).parents[3] / "build/bin/probe"


def probe(*arguments, given=None):
    done = subprocess.run(
        [PROBE, *arguments], input=given, capture_output=True, text=True, check=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("cartpole", "CartPole-v1"), ("pendulum", "Pendulum-v1")]
)
def test_each_step_is_gymnasiums_from_the_same_state(ours, theirs):
    env = pytest.importorskip("gymnasium").make(theirs)
    env.reset()
    ends = 0
    for obs, action, reward, terminated, truncated, after in probe("play", ours, "3000"):
        env.unwrapped.state = np.array(
            obs if ours == "cartpole" else [np.arctan2(obs[1], obs[0]), obs[2]]
        )
        expected = env.step(action if ours == "cartpole" else np.float32(action))
        assert after == pytest.approx(expected[0], abs=2e-6)
        assert reward == pytest.approx(expected[1], abs=1e-5)
        assert (terminated, truncated) == expected[2:4]
        if terminated or truncated:
            ends += 1
            env.reset()
    assert ends >= 15


class Spiel:
    """One of OpenSpiel's games, with its information states in the order of its tabular policy."""

    def __init__(self, name):
        self.game = pytest.importorskip("pyspiel").load_game(f"{name}_poker")
        self.table = pytest.importorskip("open_spiel.python.policy").TabularPolicy(self.game)
        self.obs = np.array([state.information_state_tensor() for state in self.table.states])
        self.mask = self.table.legal_actions_mask

    def exploitability(self, probabilities):
        algorithm = pytest.importorskip("open_spiel.python.algorithms.exploitability")
        exact = np.float64(probabilities)
        self.table.action_probability_array[:] = exact / exact.sum(1, keepdims=True)
        return algorithm.exploitability(self.game, self.table)


@pytest.mark.parametrize("name", ["kuhn", "leduc"])
def test_the_information_states_and_legal_actions_are_openspiels(name):
    spiel = Spiel(name)
    theirs = zip(spiel.obs.tolist(), spiel.mask.tolist(), strict=True)
    assert sorted(map(tuple, probe("states", name))) == sorted(theirs)


def test_openspiels_solution_of_leduc_has_the_games_value_here():
    spiel = Spiel("leduc")
    solver = pytest.importorskip("pyspiel").CFRPlusSolver(spiel.game)
    for _ in range(300):
        solver.evaluate_and_update_policy()
    solution = solver.average_policy()
    rows = {
        tuple(obs): solution.action_probabilities(state)
        for obs, state in zip(spiel.obs, spiel.table.states, strict=True)
    }
    policy = [rows[tuple(obs)].get(a, 0) for obs, _ in probe("states", "leduc") for a in range(3)]
    ((value, exploitability),) = probe("solve", "leduc", given=json.dumps(policy))
    assert 0 < exploitability < 0.003
    assert value == pytest.approx(-0.085606424078, abs=2e-4)


@pytest.mark.parametrize(("name", "steps", "at_most"), [("kuhn", 2.5e6, 0.03), ("leduc", 7e5, 2)])
def test_openspiel_gives_a_trained_policy_the_same_exploitability(
    rollpack, run, device, name, steps, at_most
):
    spiel = Spiel(name)
    # The leduc preset's average is too slow for so short a run.
    keys = [f"run.steps={steps}", *["regret.average_rate=0.01"] * (name == "leduc")]
    output = rollpack("train", name, *keys, f"learner.device={device}", "--out", run)
    result = summary(run)
    assert f"exploitability {result['exploitability']:.4f}" in output
    assert result["exploitability"] <= at_most
    assert max(line["lag"] or 0 for line in metrics(run)) <= 2
    probabilities = load_policy(run)(spiel.obs, spiel.mask).numpy()
    assert spiel.exploitability(probabilities) == pytest.approx(result["exploitability"], abs=1e-6)
    rollpack("eval", run, "--json", "again.json")
    again = json.loads((run.parent / "again.json").read_text())
    assert again["exploitability"] == pytest.approx(result["exploitability"], abs=1e-6)


def test_a_bfloat16_policy_loads_with_its_precision(rollpack, run):
    spiel = Spiel("kuhn")
    rollpack(
        "train",
        "kuhn",
        "run.steps=1e5",
        "model.precision=bf16",
        "regret.average_rate=1",
        REPEATABLE,
        "learner.device=cpu",
        "--out",
        run,
    )
    probabilities = load_policy(run)(spiel.obs, spiel.mask).numpy()
    assert summary(run)["exploitability"] < 0.4, "uniform play scores 0.458"
    assert spiel.exploitability(probabilities) == pytest.approx(
        summary(run)["exploitability"], abs=1e-6
    )
