import numpy as np
import pytest
import rollpack as package
from conftest import lab, summary

DQN = (
    "learner.algorithm=dqn",
    "dqn.sequence=2",
    "dqn.burn_in=2",
    "dqn.min_size=300",
    "dqn.samples_per_insert=4",
    "dqn.target_batches=10",
    "dqn.epsilon_spread=1",
)


def test_the_cue_is_lost_without_memory(rollpack, run):
    rollpack(*lab("Cue", 5000), "--out", run)
    assert summary(run)["eval_return"] < 0.75


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("lstm", ("learner.accumulate=2",)),
        ("gru", ()),
        ("lstm", DQN),
        ("gru", (*DQN, "learner.accumulate=2")),
    ],
)
def test_a_memory_keeps_the_cue(rollpack, run, device, kind, keys):
    memory = (f"model.memory={kind}", "model.memory_size=8", f"learner.device={device}")
    rollpack(*lab("Cue", 6000, *memory, *keys), "--out", run)
    assert summary(run)["eval_return"] == 1

    policy, state = package.load_policy(run), None
    for obs in ([[-1, 0], [1, 0]], [[0, 0], [0, 0]], [[0, 1], [0, 1]]):
        probs, state = policy(np.array(obs), state=state)
    assert policy.likeliest_action(probs).tolist() == [0, 1]
    assert state.shape == (2, 16 if kind == "lstm" else 8)


@pytest.mark.parametrize("keys", [(), DQN])
def test_a_run_with_memory_resumes_and_is_scored(rollpack, run, keys):
    # At a higher constant rate, PPO often loses the policy that it has found.
    steady = ("learner.anneal=false", "learner.learning_rate=0.002")
    rollpack(*lab("Cue", 3000, "model.memory=gru", *steady, *keys), "--out", run)
    assert "resuming" in rollpack("train", "run.steps=7000", "--out", run, "--resume")
    assert "return 1.0" in rollpack("eval", run, "env.name=py:lab_envs:Cue")


@pytest.mark.parametrize(
    ("preset", "words"),
    [("pendulum-sac", "sac has no memory"), ("tic-tac-toe", "would share one memory")],
)
def test_a_memory_is_refused_where_it_cannot_work(rollpack, preset, words):
    assert words in rollpack("train", preset, "model.memory=lstm", status=2)
