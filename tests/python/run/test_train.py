"""Whole runs that go well."""

import importlib.util
import json
import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import rollpack as package
import tomllib
from conftest import children, metrics, summary, wait_until
from rollpack._run.pytorch import learner_environment

GOLDEN = Path(__file__).parents[2] / "golden"


def test_cartpole_is_solved(rollpack, run, device):
    output = rollpack("train", "cartpole", "--out", run, f"learner.device={device}")
    result = summary(run)
    assert result["status"] == "finished"
    assert result["device"].startswith(device)
    assert ("the CPU" if device == "cpu" else "cuda:0") in output
    assert result["eval_return"] >= 475
    assert result["eval_episodes"] == 100
    assert result["steps"] == tomllib.loads((run / "config.toml").read_text())["run"]["steps"]
    assert result["ledger"]["dropped"]["lag"] < 0.01 * result["steps"]
    assert "steps/s" in output
    assert "\x1b" not in output


def test_masks_hold_with_several_actors_and_uneven_groups(rollpack, tmp_path, device):
    """The corridor ends an actor that makes an illegal move."""
    output = rollpack(
        *("train", "cartpole", "env.name=corridor", "run.steps=3e4", "learner.batch_size=100"),
        *("actors.count=3", "actors.envs=7", f"learner.device={device}"),
    )
    (run,) = (tmp_path / "runs").iterdir()
    assert summary(run)["eval_return"] > -7.5
    assert "going on with" not in output


def test_steps_that_lag_too_far_are_dropped_and_counted(rollpack, run):
    """Eight times the actors that the learner expects make each rollout span many versions."""
    learner = rollpack.start(
        *("learner", "cartpole", "run.steps=1e12", "learner.max_lag=1", "actors.envs=8"),
        *("--listen", "tcp://127.0.0.1:0", "--out", run),
    )
    wait_until((run / "address").exists)
    actors = rollpack.start(
        "actor", "--connect", (run / "address").read_text().strip(), "--count=8"
    )
    wait_until(lambda: any(line["ledger"]["dropped"]["lag"] for line in metrics(run)))
    learner.send_signal(signal.SIGINT)
    rollpack.finish(learner)
    rollpack.finish(actors)
    assert summary(run)["steps"] > 0


def test_the_saved_policy_plays_gymnasiums_cartpole(rollpack, run):
    gymnasium = pytest.importorskip("gymnasium")
    safetensors = pytest.importorskip("safetensors")
    import numpy as np  # noqa: PLC0415

    rollpack("train", "cartpole", "run.steps=1e5", "eval.episodes=0", "--out", run)
    assert summary(run)["eval_return"] is None
    with safetensors.safe_open(run / "policy.safetensors", "numpy") as file:
        layers = json.loads(file.metadata()["policy"])["layers"]
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    env = gymnasium.make("CartPole-v1")
    steps = 0
    for seed in range(5):
        x, done = env.reset(seed=seed)[0], False
        while not done:
            for i, layer in enumerate(layers):
                if layer["type"] == "linear":
                    x = weights[f"policy.{i}.weight"] @ x + weights[f"policy.{i}.bias"]
                else:
                    x = np.tanh(x)
            x, _, terminated, truncated, _ = env.step(int(x.argmax()))
            steps, done = steps + 1, terminated or truncated
    assert steps / 5 > 150, "random play lasts about 22 steps"


def test_a_checkpoint_of_format_1_resumes(rollpack, run):
    (run / "checkpoints").mkdir(parents=True)
    shutil.copy(
        GOLDEN / "checkpoint-1.safetensors", run / "checkpoints/batch-000000000020.safetensors"
    )
    rollpack(
        *("train", "cartpole", "env.name=corridor", "env.kwargs.length=4", "model.hidden=[8]"),
        *("run.steps=40961", "--out", run, "--resume"),
    )
    result = summary(run)
    assert (result["batches"], result["steps"]) == (21, 40961)
    assert result["eval_return"] > -3.5, "an untrained policy scores about -8"


def test_a_time_limit_ends_the_run_and_a_terminal_gets_a_live_bar(rollpack, run):
    screen, terminal = pty.openpty()
    process = rollpack.start(
        *("train", "cartpole", "run.steps=1e12", "run.seconds=1.5", "--out", run),
        stdout=terminal,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "100"},
    )
    rollpack.finish(process)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert all(word in shown for word in ("━", "steps/s", "return", "lag", "left", "finished"))
    assert summary(run)["seconds"] >= 1.5


def test_the_actor_links_neither_libtorch_nor_cuda():
    actor = Path(package.__file__).parent / "bin/rollpack-actor"
    libraries = subprocess.run(["ldd", actor], capture_output=True, text=True, check=True).stdout
    assert "libc." in libraries
    assert "libtorch" not in libraries
    assert b"cudaMalloc" not in actor.read_bytes()


def test_an_mlp_trains_without_libtorch(rollpack, run):
    process = rollpack.start("train", "cartpole", "run.steps=1e12", "--out", run)
    wait_until(lambda: any(line["batches"] for line in metrics(run)))
    assert "libtorch" not in Path(f"/proc/{children(process)['learner'][0]}/maps").read_text()
    process.send_signal(signal.SIGINT)
    rollpack.finish(process)


def test_only_a_model_that_needs_libtorch_minds_that_pytorch_is_missing(rollpack, run, tmp_path):
    (tmp_path / "old/torch").mkdir(parents=True)
    (tmp_path / "old/torch/__init__.py").touch()
    (tmp_path / "old/torch/version.py").write_text("__version__ = '1.0'")
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "old")}
    train = ("train", "cartpole", "run.steps=4096", "learner.device=cpu")
    rollpack.finish(rollpack.start(*train, "--out", run, env=env))
    assert "return" in rollpack.finish(rollpack.start("eval", run, "eval.device=cpu", env=env))
    refused = rollpack.start(*train, "model.precision=bf16", "--out", tmp_path / "bf16", env=env)
    assert "PyTorch 1.0 is installed, but this model needs" in rollpack.finish(refused, status=1)
    assert not (tmp_path / "bf16").exists()


def test_the_learner_finds_the_libraries_that_nvrtc_opens_by_name():
    wheels = Path(importlib.util.find_spec("torch").origin).parent.parent / "nvidia"
    builtins = list(wheels.rglob("libnvrtc-builtins.so*"))
    if not builtins:
        pytest.skip("this PyTorch has no CUDA")
    folders = learner_environment()["LD_LIBRARY_PATH"].split(os.pathsep)
    assert str(builtins[0].parent) in folders
