"""Each mistake gives one clear line and the right status, and writes nothing."""

import signal
import socket

import pytest
from conftest import contents, summary, wait_until


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["cartpole", "run.step=5"], "run.step: unknown key; did you mean run.steps?"),
        (["cartpole", "run.steps=many"], 'run.steps: got the text "many"'),
        (["cartpole", "actors.count=0"], "actors.count: got 0"),
        (["cartpole", "env.name=cartpol"], "did you mean cartpole?"),
        (["cartpole", "env.name=$(touch x)"], '"$(touch x)"'),
        (["cartpole", "env.name=\udcff"], "env.name"),
        (["cartpole", "env.kwargs.mass=1"], "env.kwargs.mass: unknown key"),
        (["cartpole", "learner.device=gpu"], 'learner.device: unknown device "gpu"'),
        (["cartpole", "learner.device=cuda:99"], "GPU"),
        (["cartpole", "--listen", "tcp://0.0.0.0:0"], "--insecure"),
        (["cartpole", "model.hidden=[65536, 65536, 65536]"], "model.hidden gives"),
        (["cartpole", "env.name=gym:CartPol-v1"], "Did you mean: `CartPole`"),
        (["cartpole", "env.name=gym:Acrobot-v1", "env.kwargs.mass=1"], "argument 'mass'"),
        (["cartpole", "env.name=py:probe_envs:Words"], "Text"),
        (["cartpole", "env.name=py:probe_envs:Counter", "env.kwargs.x=1"], "argument 'x'"),
        (["cartpole", "env.name=py:probe_envs:Absent"], "has no function or class 'Absent'"),
        (["cartpole", "env.name=py:absent.py:make"], "leave out .py"),
        (["cartpole", "env.name=py:collections:Counter"], "not a gymnasium.Env"),
        (["cartpole", "env.name=py:probe_envs"], "py:MODULE:FACTORY"),
        (["cartpole", "env.name=spiel:goofspiel"], "is not turn-based"),
        (["cartpole", "env.name=spiel:chss"], "has no game 'chss'"),
        (["cartpole", "--keys", "absent"], "rollpack keygen makes the keys"),
        (["cartpole", "--resume"], "--resume needs --out"),
        (["cartpole", "--otu", "x"], "--otu"),
        (["missing.toml"], "neither a file nor a preset; the presets are: atari"),
        ([], "CONFIG"),
    ],
)
def test_wrong_usage(rollpack, tmp_path, arguments, said):
    assert said in rollpack("train", *arguments, status=2)
    assert not list(tmp_path.glob("*/*"))
    assert not contents(tmp_path)


def test_cuda_with_no_gpu(rollpack, run, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "no GPU" in rollpack("train", "cartpole", "learner.device=cuda", "--out", run, status=2)
    assert not run.exists()


def test_a_syntax_error_names_the_file_and_line(rollpack, tmp_path):
    (tmp_path / "mine.toml").write_text("[env]\nname = cartpole\n")
    assert '"mine.toml", line 2' in rollpack("train", "mine.toml", status=2)


def test_an_address_in_use(rollpack, run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        said = rollpack("learner", "cartpole", "--listen", address, "--out", run, status=2)
    assert "already in use" in said
    assert not run.exists()


def test_an_actor_whose_spec_differs_is_refused_and_the_run_goes_on(rollpack, run):
    learner = rollpack.start(
        "learner", "cartpole", "run.steps=1e12", "--listen", "tcp://127.0.0.1:0", "--out", run
    )
    wait_until((run / "address").exists)
    address = (run / "address").read_text().strip()
    good = rollpack.start("actor", "--connect", address)
    wait_until(lambda: "joined" in (run / "logs/learner.log").read_text())
    said = rollpack("actor", "--connect", address, "--count", 2, "env.name=corridor", status=2)
    assert 'field "obs": got uint8[8], expected float32[4]' in said
    assert "in use" in rollpack("train", "cartpole", "--out", run, "--resume", status=2)
    learner.send_signal(signal.SIGINT)
    rollpack.finish(learner)
    rollpack.finish(good)
    assert summary(run)["status"] == "interrupted"
