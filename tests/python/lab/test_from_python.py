import runpy
import sys

import gymnasium as gym
import pytest
import rollpack as package
from conftest import ROOT, metrics
from torch import nn

SHORT = {"run.steps": 512, "actors": {"envs": 4}, "eval.episodes": 4}


def test_factories_from_anywhere_reach_the_runs_processes(rollpack, run, capsys):
    limit = 3
    result = package.train(
        "cartpole",
        SHORT | {"env.kwargs": {"name": "CartPole-v1"}},
        env=lambda name: gym.make(name, max_episode_steps=limit),
        model=lambda fields: nn.Linear(4, limit),
        out=run,
    )
    assert (result.path, result.summary["steps"], result.summary["eval_return"]) == (run, 512, 3)
    assert result.policy()([0, 0, 0, 0]).shape == (2,)
    assert "finished: 512 steps" in capsys.readouterr().out
    # Another process can get the factory neither from the run nor from a learner.
    assert "passed to rollpack.train" in rollpack("train", "--out", run, "--resume", status=2)


def test_a_callback_sees_every_line_and_can_stop_the_run(run):
    seen = []

    def enough(line):
        seen.append(line)
        return line["steps"] > 20_000

    endless = {"run.steps": 1e12, "run.log_steps": 5000}
    result = package.train("cartpole", endless, out=run, callback=enough, quiet=True)
    assert result.summary["status"] == "interrupted"
    assert seen == metrics(run)[: len(seen)]
    assert [line["steps"] > 20_000 for line in seen[-2:]] == [False, True]

    def fail(line):
        assert line["steps"] >= result.summary["steps"]
        raise LookupError

    with pytest.raises(LookupError):
        package.train("cartpole", endless, out=run, resume=True, callback=fail, quiet=True)
    assert (run / "summary.json").exists()


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"overrides": {"run.step": 1}}, ValueError, "did you mean run.steps"),
        ({"overrides": {"run.seed": None}}, TypeError, "run.seed: got None"),
        ({"overrides": {"model.activation": 'a "b"\n'}}, ValueError, "unknown value"),
        ({"env": gym.Env()}, TypeError, "expected a function"),
        ({"env": lambda: 1 / 0}, RuntimeError, "ZeroDivisionError"),
    ],
)
def test_mistakes_raise(run, arguments, kind, words):
    with pytest.raises(kind, match=words):
        package.train("cartpole", out=run, **arguments)
    assert not run.exists()


def test_the_sweep_example_finds_a_learning_rate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["sweep.py", "2"])
    runpy.run_path(str(ROOT / "examples/sweep.py"), run_name="__main__")
    assert "learner.learning_rate" in capsys.readouterr().out
    assert len(list(tmp_path.glob("runs/*/summary.json"))) == 2
