import json
import math
import statistics

import pytest
from conftest import REPEATABLE, lab, metrics, summary
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def weights(path):
    return {name: array.tobytes() for name, array in load_file(path).items()}


def column(run, key):
    return [line[key] for line in metrics(run) if line.get(key) is not None]


@pytest.mark.parametrize(
    "keys",
    [
        ("cartpole", "actors.count=2"),
        ("cartpole", "env.name=py:lab_envs:OldSign", "learner.max_lag=1"),
        ("cartpole-dqn", "dqn.min_size=500", "actors.count=2"),
        ("pendulum-sac", "sac.min_size=500", "sac.samples_per_insert=8"),
    ],
)
def test_a_deterministic_run_gives_the_same_weights_twice(rollpack, tmp_path, device, keys):
    small = ("run.steps=1500", "actors.envs=8", "model.hidden=[8]", "learner.batch_size=64")
    command = ("train", *keys, *small, REPEATABLE, f"learner.device={device}")
    # Evaluations and checkpoints come at other moments, and must not matter.
    busy = ("eval.episodes=2", "eval.every_seconds=0.01", "run.checkpoint_seconds=0.01")
    others = [("eval.episodes=0",), busy if device == "cpu" else ("eval.episodes=1",)]
    others += [("eval.episodes=0", "run.seed=1")] if device == "cpu" else []
    for i, own in enumerate(others):
        rollpack(*command, *own, "--out", tmp_path / str(i))
    first, second, *rest = (
        weights(tmp_path / str(i) / "policy.safetensors") for i in range(len(others))
    )
    assert first == second
    assert first not in rest


def test_a_run_starts_from_anothers_weights(rollpack, tmp_path, run, device):
    source = tmp_path / "source"
    rollpack(*lab("Sign", 3000), "--out", source)
    idle = ("learner.learning_rate=0", f"learner.device={device}")
    rollpack(*lab("Sign", 128, f"run.init={source}", *idle), "--out", run)
    assert summary(run)["eval_return"] == 1
    ours, theirs = (weights(*(one / "checkpoints").iterdir()) for one in (run, source))
    assert ours["value.0.weight"] == theirs["value.0.weight"]
    assert ours["adam.step"] != theirs["adam.step"]


@pytest.mark.parametrize(
    ("key", "words"),
    [("model.activation=relu", '{"type":"tanh"} where'), ("run.init=absent", "run.init: ")],
)
def test_weights_that_do_not_fit_are_refused(rollpack, tmp_path, run, key, words):
    rollpack("train", "cartpole", "run.steps=1", "--out", tmp_path / "source")
    assert words in rollpack("train", "cartpole", "run.init=source", key, "--out", run, status=2)
    assert not run.exists() or not list(run.iterdir())


def test_a_run_stops_at_a_return_with_the_policy_that_reached_it(rollpack, run, device):
    keys = (
        "run.stop_at_return=1",
        "run.log_steps=512",
        "eval.every_steps=512",
        f"learner.device={device}",
    )
    assert "reaches run.stop_at_return" in rollpack(*lab("Sign", 1e5, *keys), "--out", run)
    result = summary(run)
    assert (result["status"], result["eval_return"]) == ("finished", 1)
    assert result["best"] == {"steps": result["steps"], "score": 1}
    assert weights(run / "best.safetensors") == weights(run / "policy.safetensors")


def test_the_training_return_prompts_that_evaluation(rollpack, run):
    rollpack("train", "cartpole", "run.steps=2e6", "run.stop_at_return=100", "--out", run)
    assert summary(run)["steps"] < 1e6
    assert summary(run)["eval_return"] >= 100


def test_the_best_policy_outlives_a_collapse_and_the_run_says_so(rollpack, run):
    rollpack("train", "cartpole", "run.steps=4e4", "learner.anneal=false", REPEATABLE, "--out", run)
    best, result = weights(run / "best.safetensors"), summary(run)
    assert not result["warnings"]
    keys = ("run.steps=9e4", "learner.learning_rate=30", "eval.every_steps=0")
    output = rollpack("train", *keys, "--out", run, "--resume")
    assert "warning: learning looks broken: approx_kl is" in output
    assert "learning looks broken" in output.splitlines()[-1]
    assert summary(run)["eval_return"] < summary(run)["best"]["score"] == result["eval_return"]
    assert weights(run / "best.safetensors") == best


def test_a_short_run_has_a_curve_on_an_axis_of_steps(rollpack, run):
    keys = ("eval.every_steps=1280", "learner.schedule=cosine", "learner.final_rate=0.1")
    output = rollpack(*lab("Cue", 6400, *keys), "--out", run)
    assert column(run, "eval_steps") == [1280, 2560, 3840, 5120, 6400]
    assert len(column(run, "learning_rate")) == 50
    fallen = [(1 - math.cos(math.pi * i / 50)) / 2 for i in range(50)]
    assert column(run, "learning_rate") == pytest.approx([0.01 * (1 - 0.9 * x) for x in fallen])
    assert {info["cost.steps"] for info in column(run, "info")} == {3}
    assert set(column(run, "info")[0]) == {"cost.steps", "success"}
    assert "also changes the learning" in output

    result = summary(run)
    returns = result["eval_returns"]
    margin = 1.99834 * statistics.stdev(returns) / 8  # Student's t for 63 degrees of freedom.
    assert len(returns) == 64
    assert result["eval_info"]["success"] == result["eval_return"] == statistics.mean(returns)
    assert result["eval_return_high"] - result["eval_return"] == pytest.approx(margin, rel=1e-4)

    assert {"rollpack", "python", "gymnasium"} <= set(
        json.loads((run / "versions.json").read_text())
    )
    [settings] = EventAccumulator(str(run)).Reload().Tensors("hyperparameters")
    assert b'schedule = "cosine"' in settings.tensor_proto.string_val[0]


def test_the_actions_spread_follows_the_learning(rollpack, run):
    rollpack(*lab("Aim", 10_000, "ppo.entropy_weight=0", "ppo.initial_std=0.8"), "--out", run)
    spread = column(run, "action_std")
    assert spread[0] == pytest.approx(0.8, abs=0.05)
    assert spread[-1] < 0.5


def test_explained_variance_reaches_the_share_that_can_be_foreseen(rollpack, run):
    rollpack(*lab("Tip", 6000), "--out", run)
    assert statistics.mean(column(run, "explained_variance")[-20:]) == pytest.approx(0.8, abs=0.03)


def test_the_entropy_bonus_follows_its_schedule(rollpack, tmp_path):
    for name, final in (("steady", 1), ("rising", 100)):
        rollpack(
            *lab("Sign", 6000, f"ppo.final_entropy={final}", "ppo.entropy_weight=0.1"),
            "--out",
            name,
        )
    steady, rising = (column(tmp_path / name, "entropy")[-1] for name in ("steady", "rising"))
    assert steady < 0.3 < 0.6 < rising


def test_a_target_kl_ends_a_batchs_epochs(rollpack, tmp_path, device):
    for limit in (1e-9, 100):
        keys = (f"ppo.target_kl={limit}", f"learner.device={device}", "eval.episodes=0")
        rollpack(*lab("Sign", 384, *keys), "--out", limit)
    updates = [sum(column(tmp_path / str(limit), "updates")) for limit in (1e-9, 100)]
    assert updates == [6, 24]


def test_a_deterministic_evaluation_plays_the_best_action(rollpack, tmp_path, run):
    rollpack(*lab("Sign", 768, "learner.learning_rate=0.004"), "--out", run)
    scores = {}
    for choice in ("true", "false"):
        keys = ("env.name=py:lab_envs:Sign", "eval.episodes=400", f"eval.deterministic={choice}")
        assert "(95%: " in rollpack("eval", run, *keys, "--json", "score.json")
        scores[choice] = json.loads((tmp_path / "score.json").read_text())["eval_return"]
    assert scores["false"] + 0.05 < scores["true"]
