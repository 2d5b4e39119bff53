"""Runs with several learners."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
import rollpack as rp
from conftest import ROLLPACK, alone, children, lab, metrics, output_of, summary, wait_until
from safetensors.numpy import load_file

TWO = "learner.count=2"


def agreed(run, ranks=2):
    """The summary of a run whose ranks hold the same weights."""
    result = summary(run)
    assert len(result["ranks"]) == ranks
    assert len({rank["weights_checksum"] for rank in result["ranks"]}) == 1
    assert sum(rank["steps"] for rank in result["ranks"]) == result["steps"]
    return result


def ranks_of(launcher):
    """The process ids of a command's ranks, in their order."""
    pids = sorted(pid for found in children(launcher).values() for pid in found)
    return [pid for pid in pids if b"_run.hosted" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def test_two_ranks_learn_with_shared_normalizers_and_resume_as_three_and_as_one(rollpack, run):
    keys = ("ppo.normalize_obs=true", "ppo.normalize_rewards=true", "learner.anneal=false")
    rollpack(*lab("Sign", 6001, TWO, *keys), "--out", run)
    result = agreed(run)
    assert (result["steps"], result["eval_return"]) == (6001, 1)
    assert all(rank["steps"] > 0 for rank in result["ranks"])
    assert load_file(run / "policy.safetensors")["policy.0.count"] == 6001
    assert metrics(run)[-1]["actors"] == 2
    for ranks, steps in ((3, 7000), (1, 8000)):
        rollpack("train", f"learner.count={ranks}", f"run.steps={steps}", "--out", run, "--resume")
        later = agreed(run, ranks)
        assert (later["steps"], later["eval_return"]) == (steps, 1)
        assert later["ranks"][0]["weights_checksum"] != result["ranks"][0]["weights_checksum"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("cartpole-dqn", "dqn.min_size=200", "model.memory=gru", "learner.batch_size=64"),
        ("pendulum-sac", "sac.min_size=200", "model.hidden=[16]", "sac.samples_per_insert=16"),
        ("kuhn", "run.steps=20000"),
        ("cartpole", "env.name=py:lab_envs:Picture", "model.type=nature", "env.ignore=['mission']"),
    ],
    ids=["dqn-gru", "sac", "regret", "libtorch"],
)
def test_each_algorithm_and_network_keeps_the_ranks_equal(rollpack, run, arguments):
    preset, *keys = arguments
    rollpack("train", preset, TWO, "run.steps=5000", "eval.episodes=1", *keys, "--out", run)
    result = agreed(run)
    assert result["batches"] > 0
    assert result["time"]["all_reduce"] > 0


def test_the_buffers_of_an_own_network_are_averaged(rollpack, run, device):
    keys = ("model.type=py:lab_networks:product", "run.deterministic=true")
    keys += (f"learner.device={device}", "learner.collective=gloo", "ppo.normalize_rewards=true")
    rollpack(*lab("Parity", 1024, TWO, *keys), "--out", run)
    arrays = load_file(run / "policy.safetensors")
    assert arrays["policy.0.norm.running_mean"] == pytest.approx(3, abs=0.4)
    assert arrays["policy.0.norm.num_batches_tracked"] == 8 * agreed(run)["batches"] == 32


def test_a_deterministic_run_repeats_and_each_rank_keeps_its_own_replay(rollpack, tmp_path):
    keys = ("run.deterministic=true", "run.steps=8000", "dqn.min_size=500", "eval.episodes=0")
    for name in "ab":
        rollpack("train", "cartpole-dqn", TWO, *keys, "--out", name)
    first, second = (agreed(tmp_path / name)["ranks"][0] for name in "ab")
    assert first["weights_checksum"] == second["weights_checksum"]
    own = [rp.ReplayBuffer.load(path) for path in tmp_path.glob("a/**/buffer.rpb")]
    assert sum(map(len, own)) == summary(tmp_path / "a")["steps"]
    assert own[0].get([0])["obs"].tolist() != own[1].get([0])["obs"].tolist()


@pytest.mark.parametrize(("rank", "fault"), [(1, signal.SIGKILL), (0, signal.SIGSTOP)])
def test_a_lost_rank_is_named_in_time_and_the_run_resumes(rollpack, run, rank, fault):
    launcher = rollpack.start_endless(run, TWO, "run.checkpoint_seconds=0.1")
    wait_until(lambda: list(run.glob("checkpoints/*.safetensors")))
    os.kill(ranks_of(launcher)[rank], fault)
    start = time.monotonic()
    assert rollpack.finish(launcher, status=1).startswith(f"rollpack: rank {rank}")
    assert time.monotonic() - start < 30
    log = run / ("logs/learner.log" if rank else "ranks/1/logs/learner.log")
    assert f"failed: rank {rank} has died" in log.read_text()
    steps = metrics(run)[-1]["steps"] + 500_000
    assert "resuming from step" in rollpack(
        "train", f"run.steps={steps}", "learner.epochs=1", "--out", run, "--resume"
    )
    assert agreed(run)["steps"] == steps


def test_actors_of_one_address_are_spread_and_a_rank_without_any_sits_out(rollpack, run):
    keys = (TWO, "run.steps=1e12", "learner.socket_threads=2", "actors.envs=16")
    learner, address = rollpack.start_listening("learner", "cartpole", *keys, out=run)
    first = rollpack.start("actor", "--connect", address)
    wait_until(lambda: any(line["steps"] for line in metrics(run)))
    others = rollpack.start("actor", "--connect", address, "--count", 3)
    for folder in (run, run / "ranks/1"):
        wait_until(lambda at=folder: metrics(at)[-1]["actors_by_thread"] == {"0": 1, "1": 1})
    wait_until(lambda: metrics(run / "ranks/1")[-1]["updates"])
    os.kill(ranks_of(learner)[1], signal.SIGINT)  # One rank's stop is the whole run's.
    assert "because of rank 1" in rollpack.finish(learner)
    result = agreed(run)
    assert result["status"] == "interrupted"
    assert 0 < result["ranks"][1]["batches"] < result["batches"]
    for actors in (first, others):
        actors.terminate()


def test_a_slow_rank_does_not_set_the_pace(rollpack, run):
    launcher = rollpack.start_endless(run, TWO, "eval.episodes=0")
    slow = max(children(launcher)["actor"])
    os.kill(slow, signal.SIGSTOP)
    before = metrics(run)[-1]["batches"]
    wait_until(lambda: metrics(run)[-1]["batches"] > before + 50, seconds=25)
    os.kill(slow, signal.SIGCONT)
    launcher.terminate()
    rollpack.finish(launcher)
    agreed(run)


def test_rank_0s_evaluation_stops_all_ranks(rollpack, run):
    rollpack(
        *lab("Sign", 10**9, TWO, "run.stop_at_return=1", "eval.every_steps=1000"), "--out", run
    )
    assert agreed(run)["reached_return"]


def test_torchrun_places_the_ranks_and_restarts_them(tmp_path):
    script = """
        ip link set lo up
        "$1" -m torch.distributed.run --nproc-per-node=2 --max-restarts=1 \\
            --master-addr=127.0.0.1 \\
            -m rollpack learner cartpole run.steps=1e12 run.checkpoint_seconds=0.1 \\
            --listen tcp://127.0.0.1:5555 --out run --resume &
        torchrun=$!
        "${@:2}" actor --connect tcp://127.0.0.1:5555 --count 2 &
        actors=$!
        await() { until eval "$1"; do kill -0 $torchrun || exit; sleep 0.1; done; }
        children() { cat /proc/$1/task/$1/children; }
        await 'ls run/checkpoints/*.safetensors'
        launchers=($(children $torchrun))
        kill -KILL $(children ${launchers[1]})
        await '[[ $(grep -c "actor 0 joined" run/ranks/1/logs/learner.log) == 2 ]]'
        kill $torchrun; wait $torchrun; kill $actors; wait
    """
    command = ("bash", "-c", f"exec 2>&1; {script}", "bash", sys.executable, *ROLLPACK)
    said = output_of(*alone("net"), "timeout", "150", *command, cwd=tmp_path)
    assert "resuming from step" in said
    assert agreed(tmp_path / "run")["status"] == "interrupted"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"RANK": "2", "WORLD_SIZE": "2"}, "RANK: got '2', expected a number from 0 to 1"),
        ({"RANK": "0", "WORLD_SIZE": "2"}, "MASTER_ADDR is not set"),
        ({"RANK": "0", "WORLD_SIZE": "3"}, "learner.count: is 2, but 3 ranks were started"),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}, "MASTER_ADDR is not set"),
    ],
)
def test_a_place_that_makes_no_sense_is_refused(rollpack, variables, message):
    command = ("learner", "cartpole", TWO, "--listen", "tcp://127.0.0.1:0")
    assert message in rollpack(*command, env=os.environ | variables, status=2)


def test_a_sweep_under_srun_or_torchrun_is_not_one_run(rollpack, run):
    variables = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "1", "RANK": "1", "WORLD_SIZE": "4"}
    rollpack("train", "cartpole", "run.steps=100", "--out", run, env=os.environ | variables)
    agreed(run, ranks=1)


def test_rank_0s_refusal_is_the_commands(rollpack, run):
    run.mkdir()
    (run / "notes").touch()
    said = rollpack("train", "cartpole", TWO, "--out", run, status=2)
    assert said.startswith("rollpack: the run folder")
    assert [path.name for path in run.iterdir()] == ["notes"]
