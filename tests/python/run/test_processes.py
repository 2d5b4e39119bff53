"""Whatever an environment or the machine does, a run ends, says why, and leaves nothing."""

import os
import resource
import signal
import time
from pathlib import Path

import pytest
import tomllib
from conftest import alive, children, contents, events, metrics, summary, unruly, wait_until

HASTY = "actors.timeout_seconds=1"


@pytest.mark.parametrize(
    ("fault", "keys", "words"),
    [
        ({"fault": 0, "method": "step"}, (), "exited with status 0"),
        ({"fault": 2, "method": "init", "when": "check"}, (), "exited with status 2"),
        ({"fault": 0, "method": "step", "when": "eval"}, ("actors.envs=1",), "with status 0"),
        ({"fault": "hang", "method": "init", "when": "check"}, (), "hung for 10 s in starting"),
        ({"fault": "hang", "method": "step", "when": "eval"}, (), "hung for 10 s in a step"),
    ],
)
def test_an_environment_that_exits_or_hangs_fails_the_run(rollpack, run, fault, keys, words):
    env = unruly("Faulty", **fault)
    said = rollpack("train", "cartpole", *env, *keys, HASTY, "--out", run, status=1)
    assert "py:unruly_envs:Faulty" in said
    assert words in said


def test_an_environment_that_never_closes_is_killed(rollpack, run):
    env = unruly("Faulty", fault="hang", method="close")
    assert "Faulty was killed" in rollpack("train", "cartpole", *env, HASTY, "--out", run)
    assert summary(run)["status"] == "finished"


@pytest.mark.parametrize("role", ["check", "train"])
def test_no_helper_process_outlives_the_run(rollpack, run, role):
    env = unruly("Faulty", fault="spawn", method="init", when=role)
    rollpack("train", "cartpole", *env, "--out", run)
    helpers = [event["helper"] for event in events(run.parent, "helper")]
    assert helpers
    assert not any(map(alive, helpers))


@pytest.mark.parametrize("role", ["check", "eval"])
def test_a_helper_process_ends_with_the_process_that_started_it(rollpack, run, role):
    env = unruly("Faulty", fault="spawn", method="init", when=role)[:-1]
    process = rollpack.start_endless(
        run, *env, "actors.envs=1", "eval.episodes=1", "eval.every_seconds=1"
    )
    wait_until(lambda: events(run.parent, "helper")[1:])
    wait_until(lambda: not any(alive(e["helper"]) for e in events(run.parent, "helper")[:2]), 20)
    process.terminate()
    rollpack.finish(process)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_slow_environments_are_closed_however_the_command_ends(rollpack, run, number):
    process = rollpack.start_endless(run, *unruly("Recorded", close_seconds=1)[:-1])
    (actor,) = children(process)["actor"]
    process.send_signal(number)
    process.wait()
    wait_until(lambda: not alive(actor), seconds=20 if number == signal.SIGKILL else 0)
    assert len(events(run.parent, "closed")) == len(events(run.parent, "made")) == 5


def test_ctrl_c_is_clean_from_the_first_import_on(rollpack, run):
    for i, delay in enumerate((0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)):
        process = rollpack.start("train", "cartpole", *unruly("Plain"), "--out", f"{run}{i}")
        # Only the command's own modules import ctypes.
        wait_until(lambda p=process: "_ctypes" in Path(f"/proc/{p.pid}/maps").read_text(), pause=0)
        time.sleep(delay)
        process.send_signal(signal.SIGINT)
        rollpack.finish(process)


def test_a_suspension_is_not_training_time(rollpack, run):
    process = rollpack.start_endless(run, "run.seconds=4", "eval.episodes=0")
    process.send_signal(signal.SIGTSTP)
    time.sleep(4)
    seconds = metrics(run)[-1]["seconds"]
    process.send_signal(signal.SIGCONT)
    rollpack.finish(process)
    assert min(m["seconds"] for m in metrics(run) if m["seconds"] > seconds) < seconds + 2.5


def test_a_resume_says_what_changes_and_keeps_the_earlier_settings(rollpack, run):
    rollpack("train", "cartpole", "run.steps=4096", "learner.gamma=0.5", "--out", run)
    said = rollpack("train", "run.steps=8192", "--out", run, "--resume")
    assert "resuming from step 4096\nrun.steps was 4096 and is now 8192\nthe earlier" in said
    said = rollpack("train", "cartpole", "run.steps=8192", "--out", run, "--resume")
    assert "learner.gamma was 0.5 and is now 0.99" in said
    assert tomllib.loads((run / "config-until-8192.toml").read_text())["learner"]["gamma"] == 0.5
    assert "resuming from step 8192" in rollpack("train", "--out", run, "--resume")
    assert "has no config.toml" in rollpack("train", "--out", "absent", "--resume", status=2)


def test_a_refused_resume_changes_no_file(rollpack, run):
    module = run.parent / "own.py"
    module.write_text("from unruly_envs import Plain as Env")
    command = ("train", "cartpole", *unruly("Plain"), "env.name=py:own:Env", "--out", run)
    rollpack(*command)
    before = contents(run)
    assert "model.hidden was" in rollpack(*command, "model.hidden=[3]", "--resume", status=2)
    module.write_text("from unruly_envs import Narrow as Env  # Another length and another class.")
    assert "got 3 actions, expected 2" in rollpack(*command, "--resume", status=2)
    assert contents(run) == before


def test_a_key_that_the_algorithm_ignores_gets_a_warning(rollpack):
    keys = ("run.steps=100", "learner.epochs=2", "regret={floor=-1}", "dqn.n_step=2")
    warnings = [
        line for line in rollpack("train", "cartpole-dqn", *keys).split("\n") if "warn" in line
    ]
    assert warnings == [
        f"warning: {key} has no effect with learner.algorithm=dqn"
        for key in ("learner.epochs", "regret")
    ]


def test_long_text_an_ascii_locale_and_a_long_tmpdir_are_met(rollpack, run):
    text = "ü" * 150_000
    config, scratch = run.parent / "own.toml", run.parent / ("x" * 120)
    config.write_text(f'env = {{name = "py:unruly_envs:Recorded", kwargs = {{map = "{text}"}}}}')
    scratch.mkdir()
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "TMPDIR": str(scratch)}
    rollpack("train", config, "actors.envs=2", "run.steps=256", "--out", run, env=env)
    assert events(run.parent, "made")[-1]["kwargs"] == repr({"map": text})
    assert text in rollpack("config", config, env=env)


def test_a_full_disk_is_named_and_the_run_resumes_with_whole_lines(rollpack, run):
    process = rollpack.start_endless(run)
    size = (run / "metrics.jsonl").stat().st_size + 99
    resource.prlimit(children(process)["learner"][0], resource.RLIMIT_FSIZE, (size, size))
    assert "cannot write" in rollpack.finish(process, status=1)
    rollpack("train", "run.steps=2048", "--out", run, "--resume")
    assert metrics(run)[-1]["eval_episodes"] == 100
