"""Kills, freezes, a full disk, a cut link and a crowd. With --long, at full size."""

import contextlib
import json
import os
import random
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import rollpack as rp
import safetensors
from conftest import (
    ROLLPACK,
    alone,
    children,
    metrics,
    output_of,
    state,
    summary,
    usage,
    wait_until,
)


def await_progress(run):
    before = metrics(run)[-1]["steps"]
    wait_until(lambda: metrics(run)[-1]["steps"] > before)


def test_random_kills_and_freezes_of_actors(rollpack, run, long):
    env = ("env.name=py:probe_envs:Counter", "env.kwargs.length=40", "learner.gamma=1")
    dqn = (
        "learner.algorithm=dqn",
        "dqn.n_step=8",
        "dqn.capacity=1e6",
        "dqn.samples_per_insert=200",
    )
    actors = (
        "actors.count=3",
        "actors.envs=8",
        "actors.timeout_seconds=0.5",
        "eval.every_seconds=2",
    )
    launcher = rollpack.start_endless(run, *env, *dqn, *actors)
    (learner,) = children(launcher)["learner"]
    chance, samples = random.Random(0), []

    def settle():
        wait_until(lambda: metrics(run)[-1]["actors"] == 3)
        await_progress(run)
        await_progress(run)
        samples.append(
            [
                np.min([time.sleep(0.1) or usage(pid) for _ in range(5)], 0)
                for pid in (learner, launcher.pid)
            ]
        )

    settle()
    for _ in range(200 if long else 12):
        victim = chance.choice(wait_until(lambda: children(launcher).get("actor")))
        with contextlib.suppress(ProcessLookupError):
            if chance.random() < 0.5:
                os.kill(victim, signal.SIGKILL)
            else:
                os.kill(victim, signal.SIGSTOP)
                time.sleep(chance.uniform(0, 1))  # Half of these outlast the timeout.
                os.kill(victim, signal.SIGCONT)
        time.sleep(chance.uniform(0, 0.5))
    settle()
    launcher.terminate()
    assert "restarting" in rollpack.finish(launcher)

    growth = np.subtract(samples[1], samples[0])
    print("megabytes, threads and descriptors of the learner and the launcher:", samples)
    assert (growth <= [[15, 0, 1], [15, 0, 0]]).all(), samples  # 1 for an evaluation under way.
    buffer = rp.ReplayBuffer.load(run / "checkpoints/buffer.rpb")
    assert summary(run)["ledger"]["stored"] == buffer.stats()["added"] == len(buffer)
    # Every window is drawn many times. The buffer's limiter is passed by serving it without one.
    buffer.update_priorities(range(len(buffer)), 1)
    same = (
        "buffer.capacity=1e6",
        "buffer.sampler=prioritized",
        "buffer.window=n_step",
        "buffer.length=8",
        "buffer.gamma=1",
    )
    (folder := run.parent / "served").mkdir()
    buffer.save(folder / "buffer.rpb")
    _, address = rollpack.start_listening("serve", "buffer", *same, out=folder)
    batch = rp.Client(address).sample(10 * len(buffer), timeout=60)
    (tag, t), (next_tag, next_t) = batch["obs"].T, batch["next_obs"].T
    np.testing.assert_array_equal(next_tag, tag)
    np.testing.assert_array_equal(next_t, np.minimum(t + 8, 40))
    np.testing.assert_array_equal(batch["reward"], (next_t - t) * (next_t + t + 1) / 2)


@pytest.mark.parametrize("preset", ["cartpole", "cartpole-dqn"])
def test_a_learner_killed_at_any_moment_resumes(rollpack, run, long, preset):
    chance, saved_steps, caught_writing = random.Random(0), 0, set()
    wide = ("model.hidden=[512, 512]", "actors.envs=8", "run.checkpoint_seconds=0.01")
    own = ("learner.epochs=1",) if preset == "cartpole" else ("dqn.min_size=300",)
    train = ("train", preset, *wide, *own, "--out", run, "--resume")
    # Every other kill comes while this is being written.
    partial = "checkpoints/" + ("batch*.partial" if preset == "cartpole" else "buffer*.partial")

    def starts():
        log = run / "logs/learner.log"
        return re.findall(r"from step (\d+)", log.read_text()) if log.exists() else []

    for turn in range(50 if long else 4):
        earlier = len(starts())
        launcher = rollpack.start(*train, "run.steps=1e12")
        (learner,) = wait_until(lambda launcher=launcher: children(launcher).get("learner"))
        time.sleep(chance.uniform(0, 2.5))
        while turn % 2:
            left = set(run.glob(partial)) - caught_writing
            os.kill(learner, signal.SIGSTOP)
            wait_until(lambda learner=learner: state(learner) == "T")
            if left := left & set(run.glob(partial)):
                caught_writing.update(left)
                break
            os.kill(learner, signal.SIGCONT)
            wait_until(lambda: set(run.glob(partial)) - caught_writing, pause=0.0002)
        os.kill(learner, signal.SIGKILL)
        assert "the learner was ended by signal 9" in rollpack.finish(launcher, status=1)
        assert starts()[earlier:] in ([], [str(saved_steps)])
        checkpoints = run.glob("checkpoints/*.safetensors")
        if newest := max(checkpoints, key=lambda path: int(path.stem[6:]), default=None):
            with safetensors.safe_open(newest, "numpy") as file:
                saved_steps = json.loads(file.metadata()["progress"])["ledger"]["trained"]
    rollpack(*train, f"run.steps={saved_steps + 1000}", "eval.episodes=1")
    assert int(starts()[-1]) == saved_steps > 0
    assert summary(run)["steps"] >= saved_steps + 1000
    assert not list(run.glob("**/*.partial"))
    assert all("steps" in line for line in metrics(run))


def test_a_full_disk_leaves_the_previous_checkpoint_whole(tmp_path):
    script = """
        mount -t tmpfs -o size=1m none disk
        train() { "${@:2}" train cartpole eval.episodes=0 run.steps=$1 --out disk/run --resume; }
        train 5000 "$@" && cp -r disk/run before
        head -c 2M /dev/zero >disk/filler; truncate -s -64K disk/filler
        train 10000 "$@"; echo "status $?"
        diff -r before/checkpoints disk/run/checkpoints || exit
        cmp before/policy.safetensors disk/run/policy.safetensors || exit
        rm disk/filler; train 10000 "$@"
    """
    (tmp_path / "disk").mkdir()
    said = output_of(
        *alone("mount"), "bash", "-c", f"exec 2>&1; {script}", "bash", *ROLLPACK, cwd=tmp_path
    )
    assert "No space left on device\nstatus 1" in said
    assert "finished: 10,000 steps" in said


def test_a_cut_link_loses_no_row_and_stores_none_twice(rollpack, tmp_path, long):
    rollpack("keygen", "keys")
    script = Path(__file__).with_name("cut_link.py")
    cuts = 12 if long else 2
    said = output_of(*alone("net"), sys.executable, script, str(cuts), cwd=tmp_path)
    print(said)
    sent, timeouts = map(int, re.findall(r"\d+", said))
    assert timeouts > 0
    buffer = rp.ReplayBuffer.load(tmp_path / "saved/buffer.rpb")
    assert buffer.stats()["added"] == sent
    np.testing.assert_array_equal(buffer.sample(sent, timeout=0)["n"], np.arange(sent))


def test_a_learner_slowed_a_hundred_times_holds_its_actors_back(rollpack, run, long):
    sizes = ("actors.count=3", "actors.envs=8", "eval.episodes=0")
    launcher = rollpack.start_endless(run, *sizes, "learner.epochs=400")
    pids = [pid for found in children(launcher).values() for pid in found]
    await_progress(run)
    before = np.array([usage(pid) for pid in pids])
    for _ in range(30 if long else 2):
        await_progress(run)
    assert (np.array([usage(pid) for pid in pids]) - before <= [5, 0, 0]).all()
    lines, batch = metrics(run)[1:], 3 * 8 * 32
    ahead = max(line["ledger"]["received"] - line["steps"] for line in lines)
    assert batch <= ahead <= 4 * batch, "the actors fill the queue, and go no further"
    assert {line["actors"] for line in lines} == {3}


def test_a_crowd_of_actors_is_served_at_once(rollpack, run, long):
    count = 256 if long else 32
    sizes = (f"actors.count={count}", "actors.envs=2", "learner.rollout=8")
    rollpack("keygen", "keys")
    learner, address = rollpack.start_listening(
        "learner", "cartpole", "run.steps=1e12", *sizes, "--keys", "keys", out=run
    )
    actors = rollpack.start("actor", "--connect", address, "--count", count, "--keys", "keys")
    wait_until(lambda: [line["actors"] for line in metrics(run)[-3:]] == [count] * 3)
    await_progress(run)
    latency = metrics(run)[-1]["inference_us"]
    assert 0 < latency["p50"] <= latency["p90"] <= latency["p99"]
    learner.send_signal(signal.SIGINT)
    rollpack.finish(learner)
    assert rollpack.finish(actors) == ""
    assert summary(run)["status"] == "interrupted"
