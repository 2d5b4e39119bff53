"""Signals, kills and resuming."""

import os
import signal
import time
from pathlib import Path

import pytest
from conftest import alive, children, contents, metrics, state, summary, wait_until


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_checkpoints_and_the_run_resumes(rollpack, run, stop):
    process = rollpack.start_endless(run, "--resume")
    process.send_signal(stop)
    assert "interrupted" in rollpack.finish(process)
    before = summary(run)
    assert before["status"] == "interrupted"

    total = before["steps"] + 3000
    rollpack("train", "cartpole", f"run.steps={total}", "eval.episodes=2", "--out", run, "--resume")
    after = summary(run)
    assert (after["status"], after["steps"]) == ("finished", total)
    assert after["batches"] == before["batches"] + 2
    assert after["seconds"] > before["seconds"]
    assert after["ledger"]["dropped"].get("restart", 0) == before["ledger"]["pending"]


def test_a_batch_that_is_stopped_in_its_first_pass_does_not_count_as_trained(rollpack, run):
    process = rollpack.start(
        *("train", "cartpole", "learner.epochs=1e4", "learner.batch_size=1", "actors.envs=4096"),
        *("--out", run),
    )
    wait_until(lambda: "actor" in children(process) and "learner" in children(process))
    time.sleep(2)
    process.send_signal(signal.SIGINT)
    rollpack.finish(process)
    assert (summary(run)["status"], summary(run)["steps"]) == ("interrupted", 0)


def test_the_run_stops_cleanly_when_nobody_reads_its_output_any_more(rollpack, run):
    process = rollpack.start_endless(run)
    process.stdout.close()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    assert process.stderr.read() == ""


def test_a_scheduler_may_signal_the_actors_first(rollpack, run):
    process = rollpack.start_endless(run)
    (actor,) = children(process)["actor"]
    os.kill(actor, signal.SIGTERM)
    wait_until(lambda: not alive(actor))
    process.terminate()
    assert "interrupted" in rollpack.finish(process)


def test_ctrl_z_pauses_every_process_and_none_outlives_a_kill_meanwhile(rollpack, run):
    process = rollpack.start_endless(run)
    pids = [pid for found in children(process).values() for pid in found]
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: state(process.pid) == "T", pause=0)
    threads = [thread.name for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir()]
    assert {state(thread) for thread in threads} == {"T"}
    process.kill()
    wait_until(lambda: not any(map(alive, pids)), seconds=20)


def test_resuming_refuses_a_changed_model_or_environment(rollpack, run):
    rollpack("train", "cartpole", "run.steps=1", "eval.episodes=0", "--out", run)
    before = contents(run)
    for change in ("model.hidden=[32]", "env.name=corridor"):
        said = rollpack("train", "cartpole", change, "--out", run, "--resume", status=2)
        assert change.split("=")[0] in said
    assert "--resume" in rollpack("train", "cartpole", "--out", run, status=2)
    assert contents(run) == before


def test_nothing_outlives_a_killed_launcher(rollpack, run):
    process = rollpack.start_endless(run, "actors.count=2")
    running = children(process)
    pids = running["learner"] + running["actor"]
    assert len(pids) == 3
    process.kill()
    wait_until(lambda: not any(map(alive, pids)), seconds=20)
    assert summary(run)["status"] == "interrupted"


def test_nothing_outlives_a_killed_learner_and_its_last_checkpoint_resumes(rollpack, run):
    process = rollpack.start_endless(run, "run.checkpoint_seconds=0.01")
    running = children(process)
    os.kill(running["learner"][0], signal.SIGKILL)
    assert "the learner was ended by signal 9" in rollpack.finish(process, status=1)
    assert not alive(running["actor"][0])

    rollpack("train", "cartpole", "run.steps=1", "eval.episodes=1", "--out", run, "--resume")
    assert summary(run)["steps"] > 1


def test_a_killed_actor_is_restarted(rollpack, run):
    process = rollpack.start_endless(run)
    os.kill(children(process)["actor"][0], signal.SIGKILL)
    wait_until(lambda: "actor 1 joined" in (run / "logs/learner.log").read_text())
    before = metrics(run)[-1]["steps"]
    wait_until(lambda: metrics(run)[-1]["steps"] > before + 10_000)
    process.terminate()
    assert "actor 0 was ended by signal 9 (Killed); restarting it in 0.1 s" in rollpack.finish(
        process
    )


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_actors_start_first_and_follow_a_restarted_learner_to_its_end(rollpack, run, stop):
    actors = rollpack.start("actor", "--connect", "ipc://socket", "--count", 2)
    first = ("learner", "cartpole", "run.steps=1e12", "run.checkpoint_seconds=0.1")
    learner, _ = rollpack.start_listening(*first, out=run, listen="ipc://socket")
    wait_until(lambda: metrics(run))
    before = children(actors)["actor"]
    os.kill(children(learner)["learner"][0], stop)
    learner.wait()
    assert children(actors)["actor"] == before
    total = metrics(run)[-1]["steps"] + 20_000
    rollpack(
        "learner",
        "cartpole",
        f"run.steps={total}",
        "--listen",
        "ipc://socket",
        "--out",
        run,
        "--resume",
    )
    assert summary(run)["steps"] == total
    assert rollpack.finish(actors) == ""


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_actors_give_up_on_a_learner_that_does_not_come_back(rollpack, run, stop, status):
    endless = ("learner", "cartpole", "run.steps=1e12", "actors.timeout_seconds=1")
    launcher, address = rollpack.start_listening(*endless, out=run)
    actors = rollpack.start("actor", "--connect", address, "--wait", 1.5)
    wait_until(lambda: any(line["steps"] for line in metrics(run)))
    os.kill(children(launcher)["learner"][0], stop)
    assert ("for 1.5 s" in rollpack.finish(actors, status)) == bool(status)


def test_a_frozen_actor_is_forgotten_and_joins_again(rollpack, run):
    process = rollpack.start_endless(run, "actors.timeout_seconds=1")
    (actor,) = children(process)["actor"]
    log = run / "logs/learner.log"
    os.kill(actor, signal.SIGSTOP)
    wait_until(lambda: "silent for too long" in log.read_text())
    os.kill(actor, signal.SIGCONT)
    wait_until(lambda: "actor 1 joined" in log.read_text())
    process.terminate()
    rollpack.finish(process)
    assert summary(run)["status"] == "interrupted"
