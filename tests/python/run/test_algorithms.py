"""DQN, continuous PPO and the image models, in whole runs."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import REPEATABLE, StandIn, children, contents, metrics, summary, wait_until
from rollpack import ReplayBuffer, load_policy

IMAGE_OUTPUTS = Path(__file__).parents[2] / "golden/image-outputs.json"
CATCH = (
    *("env.name=catch", "model.hidden=[64]", "model.activation=relu", "actors.envs=16"),
    *("learner.rollout=8", "learner.batch_size=64", "learner.epochs=2", REPEATABLE),
)


def small_on_stand_in(device):
    """The DQN preset's network would take a quarter of an hour on the stand-in."""
    is_slow = device != "cpu" and hasattr(StandIn.library, "StandInCount")
    small = ["model.hidden=[32, 32]", "learner.learning_rate=4e-3"] if is_slow else []
    return *small, f"learner.device={device}"


def test_dqn_learns_within_its_limiter(rollpack, run, device):
    rollpack("train", "cartpole-dqn", *small_on_stand_in(device), "--out", run)
    result = summary(run)
    assert result["eval_return"] > 150, "random play lasts about 22 steps"
    assert result["batches"] * 256 / (result["steps"] - 5000) == pytest.approx(8, rel=0.02)


def test_dqn_resumes_with_its_buffer(rollpack, run, device):
    keys = ("run.steps=2e4", "dqn.capacity=5e5", *small_on_stand_in(device))
    common = ("cartpole-dqn", *keys, "--out", run, "--resume")
    rollpack("train", *common)
    before = summary(run)
    saved = ReplayBuffer.load(run / "checkpoints/buffer.rpb")
    assert len(saved) == before["steps"]
    assert len(np.unique(saved.sample(100).weights)) > 50, "priorities should have come back"

    unchanged = contents(run)
    assert "dqn.n_step was 10" in rollpack("train", *common, "dqn.n_step=2", status=2)
    assert contents(run) == unchanged
    rollpack("train", *common, f"run.steps={before['steps'] + 20000}", "actors.envs=2048")
    after = summary(run)
    assert after["batches"] > before["batches"]
    assert len(ReplayBuffer.load(run / "checkpoints/buffer.rpb")) == after["steps"]
    assert set(load_policy(run)(np.zeros((5, 4))).flatten().tolist()) == {0, 1}


def test_the_dqn_preset_resumes_a_run_with_the_first_releases_settings(rollpack, run):
    released = "model.hidden=[128,128] learner.gamma=0.995 dqn.capacity=5e4 dqn.min_size=5000"
    released += " dqn.samples_per_insert=8 dqn.n_step=10 actors.envs=32"
    rollpack("train", "cartpole-dqn", "run.steps=8000", *released.split(), "--out", run)
    rollpack("train", "cartpole-dqn", "run.steps=16000", "--out", run, "--resume")
    assert len(ReplayBuffer.load(run / "checkpoints/buffer.rpb")) == summary(run)["steps"] >= 16000


def test_dqn_resumes_with_its_buffer_after_a_kill(rollpack, run):
    process = rollpack.start(
        "train", "cartpole-dqn", "run.steps=1e9", "run.checkpoint_seconds=0.3", "--out", run
    )
    wait_until(
        lambda: (
            any(line["batches"] for line in metrics(run))
            and (run / "checkpoints/buffer.rpb").exists()
        )
    )
    os.kill(children(process)["learner"][0], signal.SIGKILL)
    rollpack.finish(process, status=1)
    rows = len(ReplayBuffer.load(run / "checkpoints/buffer.rpb"))
    rollpack("train", "cartpole-dqn", "run.steps=1", "eval.episodes=0", "--out", run, "--resume")
    assert f"resumes with {rows} rows" in (run / "logs/learner.log").read_text()
    assert rows > 0


def test_dqn_explores_only_among_legal_actions(rollpack, run):
    """The corridor ends an actor that makes an illegal move."""
    rollpack(
        *("train", "cartpole-dqn", "env.name=corridor", "run.steps=5e4", "dqn.epsilon_spread=1"),
        REPEATABLE,
        "--out",
        run,
    )
    assert summary(run)["eval_return"] == -7


def test_a_pendulum_policy_carries_its_normalisation_into_gymnasium(rollpack, run, device):
    rollpack(
        "train", "pendulum", "run.steps=6e5", REPEATABLE, f"learner.device={device}", "--out", run
    )
    assert summary(run)["eval_return"] > -500, "random play scores about -1200"
    policy = load_policy(run)
    assert policy.layers[0].count == 6e5
    assert policy.layers[0].variance[2] > 2, "the speed ranges from -8 to 8"
    assert b"reward.0.variance" in (run / "policy.safetensors").read_bytes()
    env, total = pytest.importorskip("gymnasium").make("Pendulum-v1"), 0
    for seed in range(10):
        obs = env.reset(seed=seed)[0]
        for _ in range(200):
            obs, reward, *_ = env.step(policy(obs).numpy())
            total += reward
    assert total / 10 > -500


def test_regret_keeps_its_lag_low_with_many_environments(rollpack, run):
    rollpack("train", "leduc", "actors.envs=1024", "run.steps=1e5", "--out", run)
    assert summary(run)["ledger"]["dropped"]["lag"] < 0.05 * summary(run)["steps"]


def test_a_run_too_short_to_train_says_so(rollpack):
    assert "nothing was trained" in rollpack(
        "train", "cartpole-dqn", "run.steps=1", "dqn.min_size=2e6", "dqn.capacity=3e6"
    )


def catch_frames(ball_column, ball_row, paddle, last_paddle):
    frames = np.zeros((2, 5, 5), np.uint8)
    frames[0, 4, last_paddle] = frames[1, 4, paddle] = 128
    frames[0, max(ball_row - 1, 0), ball_column] = frames[1, ball_row, ball_column] = 255
    return frames.repeat(8, 1).repeat(8, 2)


def exact_catch_return(policy, ball_column, ball_row=0, paddle=2, last_paddle=2):
    if ball_row == 4:
        return 1 if paddle == ball_column else -1
    chances = policy(catch_frames(ball_column, ball_row, paddle, last_paddle)).tolist()
    return sum(
        chance
        * exact_catch_return(
            policy, ball_column, ball_row + 1, min(max(paddle + move, 0), 4), paddle
        )
        for chance, move in zip(chances, (-1, 0, 1), strict=True)
        if chance
    )


@pytest.mark.parametrize(
    "model",
    [
        ("model.type=nature", "run.steps=12000"),
        (
            "model.type=nature",
            "run.steps=5000",
            "learner.algorithm=dqn",
            "dqn.min_size=200",
            "dqn.samples_per_insert=4",
            "dqn.target_batches=20",
        ),
    ],
    ids=["ppo", "dqn"],
)
def test_an_image_policy_learns_and_loads_as_it_was_evaluated(rollpack, run, device, model):
    rollpack(
        "train",
        "cartpole",
        *CATCH,
        *model,
        "eval.episodes=1000",
        f"learner.device={device}",
        "--out",
        run,
    )
    policy = load_policy(run)
    exact = np.mean([exact_catch_return(policy, column) for column in range(5)])
    assert exact > -0.2, "random play scores -0.6"
    assert summary(run)["eval_return"] == pytest.approx(exact, abs=0.15)


@pytest.mark.parametrize(("stack", "expected"), json.loads(IMAGE_OUTPUTS.read_text()).items())
def test_an_image_stack_loads_as_the_learner_computes_it(rollpack, run, stack, expected):
    """tests/learner/losses/loss_test.cc gives the learner's networks the same weights and image."""
    rollpack(
        "train",
        "cartpole",
        *CATCH,
        f"model.type={stack}",
        "run.steps=1",
        "eval.episodes=0",
        "learner.accumulate=2",
        "--out",
        run,
    )
    layers = load_policy(run).layers
    size = sum(weights.numel() for weights in layers.parameters())
    torch.nn.utils.vector_to_parameters(
        (torch.arange(size) ** 2 % 101 - 50) / 600, layers.parameters()
    )
    image = (torch.arange(3200) * 7 % 256).view(1, 2, 40, 40)
    assert layers(image.float())[0].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["pendulum", "learner.algorithm=dqn"], "dqn needs one player and discrete actions"),
        (["cartpole", "learner.algorithm=regret"], "regret needs a game for two"),
        (["cartpole", "model.type=nature"], "but obs is float32[4]"),
        (["cartpole-dqn", "dqn.capacity=5000"], "dqn.capacity: got 5000"),
        (["cartpole-dqn", "dqn.capacity=1e13"], "needs"),
        (["cartpole", "learner.accumulate=300"], "learner.accumulate"),
        (["cartpole", "eval.device=gpu"], "eval.device"),
        (["cartpole", "model.hidden=[65536]", "learner.batch_size=4194304"], "learner.batch_size"),
    ],
)
def test_what_does_not_suit_the_environment_or_the_memory_is_named(
    rollpack, tmp_path, arguments, said
):
    assert said in rollpack("train", *arguments, status=2)
    assert not contents(tmp_path)


@pytest.mark.parametrize("preset", ["cartpole", "cartpole-dqn", "kuhn"])
def test_a_loss_that_is_not_finite_stops_the_run_and_leaves_the_last_checkpoint(
    rollpack, run, preset
):
    deep = (preset, "model.activation=relu", f"model.hidden={[64] * 12}", "--out", run, "--resume")
    rollpack("train", *deep, "run.steps=6000", "eval.episodes=0")
    good = contents(run / "checkpoints")
    wild = (
        "learner.learning_rate=1000",
        "learner.anneal=false",
        "run.steps=1e9",
        "learner.epochs=50",
    )
    assert "training diverged" in rollpack("train", *deep, *wild, status=1)
    assert summary(run)["status"] == "failed"
    assert contents(run / "checkpoints") == good
    assert all(torch.isfinite(weights).all() for weights in load_policy(run).parameters())
    rollpack("train", *deep, "run.steps=12000", "eval.episodes=0")
