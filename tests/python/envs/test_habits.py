"""Environments as people write them train on the right data, or say why they cannot."""

import collections
import shutil
import warnings

import numpy as np
import pytest
import torch
from conftest import REPEATABLE, ROOT, events, summary, unruly
from rollpack import load_policy

QUICK = (
    "run.steps=3e4",
    "actors.envs=32",
    "learner.rollout=16",
    "learner.learning_rate=0.01",
    REPEATABLE,
)


@pytest.mark.parametrize(("low", "high"), [(-3000, -1000), (0.001, 0.002)])
def test_actions_of_any_centre_and_width_are_learned(rollpack, run, device, low, high):
    env = unruly("Dial", low=low, high=high)
    rollpack("train", "pendulum", *env, *QUICK, f"learner.device={device}", "--out", run)
    assert summary(run)["eval_return"] > -0.12
    mean = load_policy(run)(np.zeros(2)).item()
    assert (mean - low) / (high - low) == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize("shape", [(), (2, 1, 3)])
def test_an_action_has_its_spaces_shape(rollpack, run, shape):
    rollpack("train", "pendulum", *unruly("Dial", low=1, high=2, shape=shape), "--out", run)
    assert load_policy(run)(np.zeros((5, 2))).shape == (5, *shape)


def test_a_discrete_action_has_its_spaces_dtype(rollpack, run):
    rollpack("train", "cartpole", *unruly("Narrow"), "--out", run)
    assert summary(run)["eval_return"] == 12


def test_normalized_rewards_keep_their_differences_under_an_offset(rollpack, run):
    keys = ("ppo.normalize_rewards=true", *QUICK)
    rollpack("train", "cartpole", *unruly("Salary"), *keys, "--out", run)
    assert summary(run)["eval_return"] > -4998.2


@pytest.mark.parametrize("shape", [(40, 36, 2), (2, 40, 36)])
def test_an_images_channels_may_come_first_or_last(rollpack, run, shape):
    env = unruly("Camera", shape=shape)
    said = rollpack("train", "cartpole", *env, "model.type=nature", "eval.episodes=1", "--out", run)
    assert "uint8" not in said
    policy = load_policy(run)
    assert next(policy.parameters()).shape == (32, 2, 8, 8)
    assert policy(np.zeros((3, *shape), np.uint8)[:, ::-1]).shape == (3, 2)
    assert "return 12.0" in rollpack("eval", run, env[0])


def test_unscaled_bytes_get_a_warning(rollpack, run):
    env = unruly("Camera", shape=[3, 3])
    assert "uint8 values unscaled" in rollpack("train", "cartpole", *env, "--out", run)
    assert "uint8" not in rollpack("train", "cartpole", *env, "ppo.normalize_obs=true")


@pytest.mark.parametrize(
    "env",
    [
        unruly("halved", statistics=True),
        *(unruly("halved_vector", mode=mode) for mode in ("NEXT_STEP", "SAME_STEP", "DISABLED")),
        unruly("summed_vector"),
        unruly("two_lives"),
        *(unruly("two_lives", mode=mode) for mode in ("NEXT_STEP", "SAME_STEP")),
        *(unruly("Undeclared", key=key) for key in ("final_obs", "final_observation")),
    ],
)
def test_returns_are_the_true_ones(rollpack, run, env):
    assert "warning" not in rollpack("train", "cartpole", *env, "--out", run)
    assert summary(run)["eval_return"] == pytest.approx(12)
    assert summary(run)["eval_length"] == 4


@pytest.mark.parametrize(
    ("env", "status", "words"),
    [
        (unruly("halved", statistics=False), 0, "those after TransformReward"),
        (unruly("halved_workers"), 0, "those after TransformReward"),
        (unruly("Possessive"), 0, "raised OSError: the video is lost"),
        (unruly("Recorded", rates={1: 2}), 2, "env.kwargs.rates: cannot read"),
        (unruly("normalized"), 0, "NormalizeObservation keeps its statistics"),
        (unruly("Undeclared", key="other"), 2, "declares no autoreset mode"),
        (unruly("OldStep"), 2, "step returned 4 values"),
        (unruly("OldReset"), 2, "reset returned ndarray"),
        (unruly("Recorded", goal=None), 2, "env.kwargs.goal: a configuration has no None"),
        (unruly("Recorded", names="[a, b]"), 2, "env.kwargs.names: cannot read"),
    ],
)
def test_what_cannot_be_put_right_is_named(rollpack, run, env, status, words):
    assert rollpack("train", "cartpole", *env, "--out", run, status=status).count(words) == 1


def test_python_values_arrive_as_they_were_meant(rollpack, run):
    given = {"a": False, "b": (1, 2), "c": [True, "True"], "d": {"x": 1}, "e": "Falsehood (x)"}
    rollpack("train", "cartpole", *unruly("Recorded", **given), "--out", run)
    assert events(run.parent, "made")[0]["kwargs"] == repr({**given, "b": [1, 2]})


def test_each_environment_is_needed_numbered_and_reset_once(rollpack, run):
    keys = ("actors.count=2", "actors.envs=3", "eval.episodes=1", "run.steps=1e4")
    rollpack("train", "cartpole", *unruly("Recorded"), *keys, "--out", run)
    rollpack("eval", run, unruly("Recorded")[0])
    expected = ["check 0", "eval 0", "eval 0", *(f"train {i}" for i in range(6))]
    for key in ("made", "reset", "closed"):
        assert sorted(event[key] for event in events(run.parent, key)) == expected


def test_an_actor_of_one_environment_evaluates_in_another_process(rollpack, run):
    rollpack("train", "cartpole", *unruly("Alone"), "actors.envs=1", "--out", run)
    assert summary(run)["eval_return"] == 12


def test_the_global_generators_follow_the_seed(rollpack, run):
    for seed in (1, 1, 2):
        rollpack("train", "cartpole", *unruly("Recorded"), "eval.episodes=0", f"run.seed={seed}")
    one, again, other = (e["draws"] for e in events(run.parent, "made") if e["made"] == "train 3")
    assert one == again
    assert one[0] != other[0]
    assert one[1] != other[1]


def test_each_forked_worker_has_a_seed_of_its_own(rollpack, run):
    for _ in range(2):
        rollpack("train", "cartpole", *unruly("recorded_workers"), "eval.episodes=0")
    draws = [e["draws"] for e in events(run.parent, "made") if e["made"] == "train 0"]
    for generator in zip(*draws, strict=True):
        assert set(collections.Counter(generator).values()) == {2}


def test_a_traced_or_exported_policy_answers_as_the_module_does(rollpack, run):
    rollpack("train", "cartpole", *unruly("Parts"), "--out", run)
    policy = load_policy(run)
    torch.nn.init.normal_(policy.layers[-1].weight)

    def inputs(rows):
        mask = torch.arange(rows * 2).view(rows, 2) != 2
        return {"place": torch.randn(rows, 2), "room": torch.arange(rows) % 3 + 1}, mask

    rows = {0: torch.export.Dim("rows")}
    shapes = ({"place": rows, "room": rows}, rows)
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(policy, inputs(3))
    exported = torch.export.export(policy, inputs(3), dynamic_shapes=shapes).module()
    other = inputs(7)
    for copy in (traced, exported):
        torch.testing.assert_close(copy(*other), policy(*other))


@pytest.mark.parametrize(("version", "mean"), [(1, 0), (2, 150)])
def test_a_saved_run_keeps_the_units_of_its_actions(rollpack, run, version, mean):
    (run / "checkpoints").mkdir(parents=True)
    saved = run / "checkpoints/batch-000000000001.safetensors"
    shutil.copy(ROOT / f"tests/golden/checkpoint-{version}-box-actions.safetensors", saved)
    assert load_policy(saved)(np.zeros(2)).item() == pytest.approx(mean, abs=2)
    env = unruly("Dial", low=100, high=200)
    for steps in (16, 24):  # The second resume reads what this release has written.
        keys = ("model.hidden=[]", f"run.steps={steps}", "learner.learning_rate=0")
        rollpack("train", "pendulum", *env, *keys, "--out", run, "--resume")
        assert load_policy(run)(np.zeros(2)).item() == pytest.approx(mean, abs=2)
    # Actions near 0 are all clipped to 100, which is a quarter of the range from the best.
    assert (summary(run)["eval_return"] == -0.25) == (version == 1)
