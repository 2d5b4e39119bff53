"""Without a LibTorch module for the user's PyTorch, Python runs the same layers."""

import os

import numpy as np
import pytest
import safetensors.numpy
from conftest import summary

IN_PYTHON = {"ROLLPACK_LIBTORCH": ""}
SMALL = ("actors.envs=4", "model.hidden=[8]", "run.deterministic=true", "eval.episodes=0")
PPO = ("learner.rollout=8", "learner.batch_size=16", "learner.epochs=1", "run.steps=64")
PICTURE = ("env.name=py:lab_envs:Picture", "env.ignore=['mission']", "model.type=impala")
SAC = ("sac.min_size=16", "sac.samples_per_insert=4", "learner.batch_size=16", "run.steps=48")


def moments(run):
    newest = max((run / "checkpoints").glob("*.safetensors"))
    return safetensors.numpy.load_file(newest)["adam.first_moment"]


@pytest.mark.parametrize(
    "keys",
    [
        ("cartpole", *PPO, *PICTURE, "learner.accumulate=2"),
        ("pendulum", *PPO, "model.fused=false", "model.memory=gru", "ppo.normalize_obs=true"),
        ("pendulum-sac", *SAC, "model.fused=false"),
    ],
    ids=["images", "memory", "sac"],
)
def test_python_gives_the_gradients_of_libtorch(rollpack, tmp_path, keys):
    train = ("train", *keys, *SMALL, "learner.device=cpu", "learner.learning_rate=1e-6")
    rollpack(*train, "--out", "libtorch")
    rollpack(*train, "--out", "python", env=os.environ | IN_PYTHON)
    expected, got = moments(tmp_path / "libtorch"), moments(tmp_path / "python")
    assert np.count_nonzero(expected) > len(expected) / 10
    np.testing.assert_allclose(got, expected, atol=1e-3 * abs(expected).max())


def test_it_resumes_and_evaluates(rollpack, run, device):
    env = os.environ | IN_PYTHON
    train = ("train", "cartpole", *PPO, "actors.envs=4", "model.precision=bf16", "eval.episodes=1")
    rollpack(*train, f"learner.device={device}", "--out", run)
    rollpack(*train, f"learner.device={device}", "run.steps=128", "--out", run, "--resume", env=env)
    assert summary(run)["steps"] == 128
    assert "over 1 episodes" in rollpack("eval", run, f"eval.device={device}", env=env)
    assert "through Python" in rollpack("doctor", env=env)
